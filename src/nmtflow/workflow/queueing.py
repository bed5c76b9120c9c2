"""A submission, from Snakemake's side."""

from pathlib import Path
from typing import Any

from nmtflow.check import findings, gpus
from nmtflow.cluster import slurm, table
from nmtflow.cluster.job import Job
from nmtflow.cluster.ledger import Entry, Ledger, Outcome
from nmtflow.cluster.reconcile import Changes
from nmtflow.cluster.site import Site
from nmtflow.cluster.submit import Submission
from nmtflow.cluster.violations import violations
from nmtflow.errors import UserError, together
from nmtflow.project.project import Project, projects
from nmtflow.workflow.graph import Graph, graph_of


def refuse_mistakes(graph: Graph, site: Site | None) -> None:
    """All that `nmtflow check` finds, at once."""
    found = violations(site, graph.needed) if site else []
    if found := [*findings(graph.project, graph.trains), *found]:
        raise together(found)
    if site:
        gpus.warn_of_old_ones(graph, site)
        gpus.warn_of_idle_ones(graph, site)


def _note_finished(submission: Submission, graph: Graph, changes: Changes) -> None:
    run, needed = submission.run, {job.name for job in graph.needed}
    for job in graph.jobs:
        before = run.entries.get(job.name)
        known = before and before.outcome in (None, Outcome.DONE)
        if job.name not in needed and not known:
            run.entries[job.name] = Entry(job=job, outcome=Outcome.DONE)
    others = [*submission.live, *submission.owed(changes)]
    run.current = list(dict.fromkeys([*(job.name for job in graph.jobs), *others]))


def _queue(workflow: Any, project: Project) -> str:
    site = Site(project.config.cluster, project.config.check)
    ledger = Ledger(project.output)
    site.partitions  # noqa: B018 (without Slurm, this fails before any long check)
    if site.check:
        refuse_mistakes(graph_of(workflow, project), site)
    with ledger.lock():
        submission = Submission(ledger, site)
        # Jobs may have ended since Snakemake looked.
        workflow.dag._reason.clear()
        workflow.async_run(workflow.dag.update_needrun())
        graph = graph_of(workflow, project)

        def record(job: Job) -> None:
            """No Snakemake runs inside a job, so its settings are noted for it now."""
            workflow.async_run(workflow.persistence.finished(graph.steps[job.name]))

        changes = submission.changes(graph.needed)
        _note_finished(submission, graph, changes)
        submission.apply(changes, record)
    return table.describe(graph.needed, submission.run, changes)


def queue_all(workflow: Any) -> str:
    """Queue every step that is needed, and return a table of them."""
    try:
        return _queue(workflow, projects(workflow)[0])
    except (UserError, OSError) as error:
        raise UserError(f"{error}\nNothing was queued.") from None
    except KeyboardInterrupt:
        raise UserError("interrupted. Nothing was queued; run it again to submit.") from None


def take_over_from_slurm(workflow: Any, project: Project) -> None:
    """Stop a run by another executor from writing files that queued jobs read or write."""
    ledger = Ledger(project.output)
    if not (ledger.exists() and slurm.reachable()):
        return
    writes = {Path(path) for step in workflow.dag.needrun_jobs() for path in step.output}
    with ledger.lock():
        run = ledger.read()
        live = {name for name, job in ledger.listed(run)[0].items() if job.live}
        jobs = (entry.job for name, entry in run.entries.items() if name in live)
        if any(writes & {*map(Path, job.reads | job.writes)} for job in jobs):
            raise UserError(
                "this project has jobs on Slurm that use the same files.\n"
                "Wait for them, or stop them with: nmtflow cancel"
            )
        if not live:  # `status` should now speak of this run, not of that submission.
            run.current = []
            ledger.write(run)
