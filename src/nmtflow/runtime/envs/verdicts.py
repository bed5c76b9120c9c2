"""Stores what GPU trials have found, so that a site is not asked the same question twice.

A trial writes its verdict inside its project, since a job may be unable to write to the home
folder. The verdicts are then copied there, for the user's other projects.
"""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, Self

from nmtflow.runtime.envs.cards import Gpu
from nmtflow.runtime.files import digest, read_json, write_note
from nmtflow.runtime.locations import user_state

FORMAT = 1
_DAMAGE = (OSError, ValueError, TypeError, KeyError, AttributeError)

Result = Literal["passed", "torch", "memory", "graphs", "unclear"]
"""With `torch`, that cannot use the GPU. With `memory`, the batch does not fit. With `graphs`,
a CUDA graph cannot be recorded."""


@dataclass(frozen=True)
class Question:
    """A trial asks whether a torch can train a model of some size in some place."""

    place: str
    """A digest of the cluster, and of the partition and the keys that select its GPUs."""
    software: str
    """A digest of the environment, and of the options that change the memory but are no size."""
    sizes: dict[str, int]
    """The figures of the model and its batch. The memory grows with each."""

    def covers(self, other: Self) -> bool:
        """Return whether a trial that passes this question answers the other too."""
        alike = (self.place, self.software) == (other.place, other.software)
        return alike and all(size <= self.sizes.get(name, 0) for name, size in other.sizes.items())


@dataclass(frozen=True)
class Verdict:
    """What one trial found."""

    question: Question
    result: Result
    message: str
    """Unless it passed, this says what went wrong and what to change."""
    gpu: Gpu | None
    ended: float
    """This is in seconds since 1970."""

    @property
    def stops_training(self) -> bool:
        return self.result in ("torch", "memory", "graphs")

    def write(self, path: Path) -> None:
        write_note(path, json.dumps({"format": FORMAT, **asdict(self)}, indent=2))


def _parsed(stored: dict[str, Any]) -> Verdict:
    asked, gpu = stored["question"], stored["gpu"]
    sizes = {name: int(size) for name, size in asked["sizes"].items()}
    if gpu:
        figures = int(gpu["memory_mb"]), float(gpu["capability"])
        gpu = Gpu(str(gpu["name"]), *figures, str(gpu["driver"]))
    question = Question(asked["place"], asked["software"], sizes)
    return Verdict(question, stored["result"], stored["message"], gpu, float(stored["ended"]))


def read(path: Path) -> Verdict | None:
    """Return the verdict in a file, or None if it is missing, damaged or in another format."""
    with suppress(*_DAMAGE):
        if (stored := read_json(path))["format"] == FORMAT:
            return _parsed(stored)
    return None


def _read_all(folder: Path | None) -> list[Verdict]:
    """Return the verdicts in a project's folder, or with None those of all the user's projects."""
    with suppress(OSError, RuntimeError):  # The latter if the user has no home.
        return list(filter(None, map(read, (folder or user_state() / "gpus").glob("*.json"))))
    return []


def share(folder: Path) -> None:
    """Make a project's verdicts known to the user's other projects. This never raises."""
    for verdict in _read_all(folder):
        with suppress(OSError, RuntimeError):
            if not (path := user_state() / "gpus" / f"{digest(asdict(verdict))}.json").exists():
                verdict.write(path)


def known(folder: Path) -> list[Verdict]:
    """Return the verdicts of this project and of the user's others, the oldest first."""
    return sorted([*_read_all(None), *_read_all(folder)], key=lambda verdict: verdict.ended)
