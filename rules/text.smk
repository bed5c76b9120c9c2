from nmtflow.sizing.text import shard_count

SHARDS = shard_count(project.text_bytes)
SIDES = [f".{SRC}", f".{TGT}"]
TOKENIZED = [f"{WORK}/tokenized/{n}-of-{SHARDS}" for n in range(1, SHARDS + 1)]


rule tokenize:
    """Split off punctuation as Moses does, and number the tokens."""
    input:
        train=multiext(f"{DATA}/split/train", *SIDES),
        dev=multiext(f"{DATA}/split/dev", *SIDES),
        test=multiext(f"{DATA}/split/test", *SIDES),
    output:
        ids=multiext(f"{WORK}/tokenized/{{shard}}-of-{{shards}}", *SIDES),
    log:
        f"{LOGS}/tokenize-{{shard}}-of-{{shards}}.log",
    wildcard_constraints:
        shard=r"\d+",
        shards=r"\d+",
    conda:
        "../envs/workflow.conda.yaml"
    threads: NEEDS["tokenize"].threads
    resources:
        **NEEDS["tokenize"].resources,
    params:
        step=STEP,
        lineage=LINEAGE["split"],
        languages=[SRC, TGT],
    shell:
        "{params.step} text.tokenize:tokenize --log {log:q} --threads {threads}"
        " --languages {params.languages:q} --shard {wildcards.shard:q}"
        " --shards {wildcards.shards:q}"
        " --train {input.train:q} --dev {input.dev:q} --test {input.test:q}"
        " --outputs {output.ids:q}"


rule train_truecaser:
    """Count how each word is written inside the sentences of train."""
    input:
        source=[f"{shard}.{SRC}" for shard in TOKENIZED],
        target=[f"{shard}.{TGT}" for shard in TOKENIZED],
    output:
        models=multiext(f"{DATA}/truecased/model", *SIDES),
    log:
        f"{LOGS}/train_truecaser.log",
    conda:
        "../envs/workflow.conda.yaml"
    threads: NEEDS["train_truecaser"].threads
    resources:
        **NEEDS["train_truecaser"].resources,
    params:
        step=STEP,
        lineage=LINEAGE["split"],
    shell:
        "{params.step} text.casing:train_truecaser --log {log:q} --threads {threads}"
        " --source {input.source:q} --target {input.target:q} --models {output.models:q}"


rule truecase:
    """Give the first word of each sentence its usual case."""
    input:
        source=[f"{shard}.{SRC}" for shard in TOKENIZED],
        target=[f"{shard}.{TGT}" for shard in TOKENIZED],
        models=rules.train_truecaser.output.models,
    output:
        ids=multiext(f"{WORK}/truecased/ids", *SIDES),
    log:
        f"{LOGS}/truecase.log",
    conda:
        "../envs/workflow.conda.yaml"
    threads: NEEDS["truecase"].threads
    resources:
        **NEEDS["truecase"].resources,
    params:
        step=STEP,
        lineage=LINEAGE["split"],
    shell:
        "{params.step} text.truecase:truecase --log {log:q} --threads {threads}"
        " --source {input.source:q} --target {input.target:q} --models {input.models:q}"
        " --outputs {output.ids:q}"


rule filter:
    """Mark the pairs of train and dev that are too long, too short or too uneven."""
    input:
        ids=rules.truecase.output.ids,
    output:
        keep=f"{WORK}/filtered/keep",
        stats=f"{DATA}/filtered/stats.json",
    log:
        f"{LOGS}/filter.log",
    conda:
        "../envs/workflow.conda.yaml"
    threads: NEEDS["filter"].threads
    resources:
        **NEEDS["filter"].resources,
    params:
        step=STEP,
        lineage=LINEAGE["filter"],
        min_tokens=cfg.filter.min_tokens,
        max_tokens=cfg.filter.max_tokens,
        max_ratio=cfg.filter.max_ratio,
    shell:
        "{params.step} text.filter:filter_pairs --log {log:q} --texts {input.ids:q}"
        " --min-tokens {params.min_tokens:q} --max-tokens {params.max_tokens:q}"
        " --max-ratio {params.max_ratio:q} --keep {output.keep:q} --stats {output.stats:q}"


rule tokenized_text:
    """Write tokenized text, when it is asked for as a target."""
    input:
        ids=[f"{shard}.{{lang}}" for shard in TOKENIZED],
        keep=[],
    output:
        text=f"{DATA}/tokenized/{{part,train|dev|test}}.{{lang}}",
    log:
        f"{LOGS}/tokenized_text-{{part}}.{{lang}}.log",
    conda:
        "../envs/workflow.conda.yaml"
    threads: NEEDS["stage_text"].threads
    resources:
        **NEEDS["stage_text"].resources,
    params:
        step=STEP,
        lineage=LINEAGE["split"],
    shell:
        "{params.step} text.spell:as_text --log {log:q} --threads {threads} --shards {input.ids:q}"
        " --keep {input.keep:q} --part {wildcards.part:q} --output {output.text:q}"


use rule tokenized_text as truecased_text with:
    input:
        ids=f"{WORK}/truecased/ids.{{lang}}",
        keep=[],
    output:
        text=f"{DATA}/truecased/{{part,train|dev|test}}.{{lang}}",
    log:
        f"{LOGS}/truecased_text-{{part}}.{{lang}}.log",


use rule tokenized_text as filtered_text with:
    input:
        ids=f"{WORK}/truecased/ids.{{lang}}",
        keep=rules.filter.output.keep,
    output:
        text=f"{DATA}/filtered/{{part,train|dev}}.{{lang}}",
    log:
        f"{LOGS}/filtered_text-{{part}}.{{lang}}.log",
    params:
        step=STEP,
        lineage=LINEAGE["filter"],
