"""The history records how much memory and time a user's jobs have used on each cluster.

A writer merges all of a cluster's files into a new one, and then removes those that it read. So
writers need no lock, which NFS may not offer, and two writers at once lose nothing.
"""

import json
import math
import os
import uuid
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from urllib.parse import quote

from pydantic.dataclasses import dataclass

from nmtflow.cluster import kills
from nmtflow.runtime.envs import verdicts
from nmtflow.runtime.files import read_json, write_text
from nmtflow.runtime.locations import user_state
from nmtflow.runtime.meter import NEAR_LIMIT
from nmtflow.runtime.paths import Output
from nmtflow.runtime.usage import DAMAGE, Amount, Usage, read_all

FORMAT = 1
_PER_SIZE = 5
_PER_RULE = 60


@dataclass(frozen=True)
class Basis:
    """A basis holds what an estimate was computed from. The job copies it into its usage file."""

    cluster: str
    kind: str
    """Jobs of one kind share a formula and a sort of processor. Only such jobs are compared."""
    job: str
    """This is equal for jobs that hold the same things in memory."""
    processors: list[int]
    """These are the planned threads, GPUs and nodes. The history ignores a job that got others."""
    mb: float
    """This and `seconds` come from the formula alone, with no correction from the history."""
    seconds: float
    start_seconds: float | None = None
    """This is each job's start-up time, for work that may take several jobs. Else it is None."""


@dataclass(frozen=True)
class UsageRecord:
    """A usage record holds what one job used, beside what the formula expected of it."""

    rule: str
    kind: str
    job: str
    started: Amount
    expected_mb: Amount
    expected_seconds: Amount
    peak_mb: Amount
    """This is 0 if the job gave no evidence about memory. `seconds` does the same for time."""
    seconds: Amount
    killed: bool
    """If the job was killed, it needed more than the record shows."""


def _record_of(usage: Usage) -> UsageRecord | None:
    """Return the record for a job's usage, or None if the history should ignore the job."""
    basis, peak_mb, seconds = Basis(**usage.basis), usage.peak_mb, usage.seconds
    expected_seconds = basis.seconds
    killed = usage.status not in (0, os.EX_TEMPFAIL)
    if killed:
        peak_mb *= peak_mb >= NEAR_LIMIT * usage.asked.mem_mb
        seconds *= seconds >= NEAR_LIMIT * 60 * usage.asked.minutes
    if basis.start_seconds is not None:
        if not usage.share:  # It found its result ready, or was killed before it could tell.
            peak_mb, seconds = peak_mb * killed, 0
        expected_seconds = basis.start_seconds + usage.share * (basis.seconds - basis.start_seconds)
    as_planned = [usage.asked.threads, usage.asked.gpus, usage.asked.nodes] == basis.processors
    if usage.rehearsal or not as_planned or not (peak_mb or seconds):
        return None
    identity = usage.rule, basis.kind, basis.job, usage.started
    return UsageRecord(*identity, basis.mb, expected_seconds, peak_mb, seconds, killed)


def _folder(cluster: str) -> Path:
    return user_state() / "history" / quote(cluster, safe="").replace(".", "%2E")


def _load(cluster: str) -> tuple[set[UsageRecord], list[Path]]:
    """Return a cluster's records, and the files that may be removed once those are saved again.

    Files in another release's format are neither read nor removed.
    """
    records: set[UsageRecord] = set()
    merged_files = []
    for path in _folder(cluster).glob("*.json"):
        try:
            stored = read_json(path)
            if stored["format"] != FORMAT:
                continue
            records.update(UsageRecord(**each) for each in stored["lessons"])
        except OSError:
            continue
        except DAMAGE:
            pass
        merged_files.append(path)
    return records, merged_files


def _newest(records: Iterable[UsageRecord]) -> list[UsageRecord]:
    """Return the newest few records of each size of job.

    Sizes are kept apart so that many small jobs do not push out a large one.
    """
    counts: Counter[object] = Counter()
    kept = {}
    for each in sorted(records, key=lambda each: (-each.started, each.killed, -each.seconds)):
        group = (each.rule, each.kind, round(math.log2(1 + each.expected_seconds)))
        job = (each.rule, each.started)
        if job not in kept and counts[group] < _PER_SIZE and counts[each.rule] < _PER_RULE:
            counts.update([group, each.rule])
            kept[job] = each
    return list(kept.values())


def load(cluster: str) -> list[UsageRecord]:
    """Return a cluster's records, the newest first. This never raises an error."""
    with suppress(*DAMAGE, RuntimeError):
        return _newest(_load(cluster)[0])
    return []


def _add(cluster: str, new: set[UsageRecord]) -> None:
    known, merged_files = _load(cluster)
    kept = _newest(known | new)
    if set(kept) != known or len(merged_files) > 1:
        stored = {"format": FORMAT, "lessons": [asdict(record) for record in kept]}
        write_text(_folder(cluster) / f"{uuid.uuid4().hex}.json", json.dumps(stored))
        for path in merged_files:
            path.unlink(missing_ok=True)


def update(usage_folder: Path) -> None:
    """Add a project's jobs to the history. Repeating this changes nothing, and it never raises."""
    output = Output.around(usage_folder / "job")
    kills.share(output.kills)
    verdicts.share(output.trials)
    by_cluster: dict[str, set[UsageRecord]] = {}
    for usage in read_all(usage_folder):
        with suppress(*DAMAGE):
            if record := _record_of(usage):
                by_cluster.setdefault(str(usage.basis["cluster"]), set()).add(record)
    for cluster, records in by_cluster.items():
        with suppress(*DAMAGE, RuntimeError):  # The latter if the user has no home.
            _add(cluster, records)
