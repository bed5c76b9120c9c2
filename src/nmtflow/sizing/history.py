"""What a user's jobs have used on each cluster.

A writer merges all of a cluster's files into a new one, and then removes those that it read. So
writers need no lock, which NFS may not have, and two at once lose nothing.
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

from nmtflow.locations import user_state
from nmtflow.runtime.files import read_json, write_text
from nmtflow.runtime.meter import NEAR_LIMIT
from nmtflow.sizing.usage import DAMAGE, Amount, Usage, read_all

FORMAT = 1
_PER_SIZE = 5
_PER_RULE = 60


@dataclass(frozen=True)
class Basis:
    """What a job records of its estimate."""

    cluster: str
    kind: str
    """Only jobs of one kind are compared: by the same formula, on the same sort of processors."""
    job: str
    """The same for jobs that hold the same things in memory."""
    processors: list[int]
    """Threads, GPUs and nodes. A job that is given others teaches nothing."""
    mb: float
    """By the formula alone, like `seconds`."""
    seconds: float
    start_seconds: float | None = None
    """Only for work that may take several jobs, each of which spends this long on starting."""


@dataclass(frozen=True)
class UsageRecord:
    """One job's use, beside what the formula expected of it."""

    rule: str
    kind: str
    job: str
    started: Amount
    expected_mb: Amount
    expected_seconds: Amount
    peak_mb: Amount
    """Like `seconds`, 0 where the job showed nothing."""
    seconds: Amount
    killed: bool
    """If so, it needed more than this."""


def _record_of(usage: Usage) -> UsageRecord | None:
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
    """Also the files that may go once their records are saved: all but another release's."""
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
    """A few of each size, so that many small jobs do not push out a large one."""
    counts: Counter[object] = Counter()
    kept = {}
    for each in sorted(records, key=lambda each: (-each.started, each.killed, -each.seconds)):
        group = (each.rule, each.kind, round(math.log2(1 + each.expected_seconds)))
        job = (each.rule, each.started)
        if job not in kept and counts[group] < _PER_SIZE and counts[each.rule] < _PER_RULE:
            counts.update([group, each.rule])
            kept[job] = each
    return list(kept.values())


def recall(cluster: str) -> list[UsageRecord]:
    """The newest first. Never raises."""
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


def learn(usage_folder: Path) -> None:
    """Adds a project's jobs to the history. Repeating it changes nothing, and it never raises."""
    by_cluster: dict[str, set[UsageRecord]] = {}
    for usage in read_all(usage_folder):
        with suppress(*DAMAGE):
            if record := _record_of(usage):
                by_cluster.setdefault(str(usage.basis["cluster"]), set()).add(record)
    for cluster, records in by_cluster.items():
        with suppress(*DAMAGE, RuntimeError):  # The latter if the user has no home.
            _add(cluster, records)
