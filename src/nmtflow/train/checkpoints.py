"""How far a training has come, and the checkpoints and snapshots in which that is stored.

A checkpoint has all that is needed to resume, and may be written at any moment. A snapshot has only
the weights, for `export` to choose from, and is taken at updates that do not depend on the clock.
Both are in the backend's own format, so its toolkit can read them.
"""

import errno
import math
import os
import re
import zipfile
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from nmtflow.runtime import console
from nmtflow.runtime.files import publish
from nmtflow.runtime.paths import TrainingFolder
from nmtflow.train.settings import TrainingSettings

# `export` averages the snapshots from this last share of the updates.
_AVERAGED_SHARE = 0.2

Point = dict[str, Any]
"""One point of a learning curve: its `step`, its `loss`, its `accuracy` and so on."""

FORMAT = 1


def _is_snapshot_update(update: int, settings: TrainingSettings) -> bool:
    """Return whether an update is one of the evenly spaced ones whose weights may be averaged.

    The spacing grows with the number, so it suits wherever the training turns out to end.
    """
    spacing = 1 << max(0, (update // settings.snapshots_per_doubling).bit_length() - 1)
    return update % spacing == 0


def _first_averaged(last: int) -> int:
    """Return the first update that may be averaged, if the training ends at `last`."""
    return math.floor(last * (1 - _AVERAGED_SHARE)) + 1


@dataclass
class RunningTotals:
    """The sums from which the next point of a learning curve is computed."""

    loss: float = 0
    tokens: float = 0
    correct: float = 0
    seconds: float = 0
    steps: int = 0

    def add(self, loss: float, tokens: float, correct: float, seconds: float = 0) -> None:
        self.steps += 1
        if math.isfinite(loss):  # fp16 may overflow in an update, which the scaler then skips.
            self.loss += loss
            self.tokens += tokens
            self.correct += correct
            self.seconds += seconds

    def point(self, update: int) -> Point:
        tokens = self.tokens or 1
        return {"step": update, "loss": self.loss / tokens, "accuracy": 100 * self.correct / tokens}


@dataclass
class TrainerState:
    """The loop's own state. Checkpoints store it by these field names, so they must not change."""

    step: int = 0
    """The number of updates done."""
    place: tuple[int, ...] = (0, 0, 0)
    """The `DataPosition` of the next batch."""
    epochs: float = 0
    train: list[Point] = field(default_factory=list)
    dev: list[Point] = field(default_factory=list)
    closing: Point | None = None
    """The validation of the last update, if that fell between two regular ones."""
    unreported: RunningTotals = field(default_factory=RunningTotals)
    """The updates since the last point of `train`."""
    validating: RunningTotals = field(default_factory=RunningTotals)
    """The part of a validation that was done when time ran out."""

    @classmethod
    def from_dict(cls, saved: dict[str, Any], settings: TrainingSettings) -> Self:
        """Return the state that a checkpoint stored. A raised `steps` drops its `closing`."""
        saved = saved | {key: RunningTotals(**saved[key]) for key in ("unreported", "validating")}
        state = cls(**saved)
        return state if state.step >= settings.train_steps else replace(state, closing=None)

    @property
    def validations(self) -> list[Point]:
        return self.dev + ([self.closing] if self.closing else [])

    def validation_is_due(self, settings: TrainingSettings) -> bool:
        due = self.step % settings.valid_steps == 0 or self.step == settings.train_steps
        return due and self.step not in [0, *(point["step"] for point in self.validations[-1:])]

    def finish_validation(self, settings: TrainingSettings) -> Point:
        """Add the validation that has just been completed to the dev curve, and return it."""
        point = self.validating.point(self.step)
        point["perplexity"] = math.exp(min(point["loss"], 100))
        self.validating = RunningTotals()
        if self.step % settings.valid_steps == 0:
            self.dev.append(point)
        else:
            self.closing = point
        return point

    def best_updates(self) -> list[int]:
        """Return each update whose dev loss was the lowest until then."""
        lowest, updates = math.inf, []
        for point in self.validations:
            if point["loss"] < lowest:
                lowest = point["loss"]
                updates.append(point["step"])
        return updates

    def _patience_left(self, settings: TrainingSettings) -> float:
        """Return the validations until an early stop. A new best in any criterion resets it."""
        if settings.early_stopping <= 0:
            return math.inf
        curves = [
            [point["accuracy"] if name == "accuracy" else -point["loss"] for point in self.dev]
            for name in settings.early_stopping_criteria or ["ppl", "accuracy"]
        ]
        stale = min(len(curve) - 1 - curve.index(max(curve)) if curve else 0 for curve in curves)
        return settings.early_stopping - stale

    def stopped_early(self, settings: TrainingSettings) -> bool:
        return self.step < settings.train_steps and self._patience_left(settings) <= 0

    def is_finished(self, settings: TrainingSettings) -> bool:
        return self.step >= settings.train_steps or self.stopped_early(settings)

    def may_be_averaged(self, settings: TrainingSettings) -> bool:
        """Return whether `export` could need this update, given the soonest that it may end."""
        if not _is_snapshot_update(self.step, settings):
            return False
        soonest = self.step + (self._patience_left(settings) - 1) * settings.valid_steps
        return self.step >= _first_averaged(int(min(settings.train_steps, soonest)))


def save(content: dict[str, Any], path: Path) -> None:
    """Write a checkpoint or a snapshot atomically."""
    import torch  # The plan uses the rest of this module, in a Python without torch.

    # If torch is given a name in place of a file, it hides a full disk.
    with publish(path) as draft, draft.open("wb") as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:
            raise error.__context__ or error from None
        file.flush()
        os.fsync(file.fileno())  # Else a node that crashes can leave the name without the content.


def is_intact(path: Path) -> bool:
    """Return whether the file exists and matches its checksums, which torch never verifies."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except OSError as error:
        # Any other error may be a disk that is away for a moment, which damages nothing.
        if error.errno not in (errno.EINVAL, errno.ENOENT):
            raise
        return False
    except Exception:  # A damaged header can raise nearly anything.
        return False


def path_in(folder: Path, update: int) -> Path:
    """Return the file of an update in a folder of checkpoints or of snapshots."""
    return folder / f"model_step_{update}.pt"


def mean_of(folder: TrainingFolder, updates: list[int]) -> Path:
    """Return the file that has the mean of these snapshots, once a clean has replaced them."""
    return folder.snapshots / f"mean_of_{'_'.join(map(str, updates))}.pt"


def means_in(folder: TrainingFolder) -> list[list[int]]:
    """Return the updates behind each such mean."""
    names = (re.fullmatch(r"mean_of((?:_\d+)+)\.pt", p.name) for p in folder.snapshots.glob("*"))
    return [list(map(int, name[1].split("_")[1:])) for name in names if name]


def files_to_average(folder: TrainingFolder, updates: list[int]) -> list[Path]:
    if (mean := mean_of(folder, updates)).exists():
        return [mean]
    return [path_in(folder.snapshots, update) for update in updates]


def updates_in(folder: Path) -> list[int]:
    names = (path.stem.removeprefix("model_step_") for path in folder.glob("*.pt"))
    return sorted(int(name) for name in names if name.isdecimal())


def latest_intact(folder: TrainingFolder) -> int:
    """Return the update of the newest undamaged checkpoint, or 0 if there is none."""
    for update in reversed(updates_in(folder.checkpoints)):
        path = path_in(folder.checkpoints, update)
        if is_intact(path):
            return update
        console.warn(f"{path} is damaged, so training goes on from an earlier step.")
        path.rename(path.with_suffix(".damaged"))
    return 0


def roll_back(folder: TrainingFolder, update: int, verify: bool) -> None:
    """Remove what a killed job left after `update`, and with `verify` any damaged snapshot."""
    for taken in updates_in(folder.snapshots):
        path = path_in(folder.snapshots, taken)
        if taken > update or (verify and not is_intact(path)):
            path.unlink()
    for path in (mean_of(folder, updates) for updates in means_in(folder)) if verify else ():
        if not is_intact(path):
            path.unlink()
    for kind in (folder.checkpoints, folder.snapshots):
        for draft in kind.glob(".*.partial"):
            draft.unlink()


def prune(folder: TrainingFolder, state: TrainerState, keep: int) -> None:
    """Delete old files, but keep two checkpoints and the snapshots that either would need."""
    updates, best = updates_in(folder.checkpoints), state.best_updates()
    for update in updates[: -max(2, keep)] if keep >= 0 else []:
        path_in(folder.checkpoints, update).unlink()
    fallback = updates[-2:][0]
    needed = [update for update in best if update < fallback][-1:] + best[-1:]
    for update in updates_in(folder.snapshots):
        if update < _first_averaged(fallback) and update not in needed:
            path_in(folder.snapshots, update).unlink()


def export_candidates(
    folder: TrainingFolder, state: TrainerState, settings: TrainingSettings
) -> dict[str, list[int]]:
    """Return the snapshots of each model that `export` may choose: the best, and the average."""
    taken, last = updates_in(folder.snapshots), state.step
    late = (n for n in taken if _first_averaged(last) <= n < last)
    spaced = [n for n in late if _is_snapshot_update(n, settings)]
    best = [update for update in state.best_updates() if update in taken]
    # A training that stopped early ends where it did, however far `steps` is raised.
    as_before = (updates for updates in means_in(folder) if updates[-1] == last)
    return {"best": best[-1:] or [last], "average": next(as_before, [*spaced, last])}
