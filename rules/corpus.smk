# From the user's files to the split text.
#
# Those files are not inputs of a rule. Snakemake would judge them by their dates, and misread some
# of their names. The digest has their content, and each job checks that it still holds.

from nmtflow.plan.redraw import is_of_an_older_version

CONCATENATED = lambda e: dict(
    concatenated=e.data(CONCATENATE).pairs, contents=e.data(CONCATENATE).contents
)
# A split of an older version is not made again because another experiment needs its input.
FOR_SPLIT = lambda e: (
    undated(CONCATENATED(e).values(), True)
    if is_of_an_older_version(e)
    else [*CONCATENATED(e).values()]
)


HELD_ROWS = project.output.data().held_out_rows
SCORES_OF_PAIRS = lambda e: [
    path for step in ("score_pairs", "run_filter") for path in project.lineage.scores(e, step)
]


rule concatenate:
    """Read and normalise every training corpus."""
    input:
        steps.concatenate.follows(lambda e: SYNTHETIC_FILES(e.corpora.train)),
    output:
        output=DATA.pairs,
        contents=DATA.contents,
    log:
        steps.concatenate.log,
    conda:
        steps.concatenate.conda
    threads: steps.concatenate.threads
    resources:
        **steps.concatenate.resources,
    params:
        **steps.concatenate.call(
            lambda e, job: dict(e.languages._asdict(), needs_spaces=project.needs_spaces),
            stored=lambda e: dict(corpora=e.corpora.train),
        ),
    shell:
        "{params.step} --log {log:q}"


rule hold_out:
    """Draw dev and test for several pairs of languages, and find all translations of their rows."""
    input:
        steps.hold_out.follows(lambda w: [f for e in w.pairs for f in CONCATENATED(e).values()]),
        steps.hold_out.follows(lambda w: [f for e in w.pairs for f in SCORES_OF_PAIRS(e)]),
        steps.hold_out.follows(lambda w: [str(f) for text in w.trained.texts for f in text.files]),
        earlier=steps.hold_out.follows(lambda w: [HELD_ROWS(each.name) for each in w.earlier]),
    output:
        output=HELD_ROWS("{text}"),
    log:
        steps.hold_out.log,
    conda:
        steps.hold_out.conda
    threads: steps.hold_out.threads
    resources:
        **steps.hold_out.resources,
    params:
        **steps.hold_out.call(
            lambda w, job: dict(seed=w.experiment.config.seed, clean=w.experiment.config.clean),
            stored=lambda w: dict(
                texts=w.texts(project.lineage.scores), trained=w.trained, avoided=w.avoided
            ),
        ),
    shell:
        "{params.step} --log {log:q}"


rule split:
    """Hold out dev and test, then clean and shuffle the training pairs."""
    input:
        steps.split.follows(FOR_SPLIT),
        drawn_before=steps.split.follows(lambda e: e.drawn_before),
        held_rows=steps.split.follows(project.lineage.held_rows),
        similarities=steps.split.follows(lambda e: project.lineage.scores(e, "score_pairs")),
        answers=steps.split.follows(lambda e: project.lineage.scores(e, "run_filter")),
    output:
        [f"{DATA.split}/{name}{side}" for name in ("train", *HELD_OUT) for side in SIDES],
        DATA.origins,
        stats_file=DATA.stats,
    log:
        steps.split.log,
    conda:
        steps.split.conda
    threads: steps.split.threads
    resources:
        **steps.split.resources,
    params:
        **steps.split.call(
            lambda e, job: dict(
                CONCATENATED(e),
                **e.languages._asdict(),
                needs_spaces=project.needs_spaces,
                counts=e.counts,
                seed=e.config.seed,
                clean=e.config.clean,
                digest=e.digests[SPLIT],
                stats_before=project.output.data("", e.pair).stats,
            ),
            stored=lambda e: dict(
                corpora=e.corpora.without(e.unwritten_sets).model_copy(update={"train": []}),
                avoided=e.workload.avoided,
            ),
        ),
    shell:
        "{params.step} --log {log:q}"
