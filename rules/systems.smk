# Translations that were made elsewhere. `w` is the work on one of `systems`.

SYSTEM = project.output.system("{text}")


rule read_system:
    """Read a system's translations, and check that they have a line for each line of their set."""
    input:
        sets=HELD_OUT_IN(SRC) + HELD_OUT_IN(TGT),
    output:
        # The translations lie here too. Which sets they are of depends on the system.
        note=f"{SYSTEM}/{layout.SYSTEM}",
    log:
        steps.read_system.log,
    # A local run then finds a wrong file before it trains.
    priority: 1
    conda:
        steps.read_system.conda
    threads: steps.read_system.threads
    resources:
        **steps.read_system.resources,
    params:
        **steps.read_system.params,
        stored=steps.read_system.stored(corpora=lambda w: w.stored_corpora),
        sets=steps.read_system.setting(lambda w: w.sets),
        split=steps.read_system.setting(lambda _: SCORED_ON),
        languages=[SRC, TGT],
    shell:
        "{params.step} --log {log:q}"
        " --stored {params.stored} --sets {params.sets:q} --languages {params.languages:q}"
        " --split {params.split:q} --note {output.note:q}"


rule score_system:
    """Score a system's translations as those of a model are."""
    input:
        note=rules.read_system.output.note,
        comet=f"{SYSTEM}/{layout.COMET_SCORES}" if EVALUATION.comet else [],
    output:
        scores=f"{SYSTEM}/{layout.SCORES}",
    log:
        steps.score_system.log,
    conda:
        steps.score_system.conda
    threads: steps.score_system.threads
    resources:
        **steps.score_system.resources,
    params:
        **steps.score_system.params_with(EVALUATION.digest_of),
        hypotheses=steps.score_system.setting(lambda w: w.hypotheses),
        references=steps.score_system.setting(lambda w: EVALUATION.files(w.sets, TGT)),
        metrics=steps.score_system.setting(lambda _: EVALUATION.metrics),
        cache=steps.score_system.setting(lambda _: STATISTICS),
        language=TGT,
    shell:
        "{params.step} --log {log:q}"
        " --hypotheses {params.hypotheses:q} --references {params.references:q}"
        " --language {params.language:q} --metrics {params.metrics} --cache {params.cache:q}"
        " --scores {output.scores:q}"
