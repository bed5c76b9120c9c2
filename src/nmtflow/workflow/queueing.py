"""Hands Snakemake's graph to Slurm, and keeps a local run from disturbing queued jobs."""

from pathlib import Path
from typing import Any

from nmtflow.check.findings import refuse_mistakes
from nmtflow.check.gpus import wanted_trials
from nmtflow.cluster import slurm, table, trials
from nmtflow.cluster.ledger import Entry, Ledger, Outcome
from nmtflow.cluster.site import Site
from nmtflow.cluster.submit import QueueChanges, Submission, again_if_a_dependency_ends
from nmtflow.plan.project import Graph, Project
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.workflow import internals
from nmtflow.workflow.graph import graph_of, name_of, take_over_training


def _note_finished(submission: Submission, graph: Graph, changes: QueueChanges) -> None:
    run, needed = submission.run, {job.name for job in graph.needed}
    for job in graph.jobs:
        before = run.entries.get(job.name)
        known = before and before.outcome in (None, Outcome.DONE)
        if job.name not in needed and not known:
            run.entries[job.name] = Entry(job=job, outcome=Outcome.DONE)
        elif before:
            before.job = before.job.model_copy(update={"title": job.title})
    others = [*submission.live, *submission.awaiting_retry(changes)]
    run.current = list(dict.fromkeys([*(job.name for job in graph.jobs), *others]))


def _queue_trials(submission: Submission, graph: Graph, changes: QueueChanges) -> None:
    """Queue the trials last, so that they take no place that another job needs."""
    ledger, run = submission.ledger, submission.run
    try:
        wanted = wanted_trials(graph, submission.site)
        trials.queue(ledger, run, wanted, [job.name for job in changes.new])
    except (UserError, KeyboardInterrupt) as error:  # The run itself is in the queue by now.
        console.warn(f"the GPU trials were left as they were: {str(error) or 'interrupted'}")
    ledger.write(run)


def _queue(workflow: Any, project: Project) -> str:
    site = Site(project.config.cluster, project.config.check)
    ledger = Ledger(project.output.root)
    site.partitions  # noqa: B018 (without Slurm, this fails before any long check)
    if site.check:
        refuse_mistakes(graph_of(workflow, project), site)
    return _submit(workflow, project, ledger, site)


def _before_release(workflow: Any, planned: Any) -> None:
    take_over_training(planned)
    internals.record_as_finished(workflow, planned)


@again_if_a_dependency_ends
def _submit(workflow: Any, project: Project, ledger: Ledger, site: Site) -> str:
    with ledger.lock():
        submission = Submission(ledger, site)
        internals.look_again(workflow)  # Jobs may have ended since Snakemake looked.
        graph = graph_of(workflow, project)
        planned = {name_of(each): each for each in workflow.dag.jobs}
        changes = submission.changes(graph.needed)
        _note_finished(submission, graph, changes)
        submission.apply(changes, lambda job: _before_release(workflow, planned[job.name]))
        _queue_trials(submission, graph, changes)
    return table.describe(graph.needed, submission.run, changes)


def clear_up(workflow: Any, project: Project) -> None:
    """Cancel what a killed submission left. With nothing to do, Snakemake starts no executor."""
    if (ledger := Ledger(project.output.root)).was_interrupted():
        _submit(workflow, project, ledger, Site(project.config.cluster, check=False))


def queue_all(workflow: Any, project: Project) -> str:
    """Queue every job that is needed, and return a table of them."""
    try:
        return _queue(workflow, project)
    except (UserError, OSError) as error:
        raise UserError(f"{error}\nNothing was queued.") from None
    except KeyboardInterrupt:
        raise UserError("interrupted. Nothing was queued; run it again to submit.") from None


def take_over_from_slurm(workflow: Any, project: Project) -> None:
    """Stop a run by another executor from writing files that queued jobs read or write."""
    ledger = Ledger(project.output.root)
    if not ((ledger.exists() or ledger.was_interrupted()) and slurm.reachable()):
        return
    writes = {Path(path) for job in workflow.dag.needrun_jobs() for path in job.output}
    with ledger.lock():
        run = ledger.read()
        listed, orphans = ledger.listed(run)
        live = {name for name, job in listed.items() if job.live} - run.trials.keys()
        jobs = (entry.job for name, entry in run.entries.items() if name in live)
        if orphans or any(writes & {*map(Path, job.reads | job.writes)} for job in jobs):
            raise UserError(
                "this project has jobs on Slurm that use the same files.\n"
                "Wait for them, or stop them with: nmtflow cancel"
            )
        if not live:  # `status` should now speak of this run, not of that submission.
            run.current = []
            ledger.write(run)
            ledger.unfinished.unlink(missing_ok=True)
