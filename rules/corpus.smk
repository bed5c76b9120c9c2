import json

from nmtflow.corpus.find import local_files

HELD_OUT = {"dev": cfg.dev, "test": cfg.test, **cfg.extra_tests}


rule concatenate:
    """Read and normalise every training corpus."""
    input:
        # Their dates do not count, since the lineage has their content.
        corpora=ancient(lambda _: local_files(project.corpora.train)),
        first_seen=project.first_seen,
    output:
        pairs=f"{WORK}/corpus/pairs.arrow",
        contents=f"{WORK}/corpus/contents.json",
    log:
        f"{LOGS}/concatenate.log",
    conda:
        "../envs/workflow.conda.yaml"
    threads: NEEDS["concatenate"].threads
    resources:
        **NEEDS["concatenate"].resources,
    params:
        step=STEP,
        lineage=LINEAGE["concatenate"],
        corpora=unrecorded(
            [c.model_dump_json(exclude_defaults=True) for c in project.corpora.train]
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
        pairs=rules.concatenate.output.pairs,
        contents=rules.concatenate.output.contents,
        own=ancient(lambda _: local_files(project.corpora.own_corpora())),
    output:
        text=[f"{DATA}/split/{name}.{lang}" for name in ("train", *HELD_OUT) for lang in (SRC, TGT)],
        stats=f"{DATA}/stats.json",
    log:
        f"{LOGS}/split.log",
    conda:
        "../envs/workflow.conda.yaml"
    threads: NEEDS["split"].threads
    resources:
        **NEEDS["split"].resources,
    params:
        step=STEP,
        lineage=LINEAGE["split"],
        corpora=unrecorded(project.corpora.model_dump_json(include={"own"}, exclude_defaults=True)),
        counts=lambda _: json.dumps({n: c for n, c in HELD_OUT.items() if isinstance(c, int)}),
        clean=unrecorded(cfg.clean.model_dump_json()),
        seed=cfg.seed,
        source=SRC,
        target=TGT,
    shell:
        "{params.step} corpus.split:split --log {log:q} --threads {threads}"
        " --concatenated {input.pairs:q} --contents {input.contents:q} --corpora {params.corpora:q}"
        " --source {params.source:q} --target {params.target:q} --counts {params.counts:q}"
        " --seed {params.seed:q} --clean {params.clean:q} --stats-file {output.stats:q}"
