"""Compares what a run needs with what is in the queue."""

from collections.abc import Callable
from dataclasses import dataclass

from nmtflow.cluster.job import Job
from nmtflow.cluster.ledger import Entry


@dataclass(frozen=True)
class Live:
    state: str
    entry: Entry


@dataclass(frozen=True)
class Changes:
    kept: dict[str, Live]
    new: list[Job]
    superseded: list[Entry]


def _serves(live: Live, job: Job, terms: str) -> bool:
    if live.entry.job.work != job.work:
        return False
    # A changed request is no reason to throw away work that has begun.
    return live.state != "PENDING" or live.entry.terms == terms


def reconcile(jobs: list[Job], live: dict[str, Live], terms: Callable[[Job], str]) -> Changes:
    """`jobs` are those whose outputs are missing or stale, each after those it depends on."""
    kept: dict[str, Live] = {}
    new: dict[str, Job] = {}
    for job in jobs:
        found = live.get(job.name)
        if found and _serves(found, job, terms(job)) and not new.keys() & job.after:
            kept[job.name] = found
        else:
            new[job.name] = job

    # This also reaches jobs outside the run's targets: a training whose data is to be made anew.
    remade = {path for job in new.values() for path in job.writes}
    others = {name: each.entry for name, each in live.items() if name not in kept}
    superseded: list[Entry] = []
    while affected := [
        name
        for name, entry in others.items()
        if name in new or remade & (entry.job.reads | entry.job.writes)
    ]:
        superseded += map(others.pop, affected)
        remade.update(path for entry in superseded for path in entry.job.writes)
    return Changes(kept, list(new.values()), superseded)
