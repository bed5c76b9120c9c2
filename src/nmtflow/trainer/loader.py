"""Turns one process's share of each step into arrays, through OpenNMT's transforms."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import torch
from onmt.constants import CorpusTask
from onmt.inputters.text_utils import numericalize, process, tensorify
from onmt.transforms import TransformPipe, get_transforms_cls, make_transforms
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from nmtflow.trainer.order import Batch, Order, Place
from nmtflow.trainer.shares import share

# Not tensors, which a worker would pass through /dev/shm and one file descriptor each.
Arrays = dict[str, Any]


@dataclass(frozen=True)
class Step:
    pieces: list[Arrays]
    divisor: int
    """The tokens or sentences of the whole step, over all processes."""
    after: Place
    epochs_after: float


def seed_for(*numbers: int) -> int:
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


def _as_it_is(step: Step) -> Step:
    return step


class Loader(IterableDataset):  # type: ignore[misc]
    def __init__(self, order: Order, vocabs: dict[str, Any], rank: int, processes: int) -> None:
        self.order, self.vocabs, self.rank, self.processes = order, vocabs, rank, processes
        self.options = options = order.options
        made = make_transforms(options, get_transforms_cls(options.transforms), vocabs)
        self.transforms = TransformPipe.build_from([made[name] for name in options.transforms])
        self.start = (0, Place())

    def _arrays(self, pairs: list[tuple[bytes, bytes]], task: str) -> Arrays | None:
        name, examples = self.order.corpus.name, []
        for number, pair in enumerate(pairs):
            source, target = (line.decode().split(" ") for line in pair)
            example = {"src": source, "tgt": target, "cid": name, "cid_line_number": number}
            example |= {"src_original": source.copy(), "tgt_original": target.copy()}
            examples.append((example, self.transforms, name))
        if not (kept := process(task, examples)):
            return None
        numbered = [(numericalize(self.vocabs, example), 0) for example in kept]
        tensors = tensorify(self.vocabs, numbered, "cpu")
        return {key: tensors[key].numpy() for key in ("src", "srclen", "tgt")}

    def _step(self, number: int, batches: list[Batch], task: str) -> Step:
        # Transforms such as switchout draw from all three.
        seed = seed_for(self.options.seed, number, self.rank, 1)
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        pairs = [[(each.sources[n], each.targets[n]) for n in each.rows] for each in batches]
        pieces = [self._arrays(mine, task) for mine in share(pairs, self.rank, self.processes)]
        by_tokens = self.options.normalization == "tokens"
        divisor = sum(each.target_tokens if by_tokens else len(each.rows) for each in batches)
        last = batches[-1]
        return Step([piece for piece in pieces if piece], divisor, last.after, last.epochs_after)

    def __iter__(self) -> Iterator[Step]:
        # torch asks its workers in turn, so each takes every n-th step.
        worker = get_worker_info()
        first, stride = (worker.id, worker.num_workers) if worker else (0, 1)
        for number, batches in islice(self.order.steps(*self.start), first, None, stride):
            yield self._step(number, batches, CorpusTask.TRAIN)

    def training(self, done: int, place: Place, workers: int) -> Iterator[Step]:
        """The same steps for any number of workers."""
        self.start = (done, place)
        if workers == 0:
            return iter(self)
        loader = DataLoader(
            self,
            batch_size=None,
            collate_fn=_as_it_is,
            num_workers=workers,
            prefetch_factor=max(2, self.options.prefetch_factor // max(self.options.accum_count)),
            multiprocessing_context="spawn",
        )
        steps: Iterator[Step] = iter(loader)
        return steps

    def validation(self) -> list[Step]:
        """In steps like training's, so that no process gets a larger piece than it does there."""
        batches, size = list(self.order.epoch(Place())), min(self.options.accum_count)
        starts = range(0, len(batches), size)
        return [self._step(0, batches[n : n + size], CorpusTask.VALID) for n in starts]
