rule learn_bpe:
    """Learn joint BPE merges from the filtered train of both languages."""
    input:
        ids=TRUECASED,
        keep=rules.filter.output.keep,
    output:
        codes=f"{BPE}/codes",
        segments=multiext(f"{WORK}/bpe-{{merges}}/segments", *SIDES),
    log:
        f"{LOGS}/learn_bpe{{variant}}-{{merges}}.log",
    conda:
        "../envs/workflow.conda.yaml"
    threads: NEEDS["learn_bpe"].threads
    resources:
        **NEEDS["learn_bpe"].resources,
    params:
        step=NEEDS["learn_bpe"].command(STEP),
        lineage=AT_BPE.lineage,
    shell:
        "{params.step} text.bpe:learn_bpe --log {log:q} --threads {threads}"
        " --texts {input.ids:q} --keep {input.keep:q} --merges {wildcards.merges}"
        " --codes {output.codes:q} --segments {output.segments:q}"


rule apply_bpe:
    """Write the filtered train and dev, and all of test, in subwords."""
    input:
        ids=TRUECASED,
        keep=rules.filter.output.keep,
        codes=rules.learn_bpe.output.codes,
        segments=rules.learn_bpe.output.segments,
    output:
        train=multiext(f"{BPE}/train", *SIDES),
        dev=multiext(f"{BPE}/dev", *SIDES),
        test=multiext(f"{BPE}/test", *SIDES),
    log:
        f"{LOGS}/apply_bpe{{variant}}-{{merges}}.log",
    conda:
        "../envs/workflow.conda.yaml"
    threads: NEEDS["apply_bpe"].threads
    resources:
        **NEEDS["apply_bpe"].resources,
    params:
        step=NEEDS["apply_bpe"].command(STEP),
        lineage=AT_BPE.lineage,
    shell:
        "{params.step} text.bpe:apply_bpe --log {log:q} --threads {threads}"
        " --texts {input.ids:q} --keep {input.keep:q} --codes {input.codes:q}"
        " --segments {input.segments:q}"
        " --train {output.train:q} --dev {output.dev:q} --test {output.test:q}"


rule preprocess:
    """Write OpenNMT's vocabulary, and the part of its config that names the data."""
    input:
        segments=rules.learn_bpe.output.segments,
        train=rules.apply_bpe.output.train,
        dev=rules.apply_bpe.output.dev,
    output:
        vocab=f"{BPE}/vocab",
        config=f"{BPE}/onmt.yaml",
    log:
        f"{LOGS}/preprocess{{variant}}-{{merges}}.log",
    conda:
        "../envs/workflow.conda.yaml"
    threads: NEEDS["preprocess"].threads
    resources:
        **NEEDS["preprocess"].resources,
    params:
        step=NEEDS["preprocess"].command(STEP),
        lineage=AT_BPE.lineage,
    shell:
        "{params.step} text.vocab:preprocess --log {log:q} --segments {input.segments:q}"
        " --train {input.train:q} --dev {input.dev:q}"
        " --vocab {output.vocab:q} --config {output.config:q}"
