"""Chooses the pairs that each update trains on, and loads one process's shard of them.

The order follows from the seed alone: each epoch shuffles the corpus's blocks into buckets, and
each bucket is shuffled or sorted by length, and cut into batches. So a position is three numbers,
resuming from it reads one bucket, and an update holds the same pairs for any number of processes.
With several directions, each goes through its own epochs, and gives every bucket its share.
OpenNMT's own loader can only start at line 0, and deals lines out by the GPU's number on its node.
"""

import math
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, count, islice, pairwise, starmap
from typing import NamedTuple, Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from nmtflow.config import mixing
from nmtflow.runtime.errors import UserError
from nmtflow.train.augment import Augmenter
from nmtflow.train.backend import Arrays, Model
from nmtflow.train.corpus import BLOCK_LINES, ParallelCorpus
from nmtflow.train.distributed import ProcessGroup, watch_loader_workers
from nmtflow.train.mixture import Mixture, with_tags
from nmtflow.train.settings import TrainingSettings, schedule_index
from nmtflow.train.topology import shard

MARKS = 2  # A target gets <s> before it and </s> after it.
# Of several directions together, and of each: the lines of dev that a validation samples.
_MOST_DEV_LINES, _LEAST_DEV_LINES = 4000, 200


class DataPosition(NamedTuple):
    """Where the next batch is: its epoch, its bucket, and the batches of that bucket before it."""

    epoch: int = 0
    bucket: int = 0
    batch: int = 0


@dataclass(frozen=True)
class Batch:
    """Pairs, as row numbers in the lines of their bucket."""

    sources: list[bytes]
    targets: list[bytes]
    rows: NDArray[np.intp]
    target_tokens: int
    position_after: DataPosition
    epochs_after: float


def _lengths(lines: list[bytes]) -> NDArray[np.intp]:
    return np.array([line.count(b" ") + 1 if line else 0 for line in lines], np.intp)


