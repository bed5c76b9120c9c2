"""Turns one process's shard of each update into arrays, with the backend's collator."""

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from nmtflow.train.backend import Arrays, Model
from nmtflow.train.process_group import ProcessGroup
from nmtflow.train.sampler import Batch, BatchSampler, DataPosition
from nmtflow.train.topology import shard


@dataclass(frozen=True)
class UpdateBatch:
    """One process's data for one update, in passes whose gradients are added up.

    torch's `DataLoader` passes a dataclass on as it is. It would make a tuple's arrays tensors.
    """

    passes: list[Arrays]
    joined: int
    """The most batches that were joined into one pass."""
    divisor: int
    """The tokens or sentences of the whole update, over all processes."""
    position_after: DataPosition
    epochs_after: float


def seed_for(*numbers: int) -> int:
    """Return a seed that depends on all of these numbers."""
    return int(np.random.SeedSequence(numbers).generate_state(1)[0])


class UpdateLoader(IterableDataset):  # type: ignore[misc]
    """Collates the batches that a sampler chooses, for one process of a group."""

    def __init__(
        self, sampler: BatchSampler, model: Model, training: bool, group: ProcessGroup
    ) -> None:
        self.sampler, self.group = sampler, group
        self.collate, self.limit = model.collator(training), model.pass_limit
        self.settings, self.start = sampler.settings, (0, DataPosition())

    def _load(self, number: int, batches: list[Batch]) -> UpdateBatch:
        rank, world_size = self.group.rank, self.group.world_size
        # A collator's transforms, such as switchout, draw from all three generators.
        seed = seed_for(self.settings.seed, number, rank, 1)
        random.seed(seed)
        np.random.seed(seed)
        torch.default_generator.manual_seed(seed)
        pairs = [[(each.sources[n], each.targets[n]) for n in each.rows] for each in batches]
        groups = self.limit.grouped(shard(pairs, rank, world_size))
        own = list(filter(None, (self.collate(list(chain(*each))) for each in groups)))
        by_tokens = self.settings.normalization == "tokens"
        divisor = sum(each.target_tokens if by_tokens else len(each.rows) for each in batches)
        joined, last = max(map(len, groups), default=1), batches[-1]
        return UpdateBatch(own, joined, divisor, last.position_after, last.epochs_after)

    def __iter__(self) -> Iterator[UpdateBatch]:
        # torch asks its workers in turn, so each takes every n-th update.
        worker = get_worker_info()
        first, stride = (worker.id, worker.num_workers) if worker else (0, 1)
        for number, batches in islice(self.sampler.updates(*self.start), first, None, stride):
            yield self._load(number, batches)

    def training(self, done: int, position: DataPosition, workers: int) -> Iterator[UpdateBatch]:
        """Return the data of the updates after `done`, which is alike for any number of workers."""
        self.start = (done, position)
        if workers == 0:
            return iter(self)
        loader: Iterable[UpdateBatch] = DataLoader(
            self,
            batch_size=None,
            num_workers=workers,
            prefetch_factor=max(2, self.settings.prefetch_factor // max(self.settings.accum_count)),
            multiprocessing_context="spawn",
        )
        return iter(loader)

    def validation(self) -> list[UpdateBatch]:
        """Return one epoch, grouped like updates so that no pass is larger than theirs."""
        batches, size = list(self.sampler.epoch(DataPosition())), min(self.settings.accum_count)
        return [self._load(0, batches[n : n + size]) for n in range(0, len(batches), size)]
