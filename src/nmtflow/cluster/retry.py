"""This module decides what the next attempt at a failed job asks for."""

from contextlib import suppress
from dataclasses import replace

from nmtflow.cluster.job import Job
from nmtflow.cluster.kills import AFTER_A_KILL
from nmtflow.cluster.ledger import Attempt, Entry, Outcome
from nmtflow.runtime.files import read_json
from nmtflow.runtime.request import LEAST
from nmtflow.runtime.usage import DAMAGE

MOST_RETRIES = 4
"""This limits the retries in a row. An attempt that gets further than any before resets the count.
"""

RECOVERABLE = {Outcome.MEMORY, Outcome.TIME, Outcome.LOST, Outcome.PREEMPTED, Outcome.PAUSED}
SHORT_OF = {Outcome.MEMORY: "mem_mb", Outcome.TIME: "minutes"}


def reached(job: Job) -> int:
    """Return the optimizer update that a training job has reached, or 0 for any other job."""
    with suppress(*DAMAGE):
        return int(read_json(job.progress)["step"]) if job.progress else 0
    return 0


def failures(entry: Entry) -> int:
    """Return how often the job has failed in a row with no progress, counting this attempt."""
    if entry.outcome == Outcome.PAUSED or reached(entry.job) > entry.reached:
        return 0
    return entry.retries + (entry.outcome in RECOVERABLE)


def earlier_tries(job: Job, entry: Entry | None) -> list[Attempt]:
    """Return the earlier attempts that the next request should take into account.

    They are attempts at the same work. An attempt is left out if the user has since set a new
    figure for the resource that it ran out of.
    """
    if not entry or entry.job.work != job.work or entry.outcome == Outcome.DONE:
        return []
    tries = list(entry.tries)
    if entry.outcome in RECOVERABLE and entry.granted:
        tries.append(Attempt(id=entry.id, outcome=entry.outcome, request=entry.granted))
    changed = {name for name, _ in job.own_figures.items() - entry.job.own_figures.items()}
    return [each for each in tries if SHORT_OF.get(each.outcome) not in changed]


def with_raised_request(job: Job, tries: list[Attempt]) -> Job:
    """Return the job with a higher request for just the resources that ran out.

    Like a margin, the increase may shrink again to fit a partition.
    """
    for each in tries:
        field = SHORT_OF.get(each.outcome)
        if each.outcome == Outcome.PAUSED and "minutes" not in job.own:
            field = "minutes"  # Fewer parts, and so fewer waits in the queue.
        if field:
            had = getattr(each.request, field)
            ours = getattr(job.estimate.request, field)
            more = max(had * AFTER_A_KILL[field], ours, getattr(job.request, field))
            floor = {LEAST[field]: had}
            request = replace(job.request, **{field: more})
            estimate, own = replace(job.estimate, **floor), job.own - {field}
            job = job.model_copy(update={"request": request, "estimate": estimate, "own": own})
    return job