@dataclass(frozen=True)
class Stream:
    """The pairs of one direction, in buckets without end."""

    corpus: ParallelCorpus
    mixture: Mixture | None = None
    augment: Augmenter | None = None
    tag: str = ""
    buckets: int = 1
    """How many one round has. Each has its own blocks of the corpus."""
    rounds: float = 1
    """How many an epoch has. With fewer than one, a round has a pair several times."""

    @property
    def pairs(self) -> float:
        return self.mixture.pairs if self.mixture else self.corpus.source.lines

    def alone(self, bucket_size: int) -> Self:
        """Return it with buckets of about this size, and with whole rounds."""
        rounds, blocks = self.mixture.rounds(bucket_size) if self.mixture else 1, self.corpus.blocks
        filled = self.pairs / rounds / BLOCK_LINES if self.mixture else blocks
        buckets = min(blocks, math.ceil(filled / max(1, bucket_size // BLOCK_LINES)))
        return replace(self, buckets=buckets, rounds=rounds)

    def giving(self, pairs: float) -> Self:
        """Return it with buckets that have just so many pairs, on average."""
        rounds = self.alone(math.ceil(pairs)).rounds
        buckets = max(1, min(self.corpus.blocks, int(self.pairs / rounds / pairs)))
        mixture = self.mixture or Mixture.of_all(self.corpus.source.lines)
        return replace(self, mixture=mixture, buckets=buckets, rounds=self.pairs / buckets / pairs)

    def lines(self, seed: int, bucket: int) -> tuple[list[bytes], list[bytes]]:
        """Return the sources and the targets of a bucket, which is counted from the very first."""
        (epoch, number), corpus = divmod(bucket, self.buckets), self.corpus
        shuffled = np.random.default_rng([seed, epoch]).permutation(corpus.blocks)
        blocks, tagged = np.sort(shuffled[number :: self.buckets]).tolist(), list[bool]()
        if self.mixture:
            sources, targets, tagged = self.mixture.draw(corpus, blocks, epoch, self.rounds)
        else:
            sources, targets = corpus.source.read(blocks), corpus.target.read(blocks)
        if self.augment:
            own = int(np.random.default_rng([seed, epoch, number + 1, 1]).integers(2**63))
            sources, targets = self.augment(sources, targets, own)
        sources = with_tags(sources, tagged) if any(tagged) else sources
        return with_tags(sources, [True] * len(sources), self.tag) if self.tag else sources, targets


class BatchSampler:
    """Cuts some directions into batches, in an order that can be resumed at any `DataPosition`.

    If one direction has a mixture, a position's `epoch` counts its rounds.
    """

    def __init__(
        self, streams: Sequence[Stream], settings: TrainingSettings, batch_size: int
    ) -> None:
        self.settings, self.batch_size = settings, batch_size
        sizes = [each.pairs for each in streams]
        self.shares = mixing.shares(sizes, settings.sampling_temperature)
        self._pairs_per_epoch = sum(sizes)
        self._streams = [streams[0].alone(settings.bucket_size)]
        self.buckets, self._rounds = self._streams[0].buckets, self._streams[0].rounds
        if streams[1:]:
            self.buckets, self._rounds = math.ceil(sum(sizes) / settings.bucket_size), 1
            both, size = zip(streams, self.shares, strict=True), sum(sizes) / self.buckets
            self._streams = [each.giving(share * size) for each, share in both if share]

    def _lines(self, epoch: int, number: int) -> tuple[list[bytes], list[bytes]]:
        """Return the sources and the targets of one bucket."""
        sources, targets = list[bytes](), list[bytes]()
        for place, stream in enumerate(self._streams):
            own = stream.lines(self.settings.seed + (place << 32), epoch * self.buckets + number)
            sources += own[0]
            targets += own[1]
        return sources, targets

    def _cut(self, costs: NDArray[np.intp]) -> Iterator[slice]:
        """Yield each batch's span of the ascending `costs`. An oversized pair is a batch alone."""
        start, multiple = 0, self.settings.batch_size_multiple
        while start < len(costs):
            rows = self.batch_size
            if self.settings.batch_type == "tokens":
                padded = costs[start : start + self.batch_size // costs[start]]
                rows = int((padded * np.arange(1, len(padded) + 1) <= self.batch_size).sum())
            rows = rows - rows % multiple or max(1, rows)
            yield slice(start, start + rows)
            start += rows

    def _cut_evenly(self, source: NDArray[np.intp], target: NDArray[np.intp]) -> Iterator[slice]:
        """Yield spans with about the same tokens on the longer side. None of them is padding."""
        ends = max(source, target, key=np.sum).cumsum()
        total = ends.max(initial=0)
        sizes = np.linspace(0, total, math.ceil(total / self.batch_size) + 1)
        return starmap(slice, pairwise(np.unique(ends.searchsorted(sizes, "right"))))

    def bucket(self, epoch: int, number: int) -> list[Batch]:
        """Read one bucket of an epoch, and return its batches in shuffled order."""
        settings, (sources, targets) = self.settings, self._lines(epoch, number)
        source, target = _lengths(sources), _lengths(targets)
        costs = np.maximum(source, target + MARKS)
        random = np.random.default_rng([settings.seed, epoch, number + 1])
        by_length = [target - source, costs] if settings.sort_by_length else []
        rows = np.lexsort([random.random(len(costs)), *by_length])
        # Subwords can outrun the position encoding, which then crashes.
        fit = (source <= settings.src_seq_length) & (target + MARKS <= settings.tgt_seq_length)
        rows = rows[(fit & (source > 0) & (target > 0))[rows]]
        if by_length or settings.batch_type != "tokens":
            cut = [rows[span] for span in self._cut(costs[rows])]
        else:
            cut = [rows[span] for span in self._cut_evenly(source[rows], target[rows] + 1)]
        batches = []
        for done, which in enumerate(random.permutation(len(cut)), 1):
            tokens, position = int(target[cut[which]].sum()), DataPosition(epoch, number, done)
            epochs = (epoch + (number + done / len(cut)) / self.buckets) / self._rounds
            batches.append(Batch(sources, targets, cut[which], tokens, position, epochs))
        return batches

    def epoch(self, position: DataPosition) -> Iterator[Batch]:
        """Yield the batches from `position` to the end of its epoch."""
        for number in range(position.bucket, self.buckets):
            skipped = position.batch if number == position.bucket else 0
            yield from self.bucket(position.epoch, number)[skipped:]

    def batches_per_epoch(self) -> int:
        """Return an estimate from one bucket. Raise a `UserError` if no pair can be used."""
        for number in range(self.buckets):
            if batches := self.bucket(0, number):
                return round(len(batches) * self._pairs_per_epoch / len(batches[0].sources))
        raise UserError(
            f"{self._streams[0].corpus.source.path} has no pair to use: "
            "each is empty or too long.\n"
            "Look at `src_seq_length` and `tgt_seq_length` in `train.options`, and at `filter`."
        )

    def updates(self, done: int, position: DataPosition) -> Iterator[tuple[int, list[Batch]]]:
        """Yield the number and the batches of each update after `done`, without end."""
        batches = (
            batch
            for epoch in count(position.epoch)
            for batch in self.epoch(position if epoch == position.epoch else DataPosition(epoch))
        )
        for update in count(done + 1):
            size = self.settings.accum_count[schedule_index(self.settings.accum_steps, update)]
            yield update, list(islice(batches, size))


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
    weight: float = 1
    """In a validation: what makes its direction count as much as any other."""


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
        batches = iter(loader)
        watch_loader_workers()
        return batches

    def validation(self) -> list[UpdateBatch]:
        """Return one epoch, grouped like updates so that no pass is larger than theirs."""
        batches, size = list(self.sampler.epoch(DataPosition())), min(self.settings.accum_count)
        return [self._load(0, batches[n : n + size]) for n in range(0, len(batches), size)]


def validation(
    streams: Sequence[Stream], settings: TrainingSettings, model: Model, group: ProcessGroup
) -> list[UpdateBatch]:
    """Return the dev of some directions. Each counts alike, however many tokens it has."""
    # A larger batch than training's would run out of memory at the first validation.
    size, found = min(settings.batch_size, settings.valid_batch_size), []
    for stream in streams:
        most = max(_LEAST_DEV_LINES, _MOST_DEV_LINES / len(streams))
        if streams[1:] and (lines := stream.corpus.source.lines) > most:
            stream = replace(stream, mixture=Mixture(None, [0, most / lines], [False] * 2, most))
        sampler = BatchSampler([stream], replace(settings, sort_by_length=True), size)
        sampler.batches_per_epoch()  # This raises an error if dev has no usable pair.
        tokens = sum(e.target_tokens + len(e.rows) for e in sampler.epoch(DataPosition()))
        found.append((UpdateLoader(sampler, model, False, group).validation(), tokens))
    mean = sum(tokens for _, tokens in found) / len(found)
    return [replace(batch, weight=mean / tokens) for own, tokens in found for batch in own]
