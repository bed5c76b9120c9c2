"""Shows a training as it runs: in its log, in progress.json and for TensorBoard."""

import time
from argparse import Namespace
from collections import deque
from pathlib import Path
from typing import Any

from torch.utils.tensorboard import SummaryWriter

from nmtflow import console
from nmtflow.runtime.files import write_json
from nmtflow.trainer.history import History, Point

FORMAT = 1
FILE = "progress.json"
_WRITE_EVERY_SECONDS = 10
_ENOUGH_COMPUTING = 0.9
_STEPS_TO_JUDGE = 50
_STEPS_REMEMBERED = 1000


def _rounded(point: Point) -> Point:
    return {name: v if isinstance(v, int) else float(f"{v:.6g}") for name, v in point.items()}


class Progress:
    def __init__(
        self, folder: Path, options: Namespace, history: History, per_epoch: int, on_gpu: bool
    ) -> None:
        self._path, self._options, self._history = folder / FILE, options, history
        self._per_epoch, self._on_gpu = per_epoch, on_gpu
        self._recent: deque[tuple[float, float, float]] = deque(maxlen=_STEPS_REMEMBERED)
        self._first: tuple[float, int] | None = None
        self._written = 0.0
        self._advised = False
        self._board = None
        if options.tensorboard:
            # purge_step hides what a killed job wrote after its last checkpoint.
            board = str((folder / "tensorboard").absolute())
            self._board = SummaryWriter(board, purge_step=history.step + 1, flush_secs=30)

    def stepped(self, tokens: float, seconds: float, waited: float) -> None:
        if self._first:
            self._recent.append((tokens, seconds, waited))
        else:  # A job's first step waits for the loader to start.
            self._first = (time.monotonic(), self._history.step)
        self.keep_fresh()

    def _speed(self) -> dict[str, Any]:
        if not (self._recent and self._first):
            return dict.fromkeys(["tokens_per_second", "computing_share", "seconds_left", "advice"])
        tokens, seconds, waited = map(sum, zip(*self._recent, strict=True))
        share, advice, step = 1 - waited / seconds, None, self._history.step
        if share < _ENOUGH_COMPUTING and len(self._recent) >= _STEPS_TO_JUDGE:
            advice = f"Training waits for its data {1 - share:.0%} of the time. " + (
                "Give it more CPUs (--set-threads train=N), which become loader workers"
                if self._on_gpu
                else "Set `num_workers: 1` in `train.options`"
            )
            advice += ", or put `output` on a faster disk."
        per_step = (time.monotonic() - self._first[0]) / (step - self._first[1])
        return {
            "tokens_per_second": round(tokens / seconds),
            "computing_share": round(share, 3),
            "seconds_left": round(per_step * (self._options.train_steps - step)),
            "advice": advice,
        }

    def show(self, curve: str, point: Point) -> None:
        step, speed = point["step"], self._speed()
        line = f"Step {step:,} of {self._options.train_steps:,}, epoch {self._history.epochs:.2f}: "
        line += f"{curve} loss {point['loss']:.3f}, accuracy {point['accuracy']:.1f}%"
        if curve == "dev":
            line += f", perplexity {point['perplexity']:.2f}"
        elif speed["computing_share"] is not None:
            line += f", {point['tokens_per_second']:,.0f} tokens/s"
            line += f", {speed['computing_share']:.0%} computing"
        console.log(line)
        if speed["advice"] and not self._advised:
            self._advised = True
            console.warn(speed["advice"])
        if self._board:
            for name in point.keys() - {"step"}:
                self._board.add_scalar(f"{name}/{curve}", point[name], step)
        self.write()

    def keep_fresh(self) -> None:
        if time.monotonic() - self._written >= _WRITE_EVERY_SECONDS:
            self.write()

    def write(self, closing: Point | None = None) -> None:
        """`closing` is the train curve's point for the steps since its last."""
        history, options = self._history, self._options
        state = {
            "format": FORMAT,
            "step": history.step,
            "steps": options.train_steps,
            "epoch": round(history.epochs, 3),
            "steps_per_epoch": self._per_epoch,
            **self._speed(),
            **({"seconds_left": 0} if history.is_over(options) else {}),
            "stopped_early": history.stopped_early(options),
            "train": [_rounded(point) for point in [*history.train, closing] if point],
            "dev": [_rounded(point) for point in history.validations],
        }
        write_json(self._path, state)
        self._written = time.monotonic()

    def close(self) -> None:
        if self._board:
            self._board.close()
