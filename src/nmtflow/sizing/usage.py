"""What a job asked for and used, as `meter` wrote it."""

import math
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from nmtflow.runtime.files import read_json
from nmtflow.runtime.meter import FORMAT
from nmtflow.sizing.request import Request

DAMAGE = (OSError, ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)


@dataclass(frozen=True)
class Usage:
    name: str
    rule: str
    asked: Request
    peak_mb: float
    seconds: float
    cpu_seconds: float
    started: float
    """Seconds since 1970."""
    status: int | None
    """The step's exit status. None while it runs, and after a kill that gave it no time."""
    share: float
    """Of the whole training, for a job of one. Otherwise 0."""
    rehearsal: bool
    basis: Any

    @property
    def finished(self) -> bool:
        return self.status == 0


def amount(value: Any) -> float:
    """Raises one of `DAMAGE` for what no measurement can be."""
    if not 0 <= (number := float(value)) < math.inf:
        raise ValueError(value)
    return number


def read(path: Path) -> Usage | None:
    """None if the file is missing, damaged or in another format."""
    try:
        record = read_json(path)
        if record["format"] != FORMAT:
            return None
        asked = {each.name: record["asked"].get(each.name) for each in fields(Request)}
        return Usage(
            name=path.stem,
            rule=str(record["rule"]),
            asked=Request(**{key: int(value) for key, value in asked.items() if value is not None}),
            peak_mb=amount(record["peak_mb"]),
            seconds=amount(record["seconds"]),
            cpu_seconds=amount(record["cpu_seconds"]),
            started=amount(record["started"]),
            status=None if record["status"] is None else int(record["status"]),
            share=amount(record.get("share", 0)),
            rehearsal=bool(record["rehearsal"]),
            basis=record["basis"],
        )
    except DAMAGE:
        return None


def read_all(folder: Path) -> list[Usage]:
    """In the order in which the jobs started."""
    try:
        found = [usage for path in folder.glob("*.json") if (usage := read(path))]
    except OSError:
        return []
    return sorted(found, key=lambda usage: (usage.started, usage.name))
