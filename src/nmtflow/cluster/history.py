"""Records what a user's jobs have used on each cluster, and the requests at which they were killed.

A writer merges all of a cluster's files into a new one, and then removes those that it read. So
writers need no lock, which NFS may not offer, and two writers at once lose nothing.

The meter does not see file cache, for which a cluster may also charge a job. So each kill is noted
by itself, as an empty file named `FORMAT-WORK-AMOUNT`, and that request is never made again.
"""

import json
import math
import os
import re
import uuid
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from pydantic.dataclasses import dataclass

from nmtflow.runtime.cuda import share_verdicts
from nmtflow.runtime.files import read_json, write_text
from nmtflow.runtime.locations import user_state
from nmtflow.runtime.meter import NEAR_LIMIT
from nmtflow.runtime.paths import Output
from nmtflow.runtime.request import LEAST, Estimate
from nmtflow.runtime.usage import DAMAGE, Amount, Usage, read_all

FORMAT = 1
_PER_SIZE = 5
_PER_RULE = 60

# Time that is not used costs little. Memory that is not used is held all the same.
AFTER_A_KILL = {"mem_mb": 2, "minutes": 3}
_KILL_NAME = re.compile(rf"{FORMAT}-(\w+)-(\d+)")


@dataclass(frozen=True)
class Basis:
    """What an estimate was computed from. The job copies it into its usage file."""

    cluster: str
    kind: str
    """Jobs of one kind share a formula and a sort of processor. Only such jobs are compared."""
    job: str
    """Equal for jobs that hold the same things in memory."""
    processors: list[int]
    """The planned threads, GPUs and nodes. The history ignores a job that got others."""
    mb: float
    """This and `seconds` come from the formula alone, with no correction from the history."""
    seconds: float
    start_seconds: float | None = None
    """Each job's start-up time, for work that may take several jobs. Else it is None."""


@dataclass(frozen=True)
class UsageRecord:
    """What one job used, beside what the formula expected of it."""

    rule: str
    kind: str
    job: str
    started: Amount
    expected_mb: Amount
    expected_seconds: Amount
    peak_mb: Amount
    """0 if the job gave no evidence about memory. `seconds` does the same for time."""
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

    Files in another format are neither read nor removed.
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
    _share_kills(output.kills)
    share_verdicts(output.trials)
    by_cluster: dict[str, set[UsageRecord]] = {}
    for usage in read_all(usage_folder):
        with suppress(*DAMAGE):
            if record := _record_of(usage):
                by_cluster.setdefault(str(usage.basis["cluster"]), set()).add(record)
    for cluster, records in by_cluster.items():
        with suppress(*DAMAGE, RuntimeError):  # The latter if the user has no home.
            _add(cluster, records)


def _kill_names(folder: Path | None) -> set[str]:
    """Return the kills in a project's folder, or with None those of all the user's projects."""
    with suppress(OSError, RuntimeError):  # The latter if the user has no home.
        return {path.name for path in (folder or user_state() / "killed").iterdir()}
    return set()


def _add_kill(folder: Path | None, name: str) -> None:
    with suppress(OSError, RuntimeError):
        (folder := folder or user_state() / "killed").mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def note_kill(folder: Path, estimate: Estimate, field: str, amount: int) -> None:
    """Record in a project's folder that a job was killed with this much memory or time."""
    if estimate.work:
        _add_kill(folder, f"{FORMAT}-{estimate.work[field]}-{amount}")


def _share_kills(folder: Path) -> None:
    """Make a project's kills known to the user's other projects."""
    for name in _kill_names(folder) - _kill_names(None):
        _add_kill(None, name)


class Kills:
    """The largest request that was killed, for each piece of work."""

    def __init__(self, folder: Path) -> None:
        found = filter(None, map(_KILL_NAME.fullmatch, _kill_names(folder) | _kill_names(None)))
        self._most = dict(sorted((each[1], int(each[2])) for each in found))

    def avoided(self, estimate: Estimate, resumable: bool) -> Estimate:
        """Return the estimate with more than any request that was killed for its work."""
        for field, work in (estimate.work or {}).items():
            # A training that is killed for time goes on, so its request was not wasted.
            if not (killed := self._most.get(work)) or (resumable and field == "minutes"):
                continue
            changes: dict[str, Any] = {
                LEAST[field]: max(getattr(estimate, LEAST[field]), killed + 1)
            }
            if getattr(estimate.request, field) <= killed:
                changes["request"] = replace(
                    estimate.request, **{field: killed * AFTER_A_KILL[field]}
                )
                changes["raised"] = estimate.raised | {field: f"raised after a kill at {killed:,}"}
            estimate = replace(estimate, **changes)
        return estimate
