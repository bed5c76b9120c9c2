SOURCE_SHARDS = AT_SPLIT(lambda e: [f"{shard}.{SRC}" for shard in e.shards])
TARGET_SHARDS = AT_SPLIT(lambda e: [f"{shard}.{TGT}" for shard in e.shards])
TRUECASED = AT_FILTER(lambda e: e.sides(f"{e.text}/work/truecased/ids"))


rule tokenize:
    """Split off punctuation as Moses does, and number the tokens."""
    input:
        train=multiext(f"{DATA}/split/train", *SIDES),
        dev=multiext(f"{DATA}/split/dev", *SIDES),
        test=multiext(f"{DATA}/split/test", *SIDES),
    output:
        ids=multiext(f"{WORK}/tokenized/{{shard}}", *SIDES),
    log:
        f"{LOGS}/tokenize{{variant}}-{{shard}}.log",
    wildcard_constraints:
        shard=r"\d+-of-\d+",
    conda:
        "../envs/workflow.conda.yaml"
    threads: NEEDS["tokenize"].threads
    resources:
        **NEEDS["tokenize"].resources,
    params:
        step=NEEDS["tokenize"].command(STEP),
        lineage=AT_SPLIT.lineage,
        languages=[SRC, TGT],
        shard=lambda wildcards: wildcards.shard.split("-of-"),
    shell:
        "{params.step} text.tokenize:tokenize --log {log:q} --threads {threads}"
        " --languages {params.languages:q} --shard {params.shard[0]} --shards {params.shard[1]}"
        " --train {input.train:q} --dev {input.dev:q} --test {input.test:q}"
        " --outputs {output.ids:q}"


rule train_truecaser:
    """Count how each word is written inside the sentences of train."""
    input:
        source=SOURCE_SHARDS,
        target=TARGET_SHARDS,
    output:
        models=multiext(f"{DATA}/truecased/model", *SIDES),
    log:
        f"{LOGS}/train_truecaser{{variant}}.log",
    conda:
        "../envs/workflow.conda.yaml"
    threads: NEEDS["train_truecaser"].threads
    resources:
        **NEEDS["train_truecaser"].resources,
    params:
        step=NEEDS["train_truecaser"].command(STEP),
        lineage=AT_SPLIT.lineage,
    shell:
        "{params.step} text.casing:train_truecaser --log {log:q} --threads {threads}"
        " --source {input.source:q} --target {input.target:q} --models {output.models:q}"


rule truecase:
    """Give the first word of each sentence its usual case."""
    input:
        source=SOURCE_SHARDS,
        target=TARGET_SHARDS,
        models=rules.train_truecaser.output.models,
    output:
        ids=multiext(f"{WORK}/truecased/ids", *SIDES),
    log:
        f"{LOGS}/truecase{{variant}}.log",
    conda:
        "../envs/workflow.conda.yaml"
    threads: NEEDS["truecase"].threads
    resources:
        **NEEDS["truecase"].resources,
    params:
        step=NEEDS["truecase"].command(STEP),
        lineage=AT_SPLIT.lineage,
    shell:
        "{params.step} text.truecase:truecase --log {log:q} --threads {threads}"
        " --source {input.source:q} --target {input.target:q} --models {input.models:q}"
        " --outputs {output.ids:q}"


rule filter:
    """Mark the pairs of train and dev that are too long, too short or too uneven."""
    input:
        ids=TRUECASED,
    output:
        keep=f"{WORK}/filtered/keep",
        stats=f"{DATA}/filtered/stats.json",
    log:
        f"{LOGS}/filter{{variant}}.log",
    conda:
        "../envs/workflow.conda.yaml"
    threads: NEEDS["filter"].threads
    resources:
        **NEEDS["filter"].resources,
    params:
        step=NEEDS["filter"].command(STEP),
        lineage=AT_FILTER.lineage,
        min_tokens=AT_FILTER(lambda e: e.config.filter.min_tokens),
        max_tokens=AT_FILTER(lambda e: e.config.filter.max_tokens),
        max_ratio=AT_FILTER(lambda e: e.config.filter.max_ratio),
    shell:
        "{params.step} text.filter:filter_pairs --log {log:q} --texts {input.ids:q}"
        " --min-tokens {params.min_tokens:q} --max-tokens {params.max_tokens:q}"
        " --max-ratio {params.max_ratio:q} --keep {output.keep:q} --stats {output.stats:q}"


rule tokenized_text:
    """Write tokenized text, when it is asked for as a target."""
    input:
        ids=lambda w: [f"{shard}.{w.lang}" for shard in AT_SPLIT.of(w).shards],
        keep=[],
    output:
        text=f"{DATA}/tokenized/{{part,train|dev|test}}.{{lang}}",
    log:
        f"{LOGS}/tokenized_text{{variant}}-{{part}}-{{lang}}.log",
    conda:
        "../envs/workflow.conda.yaml"
    threads: NEEDS["tokenized_text"].threads
    resources:
        **NEEDS["tokenized_text"].resources,
    params:
        step=NEEDS["tokenized_text"].command(STEP),
        lineage=AT_SPLIT.lineage,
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
        f"{LOGS}/truecased_text{{variant}}-{{part}}-{{lang}}.log",
    params:
        step=NEEDS["truecased_text"].command(STEP),
        lineage=AT_SPLIT.lineage,


use rule tokenized_text as filtered_text with:
    input:
        ids=lambda w: f"{AT_FILTER.of(w).text}/work/truecased/ids.{w.lang}",
        keep=rules.filter.output.keep,
    output:
        text=f"{DATA}/filtered/{{part,train|dev}}.{{lang}}",
    log:
        f"{LOGS}/filtered_text{{variant}}-{{part}}-{{lang}}.log",
    threads: NEEDS["filtered_text"].threads
    resources:
        **NEEDS["filtered_text"].resources,
    params:
        step=NEEDS["filtered_text"].command(STEP),
        lineage=AT_FILTER.lineage,
