# From the scores of every system to their comparison and the report.

from nmtflow.plan import reporting

EXPERIMENTS = project.experiments.values()
COMPARED = EVALUATION.compared
OUTSIDE_SCORES = [f"{each.folder}/{layout.SCORES}" for each in EVALUATION.outside]


rule compare:
    """Test each run, and each system, against the first of its direction."""
    input:
        hypotheses=expand(rules.translate.output.hypotheses, model=COMPARED),
        references=HELD_OUT_IN(SRC) + HELD_OUT_IN(TGT),
        # Scoring leaves the counts of each line, which take long to find for some metrics.
        scores=expand(rules.score.output, model=COMPARED) if EVALUATION.has_other_metrics else [],
        outside=OUTSIDE_SCORES,
    output:
        comparison=project.output.comparison,
    log:
        steps.compare.log,
    conda:
        steps.compare.conda
    threads: steps.compare.threads
    resources:
        **steps.compare.resources,
    params:
        **steps.compare.params,
        digests=EVALUATION.digests(COMPARED),
        targets=lambda _: json.dumps(COMPARED),
        sets=EVALUATION.sets,
        stored=steps.compare.stored(
            systems=lambda _: [each.model_dump_json() for each in EVALUATION.systems],
            metrics=lambda _: EVALUATION.metrics,
        ),
        models=steps.compare.setting(lambda _: project.output.models),
        split=steps.compare.setting(lambda _: SCORED_ON),
        cache=steps.compare.setting(lambda _: STATISTICS),
    shell:
        "{params.step} --log {log:q}"
        " --stored {params.stored} --models {params.models:q} --targets {params.targets:q}"
        " --split {params.split:q} --sets {params.sets:q} --cache {params.cache:q}"
        " --comparison {output.comparison:q}"


rule report:
    """Write one page that says how the run went, and a card for each model."""
    input:
        scores=expand(rules.score.output, model=project.experiments),
        hypotheses=expand(f"{MODEL}/{layout.hypotheses('test')}", model=project.experiments),
        outside=OUTSIDE_SCORES,
        comparison=rules.compare.output if EVALUATION.systems else [],
        stats=[e.data(SPLIT).stats for e in EXPERIMENTS],
        filtered=[e.filter_stats for e in EXPERIMENTS],
        mixtures=[path for e in EXPERIMENTS for path in e.mixture],
        test=multiext(f"{SCORED_ON}/test", *SIDES),
    output:
        # The cards are no outputs, since Snakemake would delete one that the user has edited.
        page=project.output.report,
    log:
        steps.report.log,
    conda:
        steps.report.conda
    threads: steps.report.threads
    resources:
        **steps.report.resources,
    params:
        **steps.report.params,
        digests=EVALUATION.digests(project.experiments),
        # These two are recorded, so that a change to either writes the report again.
        settings=lambda _: reporting.settings(project),
        models=lambda _: reporting.models(project),
        stored=steps.report.stored(
            settings=lambda _: [reporting.settings(project)],
            models=lambda _: reporting.models(project),
            outside=lambda _: [each.model_dump_json() for each in reporting.outside(project)],
            provenance=lambda _: [reporting.provenance(project)],
            files=lambda _: reporting.corpus_files(project),
            jobs=lambda _: reporting.jobs(project),
        ),
        needs_spaces=steps.report.setting(lambda _: project.needs_spaces),
        split=steps.report.setting(lambda _: SCORED_ON),
        usage=steps.report.setting(lambda _: str(project.output.usage)),
    shell:
        "{params.step} --log {log:q}"
        " --stored {params.stored} --split {params.split:q} --comparison {input.comparison:q}"
        " --usage {params.usage:q} --needs-spaces {params.needs_spaces}"
        " --page {output.page:q}"
