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
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from nmtflow.files import read_json, write_text
from nmtflow.locations import user_state
from nmtflow.sizing.usage import DAMAGE, Usage, amount, read_all

FORMAT = 1
_PER_SIZE = 5
_PER_RULE = 60
# A step that died this near to a limit was probably killed for it.
_NEAR_LIMIT = 0.8


@dataclass(frozen=True)
class Lesson:
    """One job's use, beside what the formula expected of it."""

    rule: str
    kind: str
    """Only jobs of one kind are compared."""
    started: float
    threads: float
    expected_mb: float
    expected_seconds: float
    peak_mb: float
    """Like `seconds`, 0 where the job showed nothing."""
    seconds: float
    killed: bool
    """If so, it needed more than this."""


def _lesson(record: dict[str, Any]) -> Lesson:
    words = {"rule": str, "kind": str, "killed": bool}
    return Lesson(**{key: words.get(key, amount)(value) for key, value in record.items()})  # type: ignore[arg-type]


def _taught_by(usage: Usage) -> Lesson | None:
    peak_mb, seconds = usage.peak_mb, usage.seconds
    killed = usage.status not in (0, os.EX_TEMPFAIL)
    if killed:
        peak_mb *= peak_mb >= _NEAR_LIMIT * usage.asked.mem_mb
        seconds *= seconds >= _NEAR_LIMIT * 60 * usage.asked.minutes
    if usage.rehearsal or not (peak_mb or seconds):
        return None
    basis = usage.basis
    expected = amount(basis["mb"]), amount(basis["seconds"])
    threads = float(usage.asked.threads)
    return Lesson(
        usage.rule, str(basis["kind"]), usage.started, threads, *expected, peak_mb, seconds, killed
    )


def _folder(cluster: str) -> Path:
    return user_state() / "history" / quote(cluster, safe="").replace(".", "%2E")


def _load(cluster: str) -> tuple[set[Lesson], list[Path]]:
    """Also the files that may go once their lessons are saved: all but another release's."""
    lessons: set[Lesson] = set()
    spent = []
    for path in _folder(cluster).glob("*.json"):
        try:
            stored = read_json(path)
            if stored["format"] != FORMAT:
                continue
            lessons.update(map(_lesson, stored["lessons"]))
        except OSError:
            continue
        except DAMAGE:
            pass
        spent.append(path)
    return lessons, spent


def _newest(lessons: Iterable[Lesson]) -> list[Lesson]:
    """A few of each size, so that many small jobs do not push out a large one."""
    counts: Counter[object] = Counter()
    kept = {}
    for each in sorted(lessons, key=lambda each: (-each.started, each.killed, -each.seconds)):
        group = (each.rule, each.kind, round(math.log2(1 + each.expected_seconds)))
        job = (each.rule, each.started)
        if job not in kept and counts[group] < _PER_SIZE and counts[each.rule] < _PER_RULE:
            counts.update([group, each.rule])
            kept[job] = each
    return list(kept.values())


def recall(cluster: str) -> list[Lesson]:
    """The newest first. Never raises."""
    with suppress(*DAMAGE, RuntimeError):
        return _newest(_load(cluster)[0])
    return []


def _add(cluster: str, new: set[Lesson]) -> None:
    known, spent = _load(cluster)
    kept = _newest(known | new)
    if set(kept) != known or len(spent) > 1:
        stored = {"format": FORMAT, "lessons": [asdict(lesson) for lesson in kept]}
        write_text(_folder(cluster) / f"{uuid.uuid4().hex}.json", json.dumps(stored))
        for path in spent:
            path.unlink(missing_ok=True)


def learn(usage_folder: Path) -> None:
    """Adds a project's jobs to the history. Repeating it changes nothing, and it never raises."""
    by_cluster: dict[str, set[Lesson]] = {}
    for usage in read_all(usage_folder):
        with suppress(*DAMAGE):
            if lesson := _taught_by(usage):
                by_cluster.setdefault(str(usage.basis["cluster"]), set()).add(lesson)
    for cluster, lessons in by_cluster.items():
        with suppress(*DAMAGE, RuntimeError):  # The latter if the user has no home.
            _add(cluster, lessons)
