# From the split text to the subwords of a parent.

FOR_PARENT = DATA.for_parent


rule apply_parent:
    """Write the filtered train and dev in a parent's subwords, and add those that it lacks."""
    input:
        texts=steps.apply_parent.follows(lambda e: SPLIT_TEXT(e, "train", "dev")),
        scored=[f"{SCORED_ON}/{name}{side}" for name in HELD_OUT for side in SIDES],
        parent=steps.apply_parent.follows(
            lambda e: f"{e.parent.folder}/{layout.MANIFEST}" if e.parent.experiment else []
        ),
    output:
        # The files of the tokenizer lie here too. Which they are depends on the parent.
        texts=[part + side for part in (FOR_PARENT.train, FOR_PARENT.dev) for side in SIDES],
        vocab=FOR_PARENT.vocab,
        config=FOR_PARENT.config,
        stats=FOR_PARENT.stats,
    log:
        steps.apply_parent.log,
    conda:
        steps.apply_parent.conda
    threads: steps.apply_parent.threads
    resources:
        **steps.apply_parent.resources,
    params:
        **steps.apply_parent.params,
        parent=steps.apply_parent.setting(lambda e: f"--parent={e.parent.folder}"),
        about=steps.apply_parent.setting(project.about_parent),
        tokenizer=steps.apply_parent.setting(lambda e: e.tokenizer_name),
        languages=steps.apply_parent.setting(lambda e: [e.config.source, e.config.target]),
        split=steps.apply_parent.setting(lambda e: e.data(SPLIT).split),
        scored=steps.apply_parent.setting(lambda _: [f"{SCORED_ON}/{name}" for name in HELD_OUT]),
        limits=steps.apply_parent.setting(lambda e: e.config.filter.model_dump_json()),
    shell:
        "{params.step} --log {log:q}"
        " {params.parent:q} --about {params.about:q} --tokenizer {params.tokenizer}"
        " --languages {params.languages:q} --split {params.split:q} --scored {params.scored:q}"
        " --limits {params.limits:q} --config {output.config:q}"
