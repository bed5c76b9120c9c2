# From a model folder to scores.

SOURCES = lambda e: EVALUATION.files(e.scored, 0)
REFERENCES = lambda e: EVALUATION.files(e.scored, 1)
SAMPLES = lambda e: [path for own in EVALUATION.samples_for(e.scored).values() for path in own]
TO_TRANSLATE = lambda e: dict(sets=e.scored, search=e.search, glossaries=e.glossaries)
# Where the models have different translations, the file that `translate` writes last stands for them.
TRANSLATIONS = [
    f"{MODEL}/{name}"
    for name in (*EVALUATION.hypotheses, *[layout.CONFIDENCE] * (not EVALUATION.are_alike))
]
METRICS = dict(
    metrics=EVALUATION.metrics,
    bleu_tokenizer=project.config.bleu_tokenizer,
    cache=project.output.data().statistics,
)


rule translate_shard:
    """Translate a part of the held-out sets with a large model, on a GPU if there is one."""
    input:
        [f"{MODEL}/{name}" for name in layout.FILES],
        steps.translate_shard.follows(SOURCES),
        manifest=rules.export.output.manifest,
    output:
        output=project.output.data().held_out_shard("{model}", "{shard}"),
    log:
        steps.translate_shard.log,
    conda:
        steps.translate_shard.conda
    threads: steps.translate_shard.threads
    resources:
        **steps.translate_shard.resources,
        gpu_trainings=steps.translate_shard.follows(lambda e: int(e.workload.on_gpu)),
    params:
        **steps.translate_shard.call(
            lambda e, job: dict(
                SHARD(job),
                gpus=job.gpu,
                trainer=project.requests.trainer_environment.folder,
            ),
            stored=TO_TRANSLATE,
        ),
    shell:
        "{params.step} --log {log:q}"


rule translate:
    """Translate dev, test and the extra tests from their raw text, or join the shards."""
    input:
        # Not all of `export`'s outputs, which depend on the other experiments.
        [f"{MODEL}/{name}" for name in layout.FILES],
        steps.translate.follows(SOURCES),
        steps.translate.follows(lambda e: REFERENCES(e)[:1]),
        manifest=rules.export.output.manifest,
        shards=steps.translate.follows(lambda e: e.held_out_shards),
    output:
        f"{MODEL}/{layout.SEARCH}",
        TRANSLATIONS,
    log:
        steps.translate.log,
    conda:
        steps.translate.conda
    threads: steps.translate.threads
    resources:
        **steps.translate.resources,
    params:
        **steps.translate.call(stored=TO_TRANSLATE),
    shell:
        "{params.step} --log {log:q}"


rule score:
    """Score the translations against their raw references, and find the lines seen in training."""
    input:
        steps.score.follows(REFERENCES),
        steps.score.follows(SAMPLES),
        f"{MODEL}/{layout.COMET_SCORES}" if EVALUATION.comet else [],
        TRANSLATIONS,
    output:
        scores=f"{MODEL}/{layout.SCORES}",
    log:
        steps.score.log,
    conda:
        steps.score.conda
    threads: steps.score.threads
    resources:
        **steps.score.resources,
    params:
        **steps.score.call(
            lambda e, job: METRICS,
            stored=lambda e: dict(
                sets=e.scored,
                samples=EVALUATION.samples_for(e.scored),
                ancestry=e.workload.ancestry,
            ),
            digest=EVALUATION.digest_of,
        ),
    shell:
        "{params.step} --log {log:q}"
