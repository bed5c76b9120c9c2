# From a model folder to scores.

HELD_OUT_IN = lambda language: EVALUATION.files(HELD_OUT, language)
EVERY_SET_IN = lambda language: EVALUATION.files(EVALUATION.sets, language)
METRICS = dict(
    metrics=EVALUATION.metrics,
    bleu_tokenizer=project.config.bleu_tokenizer,
    cache=project.output.data().statistics,
)


rule translate_shard:
    """Translate a part of the held-out sets with a large model, on a GPU if there is one."""
    input:
        [f"{MODEL}/{name}" for name in layout.FILES],
        steps.translate_shard.follows(lambda e: HELD_OUT_IN(e.config.source)),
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
                sources=EVERY_SET_IN(e.config.source),
                gpus=job.gpu,
                trainer=project.requests.trainer_environment.folder,
            ),
            stored=lambda e: dict(search=e.search),
        ),
    shell:
        "{params.step} --log {log:q}"


rule translate:
    """Translate dev, test and the extra tests from their raw text, or join the shards."""
    input:
        # Not all of `export`'s outputs, which depend on the other experiments.
        [f"{MODEL}/{name}" for name in layout.FILES],
        steps.translate.follows(lambda e: HELD_OUT_IN(e.config.source)),
        steps.translate.follows(lambda e: HELD_OUT_IN(e.config.target)[0]),
        manifest=rules.export.output.manifest,
        shards=steps.translate.follows(lambda e: e.held_out_shards),
    output:
        f"{MODEL}/{layout.SEARCH}",
        hypotheses=[f"{MODEL}/{layout.hypotheses(name)}" for name in EVALUATION.sets],
    log:
        steps.translate.log,
    conda:
        steps.translate.conda
    threads: steps.translate.threads
    resources:
        **steps.translate.resources,
    params:
        **steps.translate.call(
            lambda e, job: dict(
                sources=EVERY_SET_IN(e.config.source),
                dev_reference=HELD_OUT_IN(e.config.target)[0],
            ),
            stored=lambda e: dict(search=e.search),
        ),
    shell:
        "{params.step} --log {log:q}"


rule score:
    """Score the translations against their raw references, and find the lines seen in training."""
    input:
        steps.score.follows(lambda e: HELD_OUT_IN(e.config.target)),
        f"{MODEL}/{layout.COMET_SCORES}" if EVALUATION.comet else [],
        hypotheses=rules.translate.output.hypotheses,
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
            lambda e, job: dict(
                METRICS,
                sources=EVERY_SET_IN(e.config.source),
                references=EVERY_SET_IN(e.config.target),
                language=e.config.target,
            ),
            stored=lambda e: dict(ancestry=e.workload.ancestry),
            digest=EVALUATION.digest_of,
        ),
    shell:
        "{params.step} --log {log:q}"
