"""One process's way through a training, to its end or to the deadline.

Every process keeps the same history and takes the same turns; the first alone writes.
"""

import math
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

from nmtflow import console
from nmtflow.errors import UserError
from nmtflow.trainer import checkpoints
from nmtflow.trainer.checkpoints import Store
from nmtflow.trainer.clock import Clock
from nmtflow.trainer.failures import NOT_FINITE
from nmtflow.trainer.history import History, Point, Sums
from nmtflow.trainer.learner import Learner
from nmtflow.trainer.loader import Step
from nmtflow.trainer.progress import Progress
from nmtflow.trainer.team import Team

FORMAT = 1


def history_in(checkpoint: dict[str, Any], steps: int) -> History:
    saved = checkpoint["history"]
    history = History(**saved | {key: Sums(**saved[key]) for key in ("unreported", "validating")})
    if history.step < steps:
        history.closing = None
    return history


@dataclass
class Loop:
    options: Namespace
    team: Team
    learner: Learner
    history: History
    store: Store
    clock: Clock
    dev: list[Step]
    progress: Progress | None
    """The first process's."""
    _must_stop: bool = False
    _must_save: bool = False

    def _agree(self, figures: list[float]) -> list[list[float]]:
        """Share figures, and with them what the clocks say."""
        mine = [self.clock.must_stop(), self.team.leads and self.clock.must_save()]
        stop, save, *shared = self.team.exchange([*mine, *figures])
        self._must_stop, self._must_save = any(stop), any(save)
        return shared

    def _snapshot(self) -> None:
        if self.team.leads:
            checkpoints.save(self.learner.snapshot(), self.store.snapshots.path(self.history.step))

    def _checkpoint(self) -> None:
        if self.team.leads:
            content = self.learner.checkpoint() | {
                "format": FORMAT,
                "history": asdict(self.history),
            }
            with self.clock.saving():
                checkpoints.save(content, self.store.checkpoints.path(self.history.step))
            self.store.prune(self.history, self.options.keep_checkpoint)

    def _train_point(self) -> Point:
        sums = self.history.unreported
        return sums.point(self.history.step) | {
            "learning_rate": self.learner.optimizer.learning_rate(),
            "tokens_per_second": sums.tokens / (sums.seconds or 1),
        }

    def _train(self, steps: Iterator[Step]) -> None:
        history, start = self.history, time.perf_counter()
        step = next(steps)
        waited = time.perf_counter() - start
        own = self.learner.train(history.step + 1, step)
        seconds = time.perf_counter() - start
        self.clock.stepped(seconds - waited)
        *figures, waits = self._agree([*own, waited])
        loss, tokens, correct = map(sum, figures)
        history.step += 1
        history.place, history.epochs = tuple(step.after), step.epochs_after
        history.unreported.add(loss, tokens, correct, seconds)
        if self.progress:
            self.progress.stepped(tokens, seconds, min(max(waits), seconds))
        if history.step % self.options.report_every == 0:
            history.train.append(self._train_point())
            history.unreported = Sums()
            if self.progress:
                self.progress.show("train", history.train[-1])
        if history.may_be_averaged(self.options):
            self._snapshot()

    def _validate_some(self) -> None:
        """One step's worth, so that a long validation can stop for the deadline too."""
        history = self.history
        own = self.learner.validate(self.dev[min(history.validating.steps, len(self.dev) - 1)])
        loss, tokens, correct = map(sum, self._agree(own))
        if not math.isfinite(loss):
            raise UserError(f"validation failed at step {history.step}: {NOT_FINITE}")
        history.validating.add(loss, tokens, correct)
        if history.validating.steps >= len(self.dev):
            point = history.validated(self.options)
            if history.records()[-1] == history.step:
                self._snapshot()
            if self.progress:
                self.progress.show("dev", point)
        elif self.progress:
            self.progress.keep_fresh()

    def run(self, steps: Iterator[Step], advance: Callable[[int], None]) -> bool:
        """Whether the training is over."""
        history, options, worked = self.history, self.options, False
        self._agree([])
        while (due := history.validation_is_due(options)) or not history.is_over(options):
            if self._must_stop and not worked:
                raise UserError(
                    f"training reached the job's time limit at step {history.step:,}, before it "
                    "could take another.\nGive it longer jobs: a partition with a higher limit, "
                    "or --set-resources train:runtime=MINUTES."
                )
            if self._must_stop:
                break
            every = options.save_checkpoint_steps
            if worked and (self._must_save or (every and not due and history.step % every == 0)):
                self._checkpoint()
            if due:
                self._validate_some()
            else:
                history.validating = Sums()  # A raised `steps` may have left one unfinished.
                self._train(steps)
                advance(1)
            worked = True
        over = history.is_over(options) and not due
        if over:
            self._snapshot()
        self._checkpoint()
        if self.progress:
            self.progress.write(self._train_point() if history.unreported.steps else None)
            console.log(f"Saved step {history.step:,}")
        return over
