"""This module cancels a whole run, or the part of it that only some experiments need."""

from collections import defaultdict

from nmtflow.cluster import recovery_job, slurm
from nmtflow.cluster.ledger import Entry, Ledger, Outcome, Run
from nmtflow.cluster.outcome import record_outcomes
from nmtflow.cluster.retry import RECOVERABLE
from nmtflow.errors import UserError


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


def cancel(ledger: Ledger, name: str | None) -> list[Entry]:
    """Cancel the jobs of an experiment or sweep, or all jobs. Return those that were queued."""
    with ledger.lock():
        run = ledger.read()
        listed, orphans = ledger.listed(run)
        record_outcomes(ledger, run, listed)
        names = _jobs_only_for(run, name) if name else run.entries
        chosen = [entry for entry in run.in_order() if entry.job.name in names]
        stopped = [entry for entry in chosen if entry.outcome is None]
        for entry in chosen:
            if entry.outcome in RECOVERABLE:
                entry.given_up = entry.given_up or "You cancelled the run."
            elif entry.outcome is None or (entry.outcome == Outcome.SKIPPED and name):
                entry.outcome = Outcome.CANCELLED
        left = (entry for entry in run.entries.values() if not entry.given_up)
        if run.watcher and not any(entry.outcome in {None, *RECOVERABLE} for entry in left):
            recovery_job.dismiss(run.watcher.id)
            run.watcher = None
        slurm.cancel([*orphans, *(entry.id for entry in stopped)])
        if ledger.exists():
            ledger.write(run)
    return stopped
