"""A training's files of weights, all of which OpenNMT-py can read.

A checkpoint has all that going on needs, and may be written at any moment. A snapshot has only the
weights, for `export` to choose from, and is taken at steps that do not depend on the clock.
"""

import errno
import os
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from nmtflow import console
from nmtflow.runtime.files import publish
from nmtflow.trainer.history import History, averaging_starts, on_grid


def save(content: dict[str, Any], path: Path) -> None:
    # Given a name, torch hides a full disk.
    with publish(path) as draft, draft.open("wb") as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:
            raise error.__context__ or error from None
        file.flush()
        os.fsync(file.fileno())  # Else a node that crashes can leave the name without the content.


def is_whole(path: Path) -> bool:
    """torch writes checksums, but does not read them."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except OSError as error:
        if error.errno != errno.EINVAL:  # A disk that is away for a moment damages nothing.
            raise
        return False
    except Exception:  # A damaged header can raise nearly anything.
        return False


@dataclass(frozen=True)
class Series:
    folder: Path

    def path(self, step: int) -> Path:
        return self.folder / f"model_step_{step}.pt"

    def steps(self) -> list[int]:
        names = (path.stem.removeprefix("model_step_") for path in self.folder.glob("*.pt"))
        return sorted(int(name) for name in names if name.isdecimal())


class Store:
    def __init__(self, folder: Path) -> None:
        self.checkpoints = Series(folder / "checkpoints")
        self.snapshots = Series(folder / "snapshots")

    def newest_whole(self) -> int:
        """The step to go on from, or 0."""
        for step in reversed(self.checkpoints.steps()):
            path = self.checkpoints.path(step)
            if is_whole(path):
                return step
            console.warn(f"{path} is damaged, so training goes on from an earlier step.")
            path.rename(path.with_suffix(".damaged"))
        return 0

    def rewind(self, step: int, damage: bool) -> None:
        """Remove what a killed job left after `step`, and with `damage` any damaged snapshot."""
        for taken in self.snapshots.steps():
            path = self.snapshots.path(taken)
            if taken > step or (damage and not is_whole(path)):
                path.unlink()
        for series in (self.checkpoints, self.snapshots):
            for draft in series.folder.glob(".*.partial"):
                draft.unlink()

    def prune(self, history: History, keep: int) -> None:
        """Keep two checkpoints at least, and the snapshots that going on from either would need."""
        steps = self.checkpoints.steps()
        for step in steps[: -max(2, keep)] if keep >= 0 else []:
            self.checkpoints.path(step).unlink()
        fallback = steps[-2:][0]
        best = [step for step in history.records() if step < fallback][-1:]
        for step in self.snapshots.steps():
            if step < averaging_starts(fallback) and step not in [*best, *history.records()[-1:]]:
                self.snapshots.path(step).unlink()

    def candidates(self, history: History) -> dict[str, list[int]]:
        """The snapshots of each model that `export` may choose."""
        taken, last = self.snapshots.steps(), history.step
        spaced = [step for step in taken if averaging_starts(last) <= step < last and on_grid(step)]
        best = [step for step in history.records() if step in taken]
        return {"best": best[-1:] or [last], "average": [*spaced, last]}
