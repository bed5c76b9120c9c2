"""Reports on a training as it runs: in its log, in progress.json and for TensorBoard."""

import html
import re
import subprocess
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from statistics import fmean
from typing import Any

import torch
from sacrebleu import CHRF
from torch.utils.tensorboard import SummaryWriter

from nmtflow.runtime import console
from nmtflow.runtime.files import read_json, write_json
from nmtflow.runtime.paths import TrainingFolder
from nmtflow.train.backend import Sentences
from nmtflow.train.checkpoints import Point, TrainerState
from nmtflow.train.corpus import ParallelCorpus
from nmtflow.train.settings import TrainingSettings

_EVERY_MILLISECONDS = 500
_REMEMBERED = 240

_LINES, _LINES_SHOWN, _MOST_SUBWORDS = 100, 3, 60
_MOST_SHARE = 0.05
_FIRST_COST_IN_UPDATES = 5


FORMAT = 1
_WRITE_EVERY_SECONDS = 10
_ENOUGH_COMPUTING = 0.9
_UPDATES_TO_JUDGE = 50
_UPDATES_REMEMBERED = 1000


def _collect(lines: Iterable[str], shares: deque[float]) -> None:
    for line in lines:
        if line.strip().isdecimal():  # A MIG slice has no such figure.
            shares.append(int(line) / 100)


