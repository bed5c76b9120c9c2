"""Remembers each request for which a job was killed, so that it is never made again.

The history cannot do that. It has only what the meter saw, and the cluster may also charge a job
for file cache. Each kill is an empty file named `FORMAT-WORK-AMOUNT`, so writers need no lock.
"""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from nmtflow.runtime.locations import user_state
from nmtflow.runtime.request import LEAST, Estimate

FORMAT = 1
# Time that is not used costs little. Memory that is not used is held all the same.
AFTER_A_KILL = {"mem_mb": 2, "minutes": 3}
_NAME = re.compile(rf"{FORMAT}-(\w+)-(\d+)")


def _names(folder: Path | None) -> set[str]:
    """Return the kills in a project's folder, or with None those of all the user's projects."""
    with suppress(OSError, RuntimeError):  # The latter if the user has no home.
        return {path.name for path in (folder or user_state() / "killed").iterdir()}
    return set()


def _add(folder: Path | None, name: str) -> None:
    with suppress(OSError, RuntimeError):
        (folder := folder or user_state() / "killed").mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def note(folder: Path, estimate: Estimate, field: str, amount: int) -> None:
    """Record in a project's folder that a job was killed with this much memory or time."""
    if estimate.work:
        _add(folder, f"{FORMAT}-{estimate.work[field]}-{amount}")


def share(folder: Path) -> None:
    """Make a project's kills known to the user's other projects."""
    for name in _names(folder) - _names(None):
        _add(None, name)


class Kills:
    """The largest request that was killed, for each piece of work."""

    def __init__(self, folder: Path) -> None:
        found = filter(None, map(_NAME.fullmatch, _names(folder) | _names(None)))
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
