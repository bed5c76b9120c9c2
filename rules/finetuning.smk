# From the split text to the subwords of a parent.

FOR_PARENT = DATA.for_parent


rule apply_parent:
    """Write the filtered train and dev in a parent's subwords, and add those that it lacks."""
    input:
        steps.apply_parent.follows(lambda e: SPLIT_TEXT(e, "train", "dev")),
        # The step reads none of these, but Snakemake runs a finished job again if its inputs change.
        [f"{SCORED_ON}/{name}{side}" for name in HELD_OUT for side in SIDES],
        steps.apply_parent.follows(
            lambda e: f"{e.parent.folder}/{layout.MANIFEST}" if e.parent.experiment else []
        ),
    output:
        # The files of the tokenizer lie here too. Which they are depends on the parent.
        [part + side for part in (FOR_PARENT.train, FOR_PARENT.dev) for side in SIDES],
        FOR_PARENT.vocab,
        FOR_PARENT.stats,
        config=FOR_PARENT.config,
    log:
        steps.apply_parent.log,
    conda:
        steps.apply_parent.conda
    threads: steps.apply_parent.threads
    resources:
        **steps.apply_parent.resources,
    params:
        **steps.apply_parent.call(
            lambda e, job: dict(
                parent=e.parent.folder,
                about=json.dumps(e.about_parent),
                tokenizer=e.tokenizer_name,
                languages=[e.config.source, e.config.target],
                split=e.data(SPLIT).split,
                limits=e.config.filter,
            )
        ),
    shell:
        "{params.step} --log {log:q}"
