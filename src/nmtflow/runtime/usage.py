"""Reads the usage files that `runtime.meter` writes, one for each job."""

import math
import signal
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator
from pydantic.dataclasses import dataclass

from nmtflow.runtime.files import read_json
from nmtflow.runtime.meter import FORMAT
from nmtflow.runtime.request import Request

DAMAGE = (OSError, ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)
"""Reading a missing or damaged JSON file may raise any of these errors."""


def amount(value: Any) -> float:
    """Return the value as a float. Raise one of `DAMAGE` unless it is finite and not negative."""
    if not 0 <= (number := float(value)) < math.inf:
        raise ValueError(value)
    return number


Amount = Annotated[float, AfterValidator(amount)]


@dataclass(frozen=True)
class Usage:
    """What one job asked for and what it used."""

    name: str
    rule: str
    asked: Request
    peak_mb: Amount
    seconds: Amount
    cpu_seconds: Amount
    started: Amount
    """In seconds since 1970."""
    status: int | None
    """The job's exit status. It is None while the job runs, and after a sudden kill."""
    share: Amount
    """For a training job, this is the share of the whole training that it did. Else it is 0."""
    rehearsal: bool
    basis: Any
    host: str = ""
    pid: int = 0

    @property
    def was_interrupted(self) -> bool:
        return self.status in (128 + signal.SIGINT, 128 + signal.SIGTERM)

    @property
    def finished(self) -> bool:
        return self.status == 0


def read(path: Path) -> Usage | None:
    """Return the usage in a file, or None if it is missing, damaged or in another format."""
    try:
        record = read_json(path)
        asked = {key: value for key, value in record["asked"].items() if value is not None}
        known = {"share": 0, **record, "name": path.stem, "asked": asked}
        return Usage(**known) if record["format"] == FORMAT else None
    except DAMAGE:
        return None


def read_all(folder: Path) -> list[Usage]:
    """Return every usage in a folder, in the order in which the jobs started."""
    try:
        found = [usage for path in folder.glob("*.json") if (usage := read(path))]
    except OSError:
        return []
    return sorted(found, key=lambda usage: (usage.started, usage.name))
