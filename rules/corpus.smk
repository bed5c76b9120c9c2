import json

from nmtflow.corpus.find import local_files


rule concatenate:
    """Read and normalise every training corpus."""
    input:
        # Their dates do not count, since the lineage has their content.
        corpora=ancient(AT_CONCATENATE(lambda e: local_files(e.corpora.train))),
        first_seen=project.first_seen,
    output:
        pairs=f"{WORK}/corpus/pairs.arrow",
        contents=f"{WORK}/corpus/contents.json",
    log:
        f"{LOGS}/concatenate{{variant}}.log",
    conda:
        "../envs/workflow.conda.yaml"
    threads: NEEDS["concatenate"].threads
    resources:
        **NEEDS["concatenate"].resources,
    params:
        step=NEEDS["concatenate"].command(STEP),
        lineage=AT_CONCATENATE.lineage,
        corpora=unrecorded(
            AT_CONCATENATE(
                lambda e: [c.model_dump_json(exclude_defaults=True) for c in e.corpora.train]
            )
        ),
        source=SRC,
        target=TGT,
    shell:
        "{params.step} corpus.concatenate:concatenate --log {log:q} --threads {threads}"
        " --corpora {params.corpora:q} --source {params.source:q} --target {params.target:q}"
        " --output {output.pairs:q} --contents {output.contents:q}"


rule split:
    """Hold out dev and test, then clean and shuffle the training pairs."""
    input:
        pairs=AT_SPLIT(lambda e: f"{e.concatenated}/pairs.arrow"),
        contents=AT_SPLIT(lambda e: f"{e.concatenated}/contents.json"),
        own=ancient(lambda _: local_files(project.top.corpora.own_corpora())),
        drawn_before=AT_SPLIT(lambda e: e.drawn_before),
    output:
        text=[f"{DATA}/split/{name}.{lang}" for name in ("train", *HELD_OUT) for lang in (SRC, TGT)],
        stats=f"{DATA}/stats.json",
    log:
        f"{LOGS}/split{{variant}}.log",
    conda:
        "../envs/workflow.conda.yaml"
    threads: NEEDS["split"].threads
    resources:
        **NEEDS["split"].resources,
    params:
        step=NEEDS["split"].command(STEP),
        lineage=AT_SPLIT.lineage,
        corpora=unrecorded(
            project.top.corpora.model_dump_json(include={"own"}, exclude_defaults=True)
        ),
        counts=lambda _: json.dumps(project.top.drawn),
        clean=unrecorded(AT_SPLIT(lambda e: e.config.clean.model_dump_json())),
        seed=cfg.seed,
        source=SRC,
        target=TGT,
    shell:
        "{params.step} corpus.split:split --log {log:q} --threads {threads}"
        " --concatenated {input.pairs:q} --contents {input.contents:q} --corpora {params.corpora:q}"
        " --source {params.source:q} --target {params.target:q} --counts {params.counts:q}"
        " --seed {params.seed:q} --clean {params.clean:q} --stats-file {output.stats:q}"
        " --drawn-before {input.drawn_before:q}"
