# From a model folder to scores.

HELD_OUT_IN = lambda language: EVALUATION.files(HELD_OUT, language)
EVERY_SET_IN = lambda language: EVALUATION.files(EVALUATION.sets, language)
STATISTICS = project.output.data().statistics


rule translate:
    """Translate dev, test and the extra tests from their raw text, on CPUs."""
    input:
        # Not all of `export`'s outputs, which depend on the other experiments.
        model=[f"{MODEL}/{name}" for name in layout.FILES],
        manifest=rules.export.output.manifest,
        sources=steps.translate.follows(lambda e: HELD_OUT_IN(e.config.source)),
    output:
        hypotheses=[f"{MODEL}/{layout.hypotheses(name)}" for name in EVALUATION.sets],
        search=f"{MODEL}/{layout.SEARCH}",
    log:
        steps.translate.log,
    conda:
        steps.translate.conda
    threads: steps.translate.threads
    resources:
        **steps.translate.resources,
    params:
        **steps.translate.params,
        sources=steps.translate.setting(lambda e: EVERY_SET_IN(e.config.source)),
        beam=steps.translate.setting(lambda e: e.config.translate.beam),
        settings=steps.translate.setting(
            lambda e: e.config.translate.model_dump_json(exclude={"beam"})
        ),
    shell:
        "{params.step} --log {log:q}"
        " --manifest {input.manifest:q} --sources {params.sources:q}"
        " --beam {params.beam} --settings {params.settings:q}"
        " --threads {threads} --hypotheses {output.hypotheses:q}"


rule score:
    """Score the translations against their raw references."""
    input:
        hypotheses=rules.translate.output.hypotheses,
        references=steps.score.follows(lambda e: HELD_OUT_IN(e.config.target)),
        comet=f"{MODEL}/{layout.COMET_SCORES}" if EVALUATION.comet else [],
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
        **steps.score.params_with(EVALUATION.digest_of),
        references=steps.score.setting(lambda e: EVERY_SET_IN(e.config.target)),
        language=steps.score.setting(lambda e: e.config.target),
        metrics=steps.score.setting(lambda _: EVALUATION.metrics),
        cache=steps.score.setting(lambda _: STATISTICS),
    shell:
        "{params.step} --log {log:q}"
        " --hypotheses {input.hypotheses:q} --references {params.references:q}"
        " --language {params.language:q} --metrics {params.metrics} --cache {params.cache:q}"
        " --scores {output.scores:q}"
