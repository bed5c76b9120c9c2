"""What a training has done, and what follows from it. Nothing here depends on the clock."""

import math
from argparse import Namespace
from dataclasses import dataclass, field
from typing import Any

# `export` averages snapshots from this last share of the steps, 7 to 14 of them.
_AVERAGED_SHARE = 0.2
_SPACINGS_PER_DOUBLING = 32

Point = dict[str, Any]


def on_grid(step: int) -> bool:
    """The spacing grows with the step, so it suits wherever the training turns out to end."""
    spacing = 1 << max(0, (step // _SPACINGS_PER_DOUBLING).bit_length() - 1)
    return step % spacing == 0


def averaging_starts(last: int) -> int:
    return math.floor(last * (1 - _AVERAGED_SHARE)) + 1


@dataclass
class Sums:
    loss: float = 0
    tokens: float = 0
    correct: float = 0
    seconds: float = 0
    steps: int = 0

    def add(self, loss: float, tokens: float, correct: float, seconds: float = 0) -> None:
        self.steps += 1
        if math.isfinite(loss):  # fp16 may overflow in a step, which the scaler then skips.
            self.loss += loss
            self.tokens += tokens
            self.correct += correct
            self.seconds += seconds

    def point(self, step: int) -> Point:
        tokens = self.tokens or 1
        return {"step": step, "loss": self.loss / tokens, "accuracy": 100 * self.correct / tokens}


@dataclass
class History:
    step: int = 0
    place: tuple[int, ...] = (0, 0, 0)
    epochs: float = 0
    train: list[Point] = field(default_factory=list)
    dev: list[Point] = field(default_factory=list)
    closing: Point | None = None
    """The validation of a last step that was not due one. A raised `steps` forgets it."""
    unreported: Sums = field(default_factory=Sums)
    validating: Sums = field(default_factory=Sums)
    """The part of a validation that was done when time ran out."""

    @property
    def validations(self) -> list[Point]:
        return self.dev + ([self.closing] if self.closing else [])

    def validation_is_due(self, options: Namespace) -> bool:
        due = self.step % options.valid_steps == 0 or self.step == options.train_steps
        return due and self.step not in [0, *(point["step"] for point in self.validations[-1:])]

    def validated(self, options: Namespace) -> Point:
        point = self.validating.point(self.step)
        point["perplexity"] = math.exp(min(point["loss"], 100))
        self.validating = Sums()
        if self.step % options.valid_steps == 0:
            self.dev.append(point)
        else:
            self.closing = point
        return point

    def records(self) -> list[int]:
        """The steps whose dev loss was the lowest until then."""
        lowest, steps = math.inf, []
        for point in self.validations:
            if point["loss"] < lowest:
                lowest = point["loss"]
                steps.append(point["step"])
        return steps

    def _patience_left(self, options: Namespace) -> float:
        """In validations. A new best in any one of the criteria restores it."""
        if options.early_stopping <= 0:
            return math.inf
        criteria = options.early_stopping_criteria or ["ppl", "accuracy"]
        curves = [
            [point["accuracy"] if name == "accuracy" else -point["loss"] for point in self.dev]
            for name in criteria
        ]
        stale = min(len(curve) - 1 - curve.index(max(curve)) if curve else 0 for curve in curves)
        return int(options.early_stopping) - stale

    def stopped_early(self, options: Namespace) -> bool:
        return self.step < options.train_steps and self._patience_left(options) <= 0

    def is_over(self, options: Namespace) -> bool:
        return self.step >= options.train_steps or self.stopped_early(options)

    def may_be_averaged(self, options: Namespace) -> bool:
        if not on_grid(self.step):
            return False
        soonest = self.step + (self._patience_left(options) - 1) * options.valid_steps
        return self.step >= averaging_starts(min(options.train_steps, soonest))
