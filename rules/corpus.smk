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
            lambda e, job: dict(source=SRC, target=TGT, needs_spaces=project.needs_spaces),
            stored=lambda e: dict(corpora=e.corpora.train),
        ),
    shell:
        "{params.step} --log {log:q}"


rule split:
    """Hold out dev and test, then clean and shuffle the training pairs."""
    input:
        steps.split.follows(FOR_SPLIT),
        drawn_before=steps.split.follows(lambda e: e.drawn_before),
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
                source=SRC,
                target=TGT,
                needs_spaces=project.needs_spaces,
                counts=e.config.drawn,
                seed=e.config.seed,
                clean=e.config.clean,
                digest=e.digests[SPLIT],
                stats_before=project.top.data(SPLIT).stats,
            ),
            stored=lambda e: dict(
                corpora=e.corpora.without(e.added.names).model_copy(update={"train": []}),
                avoided=e.workload.avoided,
            ),
        ),
    shell:
        "{params.step} --log {log:q}"
