"""Cancels a whole run, or the part of it that only some experiments need."""

import shlex
from collections import defaultdict
from typing import NamedTuple

from nmtflow.cluster import slurm, trials
from nmtflow.cluster.job import Job
from nmtflow.cluster.ledger import RECOVERABLE, Entry, Ledger, Outcome, Run
from nmtflow.cluster.recover import queue_again
from nmtflow.cluster.submit import Submission, dismiss_recovery
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest


class Cancelled(NamedTuple):
    stopped: list[str]
    """The titles of the jobs that were in the queue."""
    narrowed: list[str]
    """These jobs gather the results of all experiments, and will now gather those of the others."""


def _jobs_only_for(run: Run, name: str) -> set[str]:
    """Return the unfinished jobs that only the experiment or sweep `name` needs.

    Jobs that cannot run without them are included.
    """
    jobs = [entry.job for entry in run.in_order()]
    named = {owner for job in jobs for owner in job.owners if name in (owner, job.sweep)}
    if not named:
        known = sorted({each for job in jobs for each in [*job.owners, job.sweep] if each})
        raise UserError(
            f"no experiment named `{name}` has been submitted. Nothing was cancelled.\n"
            + (f"Name one of: {', '.join(known)}." if known else "Leave the name out.")
        )
    cancelled = (e.job for e in run.entries.values() if e.outcome == Outcome.CANCELLED)
    named |= {owner for job in cancelled for owner in job.owners}
    serves: dict[str, set[str]] = defaultdict(set)
    for job in reversed(jobs):
        serves[job.name] |= job.owners
        for before in job.after:
            serves[before] |= serves[job.name]
    chosen: set[str] = set()
    for job in (job for job in jobs if run.entries[job.name].outcome != Outcome.DONE):
        if (serves[job.name] and serves[job.name] <= named) or chosen.intersection(job.after):
            chosen.add(job.name)
    return chosen


def _without(job: Job, dropped: list[Job]) -> Job:
    """Return a gathering job that does without these jobs and their experiments."""
    left_out = sorted({owner for each in dropped for owner in each.owners})
    names = {each.name for each in dropped}
    changes = {
        "command": f"{job.command} --without {shlex.join(left_out)}",
        "after": tuple(name for name in job.after if name not in names),
        "reads": job.reads.difference(*(each.writes for each in dropped)),
        "work": digest([job.work, left_out]),
        "without": job.without.union(left_out),
    }
    return job.model_copy(update=changes)


def _narrow(run: Run, chosen: list[Entry]) -> list[Entry]:
    """Have the gathering jobs among the chosen queued again, if any experiment is left."""
    dropped = [entry.job for entry in chosen if not entry.job.gathers]
    gathering = [e for e in chosen if e.job.gathers and e.outcome in (None, Outcome.SKIPPED)]
    awaited = {name for e in gathering for name in e.job.after} - {job.name for job in dropped}
    if not any(run.entries[name].job.owners for name in awaited & run.entries.keys()):
        return []
    for entry in gathering:
        entry.job, entry.outcome = _without(entry.job, dropped), Outcome.SKIPPED
    return gathering


def cancel(ledger: Ledger, name: str | None) -> Cancelled:
    """Cancel the jobs of an experiment or sweep, or all jobs."""
    with ledger.lock():
        run = ledger.read()
        _, orphans = ledger.catch_up(run)
        names = _jobs_only_for(run, name) if name else run.entries
        chosen = [entry for entry in run.in_order() if entry.job.name in names]
        stopped = [entry for entry in chosen if entry.outcome is None]
        narrowed = _narrow(run, chosen) if name else []
        for entry in (entry for entry in chosen if entry not in narrowed):
            if entry.outcome in RECOVERABLE:
                entry.given_up = entry.given_up or "You cancelled the run."
            elif entry.outcome is None or (entry.outcome == Outcome.SKIPPED and name):
                entry.outcome = Outcome.CANCELLED
        left = (entry for entry in run.entries.values() if not entry.given_up)
        if run.watcher and (narrowed or not any(e.outcome in {None, *RECOVERABLE} for e in left)):
            dismiss_recovery(run.watcher.id)
            run.watcher = None
        slurm.cancel([*(job.id for job in orphans), *(entry.id for entry in stopped)])
        stopped += trials.drop_orphaned(run)
        if not name and ledger.interrupted_submission():
            run.current = []  # `status` then goes by the files.
        if ledger.exists():
            ledger.write(run)
        if not name:
            ledger.unfinished.unlink(missing_ok=True)
        if narrowed:
            queue_again(Submission.of_recovery(ledger, run), log=lambda message: None)
    titles = [entry.job.shown for entry in stopped if entry not in narrowed]
    return Cancelled([*titles, *(job.name for job in orphans)], [e.job.shown for e in narrowed])
