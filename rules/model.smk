# From subwords to a model folder.

from nmtflow.plan import mixing
from nmtflow.plan.steps.moses_bpe import TOKENIZER as MOSES

MIXTURE = project.output.data().mixture("{model}")
# A rule's outputs cannot vary by job, so these are only the files that all the models have.
EXPORTED = sorted(set.intersection(*({*e.model_files} for e in project.experiments.values())))


rule mix:
    """Find the corpus of each training pair, and how often each corpus is in an epoch."""
    input:
        origins=steps.mix.follows(lambda e: e.data(SPLIT).origins),
        texts=steps.mix.follows(lambda e: SPLIT_TEXT(e, "train")),
        keep=steps.mix.follows(lambda e: e.data(FILTER).keep if e.subword_steps is MOSES else []),
    output:
        mixture=MIXTURE,
        labels=MIXTURE.removesuffix(".json") + ".labels",
    log:
        steps.mix.log,
    conda:
        steps.mix.conda
    threads: steps.mix.threads
    resources:
        **steps.mix.resources,
    params:
        **steps.mix.params,
        stored=steps.mix.stored(
            corpora=lambda e: [c.model_dump_json(exclude_defaults=True) for c in e.corpora.train],
            entries=lambda e: [str(corpus.entry) for corpus in e.corpora.train],
            names=lambda e: list(map(json.dumps, mixing.names(e.corpora, e.data_config))),
            weights=lambda e: list(map(json.dumps, e.mixing)),
        ),
        limits=steps.mix.setting(lambda e: e.config.filter.model_dump_json()),
        languages=[SRC, TGT],
    shell:
        "{params.step} --log {log:q}"
        " --stored {params.stored} --languages {params.languages:q} --origins {input.origins:q}"
        " --texts {input.texts:q} --keep {input.keep:q} --limits {params.limits:q}"
        " --mixture {output.mixture:q}"


rule train:
    """Train the model. Checkpoints are not outputs, since Snakemake deletes those."""
    input:
        data=steps.train.follows(lambda e: e.subwords.config),
        vocab=steps.train.follows(lambda e: e.subwords.vocab),
        text=steps.train.follows(lambda e: e.sides(e.subwords.train) + e.sides(e.subwords.dev)),
        mixture=steps.train.follows(lambda e: e.mixture),
    output:
        trained=project.output.training("{model}").trained,
    log:
        steps.train.log,
    conda:
        steps.train.conda
    threads: steps.train.threads
    resources:
        **steps.train.resources,
        gpu_trainings=steps.train.follows(lambda e: int(e.config.train.on_gpu)),
    params:
        **steps.train.params,
        device=steps.train.setting(lambda e: e.config.train.device),
        settings=steps.train.setting(
            lambda e: json.dumps(e.train.trainer_options(), sort_keys=True)
        ),
        backwards=steps.train.setting(lambda e: int(e.backwards)),
        data_digest=steps.train.setting(lambda e: e.data_digest),
        tokenizer=steps.train.setting(lambda e: e.tokenizer_name),
        backend=steps.train.setting(lambda e: e.backend),
        reuse_only=steps.train.setting(project.reuses),
    shell:
        "{params.step} --log {log:q}"
        " --data {input.data:q} --settings {params.settings:q}"
        " --gpus {resources.gpu} --nodes {resources.nodes} --device {params.device}"
        " --data-digest {params.data_digest} --reuse-only {params.reuse_only}"
        " --tokenizer {params.tokenizer} --backend {params.backend} --mixture {input.mixture:q}"
        " --backwards {params.backwards} --threads {threads} --trained {output.trained:q}"


rule export:
    """Convert the best weights or their average, and add the files of the tokenizer."""
    input:
        trained=steps.export.follows(lambda e: e.training.trained if e.trains else []),
        dev=steps.export.follows(lambda e: e.sides(e.subwords.dev)),
        data=steps.export.follows(lambda e: e.subwords.config if e.parent else []),
        tokenizer=steps.export.follows(lambda e: [] if e.parent else e.tokenizer_files),
    output:
        [f"{MODEL}/{name}" for name in EXPORTED if name != layout.MANIFEST],
        manifest=f"{MODEL}/{layout.MANIFEST}",
    log:
        steps.export.log,
    conda:
        steps.export.conda
    threads: steps.export.threads
    resources:
        **steps.export.resources,
    params:
        **steps.export.params,
        tokenizer=steps.export.setting(lambda e: e.tokenizer_name),
        tokenizer_files=steps.export.setting(lambda e: e.tokenizer_files),
        backend=steps.export.setting(lambda e: e.backend),
        split_unknown=steps.export.setting(lambda e: e.splits_unknown),
        choices=steps.export.setting(lambda e: json.dumps([c._asdict() for c in e.choices])),
        source=steps.export.setting(lambda e: e.config.source),
        target=steps.export.setting(lambda e: e.config.target),
    shell:
        "{params.step} --log {log:q}"
        " --trained {input.trained:q} --data {input.data:q} --backend {params.backend}"
        " --threads {threads}"
        " --tokenizer {params.tokenizer} --tokenizer-files {params.tokenizer_files:q}"
        " --split-unknown {params.split_unknown} --choices {params.choices:q}"
        " --source {params.source:q} --target {params.target:q} --manifest {output.manifest:q}"
