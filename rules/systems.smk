# Translations that were made elsewhere. `w` is the work on one of `systems`.

SYSTEM = project.output.system("{text}")
BOTH_SIDES = lambda w: [
    f"{split}/{name}.{code}"
    for split, codes in {each.split: each.direction for each in w.scored}.items()
    for code in codes
    for name in HELD_OUT
]


rule read_system:
    """Read a system's translations, and check that they have a line for each line of their set."""
    input:
        steps.read_system.follows(BOTH_SIDES),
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
        **steps.read_system.call(stored=lambda w: dict(CORPORA(w), sets=w.scored)),
    shell:
        "{params.step} --log {log:q}"


rule score_system:
    """Score a system's translations as those of a model are."""
    input:
        rules.read_system.output.note,
        steps.score_system.follows(SAMPLES),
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
            lambda w, job: METRICS,
            stored=lambda w: dict(sets=w.scored, samples=EVALUATION.samples_for(w.scored)),
            digest=EVALUATION.digest_of,
        ),
    shell:
        "{params.step} --log {log:q}"
