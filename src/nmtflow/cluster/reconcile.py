"""This module compares the jobs that a run needs with those that are in the queue."""

from dataclasses import dataclass

from nmtflow.cluster.job import Job
from nmtflow.cluster.ledger import Entry


@dataclass(frozen=True)
class QueueChanges:
    """The changes say which queued jobs stay, which jobs to submit and which to cancel."""

    kept: dict[str, str]
    """This holds the Slurm state of each job that stays, by name."""
    new: list[Job]
    superseded: list[Entry]


def reconcile(jobs: list[Job], live: dict[str, Entry], reusable: dict[str, str]) -> QueueChanges:
    """Return the changes that make the queue hold what the run needs.

    `jobs` are those whose outputs are missing or stale, each after those that it depends on. `live`
    holds the jobs in the queue, and `reusable` the Slurm state of those that still do the right
    work. A reusable job is replaced all the same if one of its inputs will be made again.
    """
    kept: dict[str, str] = {}
    new: dict[str, Job] = {}
    for job in jobs:
        if job.name in reusable and not new.keys() & job.after:
            kept[job.name] = reusable[job.name]
        else:
            new[job.name] = job

    # This also reaches jobs outside the run's targets: a training whose data is to be made anew.
    remade = {path for job in new.values() for path in job.writes}
    owners = {owner for job in new.values() if not job.resumable for owner in job.owners}
    others = {name: entry for name, entry in live.items() if name not in kept}
    superseded: list[Entry] = []
    while affected := [
        name
        for name, entry in others.items()
        if name in new
        or remade & (entry.job.reads | entry.job.writes)
        or owners & entry.job.without
    ]:
        superseded += map(others.pop, affected)
        remade.update(path for entry in superseded for path in entry.job.writes)
    return QueueChanges(kept, list(new.values()), superseded)
