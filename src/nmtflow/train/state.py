"""How far a training has come, and what is due next. Nothing here depends on the clock."""

import math
from dataclasses import dataclass, field, replace
from typing import Any, Self

from nmtflow.train.settings import TrainingSettings

# `export` averages the snapshots from this last share of the updates.
_AVERAGED_SHARE = 0.2

Point = dict[str, Any]
"""One point of a learning curve: its `step`, its `loss`, its `accuracy` and so on."""


def is_snapshot_update(update: int, settings: TrainingSettings) -> bool:
    """Return whether an update is one of the evenly spaced ones whose weights may be averaged.

    The spacing grows with the number, so it suits wherever the training turns out to end.
    """
    spacing = 1 << max(0, (update // settings.snapshots_per_doubling).bit_length() - 1)
    return update % spacing == 0


def first_averaged(last: int) -> int:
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
        if not is_snapshot_update(self.step, settings):
            return False
        soonest = self.step + (self._patience_left(settings) - 1) * settings.valid_steps
        return self.step >= first_averaged(int(min(settings.train_steps, soonest)))
