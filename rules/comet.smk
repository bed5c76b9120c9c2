# COMET's score of each line, in an environment of its own.


rule score_comet:
    """Score each line of a model's translations with COMET."""
    input:
        hypotheses=rules.translate.output.hypotheses,
        sets=HELD_OUT_IN(SRC) + HELD_OUT_IN(TGT),
    output:
        scores=f"{MODEL}/{layout.COMET_SCORES}",
    log:
        steps.score_comet.log,
    conda:
        steps.score_comet.conda
    threads: steps.score_comet.threads
    resources:
        **steps.score_comet.resources,
    params:
        **steps.score_comet.params_with(EVALUATION.digest_of_lines),
        options=steps.score_comet.setting(
            lambda e: EVALUATION.comet_options(EVALUATION.sets, e.config.source, e.config.target)
        ),
    shell:
        "{params.step} --log {log:q}"
        " {params.options:q} --hypotheses {input.hypotheses:q}"
        " --threads {threads} --output {output.scores:q}"


rule score_system_comet:
    """Score each line of an outside system's translations with COMET."""
    input:
        note=rules.read_system.output.note,
    output:
        scores=f"{SYSTEM}/{layout.COMET_SCORES}",
    log:
        steps.score_system_comet.log,
    conda:
        steps.score_system_comet.conda
    threads: steps.score_system_comet.threads
    resources:
        **steps.score_system_comet.resources,
    params:
        **steps.score_system_comet.params_with(EVALUATION.digest_of_lines),
        options=steps.score_system_comet.setting(
            lambda w: EVALUATION.comet_options(w.sets, SRC, TGT)
        ),
        hypotheses=steps.score_system_comet.setting(lambda w: w.hypotheses),
    shell:
        "{params.step} --log {log:q}"
        " {params.options:q} --hypotheses {params.hypotheses:q}"
        " --threads {threads} --output {output.scores:q}"
