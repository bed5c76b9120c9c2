# From the scores of every system to their comparison and the report.

from nmtflow.plan import reporting
from nmtflow.runtime.files import digest

EXPERIMENTS = project.experiments.values()
COMPARED = EVALUATION.compared
EXTERNAL_SCORES = [f"{each.folder}/{layout.SCORES}" for each in EVALUATION.external]


rule compare:
    """Test each run, and each system, against the first of its direction."""
    input:
        expand(TRANSLATIONS, model=COMPARED),
        IF_ONE_PAIR(SPLIT_TEXT(project.top, *HELD_OUT)),
        # Scoring leaves the counts of each line, which take long to find for some metrics.
        expand(rules.score.output, model=COMPARED),
        EXTERNAL_SCORES,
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
        **steps.compare.call(
            lambda e, job: METRICS,
            stored=lambda e: dict(runs=EVALUATION.runs, systems=EVALUATION.systems),
            digest=lambda e: [EVALUATION.digests(COMPARED), COMPARED, EVALUATION.sets],
        ),
    shell:
        "{params.step} --log {log:q}"


rule report:
    """Write one page that says how the run went, and a card for each model."""
    input:
        expand(rules.score.output, model=project.experiments),
        expand([p for p in TRANSLATIONS if p == f"{MODEL}/test.hyp"], model=project.experiments),
        EXTERNAL_SCORES,
        [pair.data(SPLIT).stats for e in EXPERIMENTS for pair in e.pairs],
        [pair.filter_stats for e in EXPERIMENTS for pair in e.pairs if not (SEVERAL and e.parent)],
        [path for e in EXPERIMENTS for path in e.mixture_file],
        IF_ONE_PAIR(SPLIT_TEXT(project.top, "test")),
        comparison=rules.compare.output if EVALUATION.systems else [],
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
        **steps.report.call(
            lambda e, job: dict(usage=project.output.usage, needs_spaces=project.needs_spaces),
            stored=lambda e: dict(
                top=reporting.top_level(project),
                models=reporting.models(project),
                external=reporting.external(project),
                files_of_splits=reporting.files_of_splits(project),
                files=reporting.corpus_files(project),
                jobs=reporting.jobs(project),
            ),
            digest=lambda e: digest(
                [
                    EVALUATION.digests(project.experiments),
                    reporting.top_level(project),
                    reporting.models(project),
                ]
            ),
        ),
    shell:
        "{params.step} --log {log:q}"
