# From the split text to the subwords of a parent.

FOR_PARENT = project.output.data("{variant}").for_parent


rule apply_parent:
    """Write the filtered train and dev in a parent's subwords, and add those that it lacks."""
    input:
        steps.apply_parent.follows(OF_EACH_PAIR(lambda e: SPLIT_TEXT(e, "train", "dev"))),
        # The step reads none of these, but Snakemake runs a finished job again if its inputs change.
        IF_ONE_PAIR(SPLIT_TEXT(project.top, *HELD_OUT)),
        steps.apply_parent.follows(
            lambda e: f"{e.parent.folder}/{layout.MANIFEST}" if e.parent.experiment else []
        ),
    output:
        # The files of the tokenizer lie here too. Which they are depends on the parent.
        IF_ONE_PAIR([part + side for part in (FOR_PARENT.train, FOR_PARENT.dev) for side in SIDES]),
        FOR_PARENT.vocab,
        IF_ONE_PAIR([FOR_PARENT.stats]),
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
                tokenizer=e.tokenizer_name,
                languages=[e.config.source, e.config.target],
                limits=e.config.filter,
            ),
            stored=lambda e: dict(about=e.about_parent, splits=json.dumps(e.splits)),
        ),
    shell:
        "{params.step} --log {log:q}"
