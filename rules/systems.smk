# Translations that were made elsewhere. `w` is the work on one of `systems`.

SYSTEM = project.output.system("{text}")


rule read_system:
    """Read a system's translations, and check that they have a line for each line of their set."""
    input:
        HELD_OUT_IN(SRC) + HELD_OUT_IN(TGT),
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
        **steps.read_system.call(
            lambda w, job: dict(sets=w.sets, languages=[SRC, TGT], split=SCORED_ON), stored=CORPORA
        ),
    shell:
        "{params.step} --log {log:q}"


rule score_system:
    """Score a system's translations as those of a model are."""
    input:
        rules.read_system.output.note,
        f"{SYSTEM}/{layout.COMET_SCORES}" if EVALUATION.comet else [],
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
        **steps.score_system.call(
            lambda w, job: dict(
                METRICS,
                hypotheses=w.hypotheses,
                sources=EVALUATION.files(w.sets, SRC),
                references=EVALUATION.files(w.sets, TGT),
                language=TGT,
            ),
            digest=EVALUATION.digest_of,
        ),
    shell:
        "{params.step} --log {log:q}"
