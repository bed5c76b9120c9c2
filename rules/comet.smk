# COMET's score of each line, in an environment of its own.


rule score_comet:
    """Score each line of a model's translations with COMET."""
    input:
        HELD_OUT_IN(SRC) + HELD_OUT_IN(TGT),
        hypotheses=rules.translate.output.hypotheses,
    output:
        output=f"{MODEL}/{layout.COMET_SCORES}",
    log:
        steps.score_comet.log,
    conda:
        steps.score_comet.conda
    threads: steps.score_comet.threads
    resources:
        **steps.score_comet.resources,
    params:
        **steps.score_comet.call(
            lambda e, job: EVALUATION.for_comet(EVALUATION.sets, e.config.source, e.config.target),
            digest=EVALUATION.digest_of_lines,
        ),
    shell:
        "{params.step} --log {log:q}"


rule score_system_comet:
    """Score each line of an external system's translations with COMET."""
    input:
        rules.read_system.output.note,
    output:
        output=f"{SYSTEM}/{layout.COMET_SCORES}",
    log:
        steps.score_system_comet.log,
    conda:
        steps.score_system_comet.conda
    threads: steps.score_system_comet.threads
    resources:
        **steps.score_system_comet.resources,
    params:
        **steps.score_system_comet.call(
            lambda w, job: dict(EVALUATION.for_comet(w.sets, SRC, TGT), hypotheses=w.hypotheses),
            digest=EVALUATION.digest_of_lines,
        ),
    shell:
        "{params.step} --log {log:q}"
