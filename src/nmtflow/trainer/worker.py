"""Sets one training process up, and runs it."""

from argparse import Namespace
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from onmt.train_single import prepare_transforms_vocabs
from onmt.transforms import get_transforms_cls
from onmt.utils.parse import ArgumentParser

from nmtflow import console
from nmtflow.runtime.launch_context import LaunchContext
from nmtflow.trainer import devices, options
from nmtflow.trainer.checkpoints import Store
from nmtflow.trainer.clock import Clock
from nmtflow.trainer.corpus import Corpus
from nmtflow.trainer.failures import explained
from nmtflow.trainer.history import History
from nmtflow.trainer.learner import Learner
from nmtflow.trainer.loader import Loader
from nmtflow.trainer.loop import Loop, history_in
from nmtflow.trainer.order import Order, Place
from nmtflow.trainer.progress import Progress
from nmtflow.trainer.shares import Shares
from nmtflow.trainer.team import Team


@dataclass(frozen=True)
class Start:
    """What the first node found in the training's folder."""

    train: Corpus
    dev: Corpus
    step: int


@dataclass(frozen=True)
class End:
    step: int
    stopped_early: bool
    candidates: dict[str, list[int]] | None
    """None if time ran out."""
    devices: str
    gpu_peak_mb: int | None


@dataclass(frozen=True)
class Worker:
    folder: Path
    chosen: dict[str, Any]
    shares: Shares
    threads: int
    seat: LaunchContext
    meeting: str
    start: Start | None
    """None on the other nodes, and on the first too if there is nothing to do."""

    def __call__(self, number: int) -> End | None:
        with explained():
            rank = self.seat.node * self.shares.per_node + number
            team = Team(rank, self.shares.processes, devices.claim(self.shares, number))
            team.meet(self.meeting)
            start = team.gather(self.start if team.leads else None)[0]
            end = self._train(team, start) if start else None
            team.part()
            return end

    def _history(self, learner: Learner, store: Store, step: int, parsed: Namespace) -> History:
        if step == 0:
            return History()
        checkpoint = torch.load(store.checkpoints.path(step), map_location="cpu")
        learner.restore(checkpoint)
        return history_in(checkpoint, parsed.train_steps)

    def _train(self, team: Team, start: Start) -> End:
        threads = max(1, self.threads // self.shares.per_node)
        precision, described = devices.settle(team, threads, self.chosen.get("model_dtype"))
        if team.leads:
            console.log(f"Training on {described}, with torch {torch.__version__}")
        # The learner sees to the precision. OpenNMT knows only fp16, and only on a GPU.
        parsed = options.parse(self.chosen | {"model_dtype": "fp32"})
        ArgumentParser.validate_prepare_opts(parsed)
        vocabs = prepare_transforms_vocabs(parsed, get_transforms_cls(parsed._all_transform))
        learner, store = Learner(parsed, vocabs, team, precision), Store(self.folder)
        history = self._history(learner, store, start.step, parsed)

        order = Order(start.train, parsed, parsed.batch_size)
        # A larger batch than training's would run out of memory at the first validation.
        dev_order = Order(start.dev, parsed, min(parsed.batch_size, parsed.valid_batch_size))
        dev_order.batches_per_epoch()  # Raises if there is none.
        dev = Loader(dev_order, vocabs, team.rank, team.size).validation()
        per_epoch = max(1, round(order.batches_per_epoch() / parsed.accum_count[-1]))
        workers = self.shares.loader_workers(self.threads)
        workers = parsed.num_workers if "num_workers" in self.chosen else workers
        loader = Loader(order, vocabs, team.rank, team.size)
        steps = loader.training(history.step, Place(*history.place), workers)

        with ExitStack() as stack:
            progress, advance = None, lambda _: None
            if team.leads:
                per_step = options.per_step(parsed)
                console.log(
                    f"{learner.weight_count:,} weights, {start.train.source.lines:,} pairs. "
                    f"{per_step:,} {parsed.batch_type} a step ({per_step // team.size:,} for each "
                    f"process), about {per_epoch:,} steps an epoch. {workers} loader workers."
                )
                progress = Progress(self.folder, parsed, history, per_epoch, self.shares.on_gpu)
                stack.enter_context(closing(progress)).write()
                advance = stack.enter_context(
                    console.progress("train", parsed.train_steps, "steps")
                )
                advance(history.step)
            clock = Clock(self.seat.deadline, 4 * learner.weight_count)
            loop = Loop(parsed, team, learner, history, store, clock, dev, progress)
            over = loop.run(steps, advance)
        peak_mb = torch.cuda.max_memory_allocated() // 2**20 if self.shares.on_gpu else None
        candidates = store.candidates(history) if over else None
        return End(history.step, history.stopped_early(parsed), candidates, described, peak_mb)
