# From subwords to a model folder.

from nmtflow.plan.steps.moses_bpe import TOKENIZER as MOSES

MIXTURE = project.output.data("", PAIR).mixture("{model}")
IN_SUBWORDS = lambda e, *parts: [
    path
    for pair in e.pairs
    for part in parts
    for path in pair.sides(getattr(pair.subwords, part))
    if not (SEVERAL and e.parent)
]
# A rule's outputs cannot vary by job, so these are only the files that all the models have.
EXPORTED = sorted(set.intersection(*({*e.model_files} for e in project.experiments.values())))


rule mix:
    """Find the corpus of each training pair, and how often each corpus is in an epoch."""
    input:
        origins=steps.mix.follows(lambda e: e.data(SPLIT).origins),
        texts=steps.mix.follows(lambda e: SPLIT_TEXT(e, "train")),
        keep=steps.mix.follows(lambda e: e.data(FILTER).keep if e.subword_steps is MOSES else []),
    output:
        MIXTURE.removesuffix(".json") + ".labels",
        mixture=MIXTURE,
    log:
        steps.mix.log,
    conda:
        steps.mix.conda
    threads: steps.mix.threads
    resources:
        **steps.mix.resources,
    params:
        **steps.mix.call(
            lambda e, job: dict(
                languages=[*e.languages], limits=e.config.filter, left_out=e.left_out(e.languages)
            ),
            stored=lambda e: dict(
                corpora=e.corpora.train,
                entries=[corpus.entry for corpus in e.corpora.train],
                names=e.names_of_items,
                weights=e.mixture.weights,
            ),
        ),
    shell:
        "{params.step} --log {log:q}"


rule train:
    """Train the model. Checkpoints are not outputs, since Snakemake deletes those."""
    input:
        steps.train.follows(lambda e: [e.vocabulary.vocab, *IN_SUBWORDS(e, "train", "dev")]),
        steps.train.follows(lambda e: e.mixture_file),
        data=steps.train.follows(lambda e: e.vocabulary.config),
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
        **steps.train.call(
            lambda e, job: dict(
                settings=e.config.train.trainer_options(),
                gpus=job.gpu,
                nodes=job.nodes,
                device=e.config.train.device,
                data_digest=e.data_digest,
                made_with=e.made_with,
                tokenizer=e.tokenizer_name,
                backend=e.backend,
                reuse_only=project.requests.reuses(e),
            ),
            stored=lambda e: dict(datasets=e.datasets),
        ),
    shell:
        "{params.step} --log {log:q}"


rule export:
    """Convert the best weights or their average, and add the files of the tokenizer."""
    input:
        steps.export.follows(lambda e: IN_SUBWORDS(e, "dev")),
        steps.export.follows(lambda e: [] if e.parent else e.tokenizer_files),
        trained=steps.export.follows(lambda e: e.training.trained if e.trains else []),
        data=steps.export.follows(lambda e: e.vocabulary.config if e.parent else []),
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
        **steps.export.call(
            lambda e, job: dict(
                tokenizer=e.tokenizer_name,
                tokenizer_files=e.tokenizer_files,
                backend=e.backend,
                split_unknown=e.splits_unknown,
                choices=json.dumps([each._asdict() for each in e.choices]),
            ),
            stored=lambda e: dict(datasets=e.datasets),
        ),
    shell:
        "{params.step} --log {log:q}"
