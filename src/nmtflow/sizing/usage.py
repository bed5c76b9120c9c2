"""What a job asked for and used, as `meter` wrote it."""

import math
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator
from pydantic.dataclasses import dataclass

from nmtflow.runtime.files import read_json
from nmtflow.runtime.meter import FORMAT
from nmtflow.sizing.request import Request

DAMAGE = (OSError, ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)


def amount(value: Any) -> float:
    if not 0 <= (number := float(value)) < math.inf:
        raise ValueError(value)
    return number


Amount = Annotated[float, AfterValidator(amount)]


@dataclass(frozen=True)
class Usage:
    name: str
    rule: str
    asked: Request
    peak_mb: Amount
    seconds: Amount
    cpu_seconds: Amount
    started: Amount
    """Seconds since 1970."""
    status: int | None
    """The step's exit status. None while it runs, and after a kill that gave it no time."""
    share: Amount
    """Of the whole training, for a job of one. Otherwise 0."""
    rehearsal: bool
    basis: Any

    @property
    def finished(self) -> bool:
        return self.status == 0


def read(path: Path) -> Usage | None:
    """None if the file is missing, damaged or in another format."""
    try:
        record = read_json(path)
        asked = {key: value for key, value in record["asked"].items() if value is not None}
        known = {"share": 0, **record, "name": path.stem, "asked": asked}
        return Usage(**known) if record["format"] == FORMAT else None
    except DAMAGE:
        return None


def read_all(folder: Path) -> list[Usage]:
    """In the order in which the jobs started."""
    try:
        found = [usage for path in folder.glob("*.json") if (usage := read(path))]
    except OSError:
        return []
    return sorted(found, key=lambda usage: (usage.started, usage.name))
