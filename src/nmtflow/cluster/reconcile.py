"""Compares what a run needs with what is in the queue."""

from collections.abc import Callable
from dataclasses import dataclass

from nmtflow.cluster.job import Job
from nmtflow.cluster.ledger import Live


@dataclass(frozen=True)
class Changes:
    kept: dict[Job, Live]
    new: list[Job]
    superseded: list[Live]


def _serves(live: Live, job: Job, terms: str) -> bool:
    if live.entry.work != job.work:
        return False
    # A changed request is no reason to throw away work that has begun.
    return live.state != "PENDING" or live.entry.terms == terms


def reconcile(jobs: list[Job], live: list[Live], terms: Callable[[Job], str]) -> Changes:
    """`jobs` are those whose outputs are missing or stale, each after those it depends on."""
    # One that is completing without having made its outputs has failed, or was cancelled.
    by_slot = {each.entry.slot: each for each in live if each.state != "COMPLETING"}
    kept: dict[Job, Live] = {}
    for job in jobs:
        found = by_slot.get(job.slot)
        if found and _serves(found, job, terms(job)) and all(each in kept for each in job.after):
            kept[job] = found
    new = [job for job in jobs if job not in kept]

    # This also reaches jobs outside the run's targets: a training whose data is to be made anew.
    slots = {job.slot for job in new}
    remade = {path for job in new for path in job.writes}
    others = [each for each in live if each not in kept.values()]
    superseded: list[Live] = []
    while affected := [
        each
        for each in others
        if each not in superseded
        and (each.entry.slot in slots or remade & (each.entry.reads | each.entry.writes))
    ]:
        superseded += affected
        remade.update(path for each in affected for path in each.entry.writes)
    return Changes(kept, new, superseded)
