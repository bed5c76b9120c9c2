# From the user's files to the split text.
#
# Those files are not inputs of a rule. Snakemake would judge them by their dates, and misread some
# of their names. The digest has their content, and each job checks that it still holds.


rule concatenate:
    """Read and normalise every training corpus."""
    input:
        made=steps.concatenate.follows(lambda e: MADE_BY_A_MODEL(e.corpora.train)),
    output:
        pairs=DATA.pairs,
        contents=DATA.contents,
    log:
        steps.concatenate.log,
    conda:
        steps.concatenate.conda
    threads: steps.concatenate.threads
    resources:
        **steps.concatenate.resources,
    params:
        **steps.concatenate.params,
        stored=steps.concatenate.stored(
            corpora=lambda e: [c.model_dump_json(exclude_defaults=True) for c in e.corpora.train]
        ),
        source=SRC,
        target=TGT,
        needs_spaces=steps.concatenate.setting(lambda _: project.needs_spaces),
    shell:
        "{params.step} --log {log:q}"
        " --threads {threads} --stored {params.stored}"
        " --source {params.source:q} --target {params.target:q} --needs-spaces {params.needs_spaces}"
        " --output {output.pairs:q} --contents {output.contents:q}"


rule split:
    """Hold out dev and test, then clean and shuffle the training pairs."""
    input:
        pairs=steps.split.follows(lambda e: e.data(CONCATENATE).pairs),
        contents=steps.split.follows(lambda e: e.data(CONCATENATE).contents),
        drawn_before=steps.split.follows(lambda e: e.drawn_before),
        similarities=steps.split.follows(lambda e: project.lineage.scores(e, "score_pairs")),
        answers=steps.split.follows(lambda e: project.lineage.scores(e, "run_filter")),
    output:
        text=[f"{DATA.split}/{name}{side}" for name in ("train", *HELD_OUT) for side in SIDES],
        stats=DATA.stats,
        # It is always written. Naming it always would replace the first release's queued splits.
        origins=DATA.origins if any(e.mixing for e in project.everything) else [],
    log:
        steps.split.log,
    conda:
        steps.split.conda
    threads: steps.split.threads
    resources:
        **steps.split.resources,
    params:
        **steps.split.params,
        stored=steps.split.stored(
            corpora=lambda e: [
                e.corpora.without(e.added.unknown_to_split).model_dump_json(
                    exclude={"train"}, exclude_defaults=True
                )
            ]
        ),
        counts=steps.split.setting(lambda e: json.dumps(e.config.drawn)),
        clean=steps.split.setting(lambda e: e.config.clean.model_dump_json()),
        seed=project.config.seed,
        source=SRC,
        target=TGT,
        needs_spaces=steps.split.setting(lambda _: project.needs_spaces),
    shell:
        "{params.step} --log {log:q}"
        " --threads {threads} --concatenated {input.pairs:q}"
        " --contents {input.contents:q} --stored {params.stored} --counts {params.counts:q}"
        " --source {params.source:q} --target {params.target:q} --needs-spaces {params.needs_spaces}"
        " --seed {params.seed:q} --clean {params.clean:q} --stats-file {output.stats:q}"
        " --drawn-before {input.drawn_before:q}"
        " --similarities {input.similarities:q} --answers {input.answers:q}"
        " --digest {params.digest}"