@contextmanager
def _sampled(uuid: str) -> Iterator[deque[float]]:
    """Yield the recent busy shares of a GPU, which stay empty if the driver does not give them."""
    shares: deque[float] = deque(maxlen=_REMEMBERED)
    command = ["nvidia-smi", f"--id=GPU-{uuid}", f"--loop-ms={_EVERY_MILLISECONDS}"]
    command += ["--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]
    try:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    except OSError:
        yield shares
        return
    threading.Thread(target=_collect, args=(process.stdout, shares), daemon=True).start()
    try:
        yield shares
    finally:
        process.kill()
        process.wait()


class DevSample:
    """A fixed sample of dev, translated greedily and scored as the tokenizer left the text."""

    def __init__(
        self,
        dev: ParallelCorpus,
        translate: Callable[[Sentences], Sentences],
        join: Callable[[list[str]], str],
    ) -> None:
        self._translate, self._join = translate, join
        pairs = [p for p in dev.spread(50 * _LINES) if min(map(len, p)) > 0]
        pairs = [p for p in pairs if max(map(len, p)) <= _MOST_SUBWORDS] or pairs
        pairs = pairs[:: max(1, len(pairs) // _LINES)][:_LINES]
        self._sources = [source[:_MOST_SUBWORDS] for source, _ in pairs]
        self._references = [self._text(target) for _, target in pairs]
        self._spent, self._last = 0.0, 0.0

    def _text(self, subwords: list[str]) -> str:
        return html.unescape(self._join(subwords))

    def is_affordable(self, trained_seconds: float, updates: int) -> bool:
        """Whether translating it now would keep it within its share of this job's time."""
        cost = self._last or _FIRST_COST_IN_UPDATES * trained_seconds / max(1, updates)
        return bool(updates) and self._spent + cost <= _MOST_SHARE * trained_seconds

    def translated(self) -> tuple[float, list[dict[str, Any]]]:
        """Return the chrF of its translation, and a few of the lines."""
        start = time.perf_counter()
        hypotheses = list(map(self._text, self._translate(self._sources)))
        chrf = CHRF().corpus_score(hypotheses, [self._references]).score
        rows = list(zip(self._sources, hypotheses, self._references, strict=True))
        shown = rows[:: max(1, len(rows) // _LINES_SHOWN)][:_LINES_SHOWN]
        self._last = time.perf_counter() - start
        self._spent += self._last
        lines = [{"source": self._text(s), "translation": h, "reference": r} for s, h, r in shown]
        return round(float(chrf), 1), lines


def _rounded(point: Point) -> Point:
    return {name: v if isinstance(v, int) else float(f"{v:.6g}") for name, v in point.items()}


def _processor() -> str | None:
    named = re.search(r"^model name\s*: (.+)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return named[1] if named else None


class ProgressReporter(ExitStack):
    """Measures the speed of the recent updates, and writes it out with the learning curves.

    Use it in a `with` block, which closes the progress bar and TensorBoard's file.
    """

    def __init__(
        self,
        folder: TrainingFolder,
        settings: TrainingSettings,
        state: TrainerState,
        per_epoch: int,
        device: Any,
        sample: DevSample,
    ) -> None:
        super().__init__()
        self._path, self._settings, self._state = folder.progress, settings, state
        self._per_epoch, self._on_gpu = per_epoch, device.type == "cuda"
        self._busy: deque[float] = deque()
        if self._on_gpu:
            uuid = str(torch.cuda.get_device_properties(device).uuid)
            self._busy = self.enter_context(_sampled(uuid))
        self._recent: deque[tuple[float, float, float]] = deque(maxlen=_UPDATES_REMEMBERED)
        self._first: tuple[float, int] | None = None
        self._sample, self._updates, self._seconds = sample, 0, 0.0
        self._translated: dict[str, Any] = {"chrf": [], "lines": []}
        # A resumed training's time is unknown unless the job before has recorded it.
        self._began: float | None = None if state.step else time.monotonic()
        with suppress(OSError, ValueError, LookupError, TypeError):
            self._began = self._began or time.monotonic() - read_json(self._path)["seconds"]
        self._processor = None if self._on_gpu else _processor()
        with suppress(OSError, ValueError, LookupError, TypeError):  # From the job before.
            before = read_json(self._path)["sample"]
            if curve := [point for point in before["chrf"] if point["step"] <= state.step]:
                self._translated = {
                    "chrf": curve,
                    "lines": before["lines"] * (curve == before["chrf"]),
                }
        self._written = 0.0
        self._advised = False
        self._board = None
        if settings.tensorboard:
            # purge_step hides what a killed job wrote after its last checkpoint.
            board = str(folder.tensorboard.absolute())
            self._board = SummaryWriter(board, purge_step=state.step + 1, flush_secs=30)
            self.callback(self._board.close)
        self._advance = self.enter_context(console.progress("train", settings.train_steps, "steps"))
        self._advance(state.step)
        self.write()

    def record_update(self, tokens: float, seconds: float, waited: float) -> None:
        """Note an update that took `seconds`, of which it `waited` some for its data."""
        self._updates, self._seconds = self._updates + 1, self._seconds + seconds
        if self._first:
            self._recent.append((tokens, seconds, waited))
        else:  # A job's first update waits for the loader to start.
            self._first = (time.monotonic(), self._state.step)
            self._busy.clear()
        self._advance(1)
        self.write_if_due()

    def _speed(self) -> dict[str, Any]:
        if not (self._recent and self._first):
            return dict.fromkeys(["tokens_per_second", "computing_share", "seconds_left", "advice"])
        tokens, seconds, waited = map(sum, zip(*self._recent, strict=True))
        fed, advice, step = 1 - waited / seconds, None, self._state.step
        # A GPU also idles while its kernels are launched, and computes while the data is awaited.
        busy = self._busy.copy() if self._on_gpu else [fed]
        share = round(fmean(busy), 3) if busy else None
        if max(fed, share or 0) < _ENOUGH_COMPUTING and len(self._recent) >= _UPDATES_TO_JUDGE:
            advice = f"Training waits for its data {1 - fed:.0%} of the time. " + (
                "Give it more CPUs (--set-threads train=N), which become loader workers"
                if self._on_gpu
                else "Set `num_workers: 1` in `train.options`"
            )
            advice += ", or put `output` on a faster disk."
        per_update = (time.monotonic() - self._first[0]) / (step - self._first[1])
        return {
            "tokens_per_second": round(tokens / seconds),
            "computing_share": share,
            "seconds_left": round(per_update * (self._settings.train_steps - step)),
            "advice": advice,
        }

    def report(self, curve: str, point: Point) -> None:
        """Report a new point of the "train" or the "dev" curve."""
        step, speed = point["step"], self._speed()
        line = f"Step {step:,} of {self._settings.train_steps:,}, epoch {self._state.epochs:.2f}: "
        line += f"{curve} loss {point['loss']:.3f}, accuracy {point['accuracy']:.1f}%"
        if curve == "dev":
            line += f", perplexity {point['perplexity']:.2f}"
        elif speed["tokens_per_second"] is not None:
            line += f", {point['tokens_per_second']:,.0f} tokens/s"
            if speed["computing_share"] is not None:
                line += f", {speed['computing_share']:.0%} computing"
        console.log(line)
        if curve == "dev" and self._sample.is_affordable(self._seconds, self._updates):
            self._report_sample(step)
        if speed["advice"] and not self._advised:
            self._advised = True
            console.warn(speed["advice"])
        if self._board:
            for name in point.keys() - {"step"}:
                self._board.add_scalar(f"{name}/{curve}", point[name], step)
        self.write()

    def _report_sample(self, step: int) -> None:
        chrf, self._translated["lines"] = self._sample.translated()
        self._translated["chrf"].append({"step": step, "chrf": chrf})
        console.log(f"A sample of dev has chrF {chrf}:")
        for each in self._translated["lines"]:
            console.log(f"  {each['source']}\n  > {each['translation']}")
        if self._board:
            self._board.add_scalar("chrf/dev_sample", chrf, step)

    def write_if_due(self) -> None:
        if time.monotonic() - self._written >= _WRITE_EVERY_SECONDS:
            self.write()

    def write(self, closing: Point | None = None) -> None:
        """Write progress.json. `closing` is a point for the updates since the last report."""
        state, settings = self._state, self._settings
        content = {
            "format": FORMAT,
            "step": state.step,
            "steps": settings.train_steps,
            "epoch": round(state.epochs, 3),
            "steps_per_epoch": self._per_epoch,
            **self._speed(),
            **({"seconds_left": 0} if state.is_finished(settings) else {}),
            "seconds": self._began and round(time.monotonic() - self._began, 1),
            "processor": self._processor,
            "threads": None if self._on_gpu else torch.get_num_threads(),
            "stopped_early": state.stopped_early(settings),
            "train": [_rounded(point) for point in [*state.train, closing] if point],
            "dev": [_rounded(point) for point in state.validations],
            "sample": self._translated,
        }
        write_json(self._path, content)
        self._written = time.monotonic()
