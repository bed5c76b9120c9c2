"""The training loop of one process, which runs until the training ends or the deadline nears.

Every process keeps the same state and takes the same branches. Only the main process writes files.
"""

import math
import time
from collections import deque
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.paths import TrainingFolder
from nmtflow.train import checkpoints
from nmtflow.train.batches import UpdateBatch
from nmtflow.train.checkpoints import Point, RunningTotals, TrainerState
from nmtflow.train.distributed import ProcessGroup, Watchdog
from nmtflow.train.failures import NOT_FINITE
from nmtflow.train.progress import ProgressReporter
from nmtflow.train.settings import TrainingSettings
from nmtflow.train.updater import Updater

SAVE_EVERY_SECONDS = 600.0
_MOST_OF_TIME_SAVING = 0.05
_SLOW_DISK_BYTES_PER_SECOND = 50e6
# At worst, two snapshots and a checkpoint are under way, and another checkpoint follows them.
_WEIGHTS_WRITTEN_AT_WORST = 8
# The processes need time to end and to queue the next job: this, plus 1% of the job, up to 60 s.
_EXIT_SECONDS = 15


class JobTimer:
    """Times updates and saves, in order to know how long before the deadline to stop."""

    def __init__(self, deadline: float | None, weight_bytes: int) -> None:
        self._deadline = math.inf if deadline is None else deadline
        self._saved = time.time()
        left = max(0, self._deadline - self._saved)
        self._exit = min(60, _EXIT_SECONDS + left / 100)
        # A guess at the time that saving takes must not use up a short job by itself.
        guess = _WEIGHTS_WRITTEN_AT_WORST * weight_bytes / _SLOW_DISK_BYTES_PER_SECOND
        self._guess = min(guess, left / 3)
        self._slowest_save = 0.0
        self._updates = deque([0.0], maxlen=20)

    def record_update(self, seconds: float) -> None:
        self._updates.append(seconds)

    def record_save(self, seconds: float) -> None:
        self._saved, self._slowest_save = time.time(), max(self._slowest_save, seconds)

    def must_save(self) -> bool:
        interval = max(SAVE_EVERY_SECONDS, self._slowest_save / _MOST_OF_TIME_SAVING)
        return time.time() - self._saved >= interval

    def must_stop(self) -> bool:
        margin = 2 * max(self._updates) + max(self._guess, 3 * self._slowest_save) + self._exit
        return time.time() + margin >= self._deadline


@dataclass
class TrainingLoop:
    """Alternates updates, validations and checkpoints, in lockstep with the other processes."""

    settings: TrainingSettings
    group: ProcessGroup
    updater: Updater
    state: TrainerState
    folder: TrainingFolder
    timer: JobTimer
    watchdog: Watchdog
    dev: list[UpdateBatch]
    progress: ProgressReporter | None
    """Only the main process has one."""
    _must_stop: bool = False
    _must_save: bool = False
    _next_batch: UpdateBatch | None = None

    def _synchronize(self, figures: list[float], computed: Any = None) -> list[list[float]]:
        """Return every process's value of each figure, and agree on whether to stop or save."""
        own = [self.timer.must_stop(), self.group.is_main and self.timer.must_save()]
        stop, save, *gathered = self.group.all_gather_floats([*own, *figures], computed)
        self._must_stop, self._must_save = any(stop), any(save)
        return gathered

    def _save_snapshot(self) -> None:
        if self.group.is_main:
            path = checkpoints.path_in(self.folder.snapshots, self.state.step)
            checkpoints.save(self.updater.snapshot(self.state.step), path)

    def _save_checkpoint(self) -> None:
        if self.group.is_main:
            start, path = time.time(), checkpoints.path_in(self.folder.checkpoints, self.state.step)
            own = {"format": checkpoints.FORMAT, "history": asdict(self.state)}
            checkpoints.save(self.updater.checkpoint(self.state.step) | own, path)
            self.timer.record_save(time.time() - start)
            checkpoints.prune(self.folder, self.state, self.settings.keep_checkpoint)

    def _train_point(self) -> Point:
        totals = self.state.unreported
        return totals.point(self.state.step) | {
            "learning_rate": self.updater.model.optimizer.learning_rate(),
            "tokens_per_second": totals.tokens / (totals.seconds or 1),
            "seconds": totals.seconds,
        }

    def _update(self, batches: Iterator[UpdateBatch]) -> None:
        state, start = self.state, time.perf_counter()
        batch = self._next_batch or next(batches)
        with self.watchdog.during(f"step {state.step + 1:,}"):
            began = time.perf_counter()
            own = self.updater.update(state.step + 1, batch)
            self.timer.record_update((launched := time.perf_counter()) - began)
            self._next_batch = next(batches)  # A GPU computes meanwhile.
            waited = time.perf_counter() - launched + began - start
            waits, *figures, scales = self._synchronize([waited], own)
        seconds = time.perf_counter() - start
        loss, tokens, correct = map(sum, figures)
        self.updater.check(state.step + 1, loss, min(scales))
        state.step += 1
        state.place, state.epochs = tuple(batch.position_after), batch.epochs_after
        state.unreported.add(loss, tokens, correct, seconds)
        if self.progress:
            self.progress.record_update(tokens, seconds, min(max(waits), seconds))
        if state.step % self.settings.report_every == 0:
            state.train.append(self._train_point())
            state.unreported = RunningTotals()
            if self.progress:
                self.progress.report("train", state.train[-1])
        if state.may_be_averaged(self.settings):
            self._save_snapshot()

    def _validate_one_batch(self) -> None:
        """Validate one update's worth of dev, so that a long validation can stop in time too."""
        state = self.state
        with self.watchdog.during(f"the validation after step {state.step:,}"):
            batch = self.dev[min(state.validating.steps, len(self.dev) - 1)]
            figures = self._synchronize([], self.updater.validate(batch))
            loss, tokens, correct = (batch.weight * sum(each) for each in figures)
        if not math.isfinite(loss):
            raise UserError(f"validation failed at step {state.step}: {NOT_FINITE}")
        state.validating.add(loss, tokens, correct)
        if state.validating.steps >= len(self.dev):
            point = state.finish_validation(self.settings)
            if state.best_updates()[-1] == state.step:
                self._save_snapshot()
            if self.progress:
                self.progress.report("dev", point)
        elif self.progress:
            self.progress.write_if_due()

    def run(self, batches: Iterator[UpdateBatch]) -> bool:
        """Train, and return whether the training is finished."""
        state, settings, worked = self.state, self.settings, False
        self._synchronize([])
        while (due := state.validation_is_due(settings)) or not state.is_finished(settings):
            if self._must_stop and not worked:
                raise UserError(
                    f"training reached the job's time limit at step {state.step:,}, before it "
                    "could take another.\nGive it longer jobs: a partition with a higher limit, "
                    "or --set-resources train:runtime=MINUTES."
                )
            if self._must_stop:
                break
            every = settings.save_checkpoint_steps
            if worked and (self._must_save or (every and not due and state.step % every == 0)):
                self._save_checkpoint()
            if due:
                self._validate_one_batch()
            else:
                state.validating = RunningTotals()  # A raised `steps` may have left one unfinished.
                self._update(batches)
            worked = True
        finished = state.is_finished(settings) and not due
        if finished:
            self._save_snapshot()
        self._save_checkpoint()
        if self.progress:
            self.progress.write(self._train_point() if state.unreported.steps else None)
            console.log(f"Saved step {state.step:,}")
        return finished
