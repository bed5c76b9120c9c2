# COMET's score of each line, in an environment of its own.


rule score_comet:
    """Score each line of a model's translations with COMET."""
    input:
        steps.score_comet.follows(BOTH_SIDES),
        TRANSLATIONS,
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
            stored=lambda e: EVALUATION.for_comet(e.scored, e.model),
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
            stored=lambda w: EVALUATION.for_comet(w.scored, w.folder),
            digest=EVALUATION.digest_of_lines,
        ),
    shell:
        "{params.step} --log {log:q}"
