"""`nmtflow check`, `plan`, `refresh` and `cancel`, which print what the package finds or does."""

import json
from textwrap import fill

from nmtflow.cli.target import Target
from nmtflow.cluster import slurm
from nmtflow.cluster.cancel import cancel
from nmtflow.cluster.ledger import Ledger
from nmtflow.cluster.site import Site
from nmtflow.runtime import console
from nmtflow.runtime.console import counted, some_of
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.paths import Output
from nmtflow.workflow import lsf_job, processes


def run_check(target: Target) -> int:
    from nmtflow.check import advice
    from nmtflow.check.findings import refuse_mistakes  # Slow to import.

    graph = target.graph(fetch=True)
    site = Site(graph.project.config.cluster, check=True) if slurm.reachable() else None
    if not site:
        console.tell("This machine cannot reach Slurm, so no request is checked against it.")
    for warning in advice.warnings(graph.project):
        console.warn(warning)
    refuse_mistakes(graph, site)
    count = len(set(console.warnings))
    verdict = f"No error, but {count} warning{'s' * (count > 1)}" if count else "No problem found"
    print(f"{verdict}. {len(graph.needed)} jobs have to run; `nmtflow plan` lists them.")
    return 0


def run_plan(target: Target, as_json: bool) -> int:
    from nmtflow.check.corpora import refuse_too_few_pairs
    from nmtflow.workflow.plan_table import as_table, plan  # Slow to import.

    graph = target.graph()
    refuse_too_few_pairs(graph.project.top)
    planned = plan(graph)
    print(json.dumps(planned, indent=2) if as_json else as_table(planned))
    return 0


def run_refresh(target: Target, names: list[str]) -> int:
    for running in processes.snakemakes():  # Its jobs would go on with the earlier choices.
        raise UserError(f"{running} is at work in this project.\nWait for it, or stop it.")
    before = target.graph()
    runs = before.project.experiments.values()
    if unknown := set(names) - {name for each in runs for name in (each.name, each.sweep)}:
        known = some_of([each.name for each in runs])
        raise UserError(f"there is no experiment `{min(unknown)}`.\nName some of: {known}.")
    if not before.project.choices.are_recorded:
        print("Nothing has run yet, so the first run takes today's choices.")
        return 0
    named = [each.name for each in runs if not names or {each.name, each.sweep} & set(names)]
    before.project.choices.forget(named if len(named) < len(runs) else None)
    print(f"The next run takes today's choices for {some_of(named)}.")
    after = target.graph()
    finished = {job.shown for job in before.jobs} - {job.shown for job in before.needed}
    if not (again := [job.shown for job in after.needed if job.shown in finished]):
        print("No finished step will run again.")
    else:
        print(fill(f"These steps will run again: {', '.join(again)}.", 100, break_on_hyphens=False))
    for name, forecast in after.project.requests.forecasts.items():
        print(f"The training of {name} {forecast.words}")
    return 0


def run_cancel(target: Target, name: str | None) -> int:
    ledger = target.ledger()
    if lsf_job.was_used(ledger.output):
        raise UserError(
            "this project last ran on LSF, where only the running Snakemake knows its jobs.\n"
            "Stop that with Ctrl-C and it cancels them. If it is gone, use `bjobs` and `bkill`."
        )
    stopped, narrowed = cancel(ledger, name) if slurm.reachable() or ledger.exists() else ([], [])
    remarks = processes.remarks(None if stopped else Output(ledger.output).usage)
    if narrowed:
        remarks.insert(0, f"Queued for the other experiments: {', '.join(narrowed)}")
    if stopped or narrowed:
        print(f"Cancelled {counted(len(stopped))}: {', '.join(stopped)}")
        print("Finished steps and checkpoints are kept. To resume: snakemake --profile slurm")
    else:
        print(f"{name or 'This project'} has no jobs on Slurm.")
        if others := [each.output for each in Ledger.all() if each.output != ledger.output]:
            print(f"For another output ({', '.join(others)}), give its --configfile or --config.")
    for remark in remarks:
        print(remark)
    return 0
