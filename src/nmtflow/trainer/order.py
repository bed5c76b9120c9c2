"""Which pairs each step trains on.

OpenNMT's loader can only start at line 0, and deals lines out by the GPU's number on its node. Here
the order follows from the seed alone: each epoch shuffles the corpus's blocks into buckets, and
each bucket is sorted by length, cut into batches and shuffled. So a place is three numbers, going
on from it reads one bucket, and a step holds the same pairs for any number of processes.
"""

import math
from argparse import Namespace
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import count, islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nmtflow.errors import UserError
from nmtflow.trainer.corpus import BLOCK_LINES, Corpus

_MARKS = 2  # <s> and </s>, around a target.


class Place(NamedTuple):
    epoch: int = 0
    bucket: int = 0
    batch: int = 0


@dataclass(frozen=True)
class Batch:
    sources: list[bytes]
    targets: list[bytes]
    rows: NDArray[np.intp]
    """Which of those lines, which are a whole bucket's."""
    target_tokens: int
    after: Place
    epochs_after: float


def scheduled(starts: list[int], step: int) -> int:
    """Which value of a list such as `accum_count` holds at a step."""
    return max((n for n, start in enumerate(starts) if step > start), default=0)


def _lengths(lines: list[bytes]) -> NDArray[np.intp]:
    return np.array([line.count(b" ") + 1 if line else 0 for line in lines], np.intp)


@dataclass(frozen=True)
class Order:
    corpus: Corpus
    options: Namespace
    batch_size: int

    @property
    def buckets(self) -> int:
        return math.ceil(self.corpus.blocks / max(1, self.options.bucket_size // BLOCK_LINES))

    def _cut(self, costs: NDArray[np.intp]) -> Iterator[slice]:
        """`costs` ascend. A pair that is larger than a batch makes one by itself."""
        start, multiple = 0, self.options.batch_size_multiple
        while start < len(costs):
            rows = self.batch_size
            if self.options.batch_type == "tokens":
                padded = costs[start : start + self.batch_size // costs[start]]
                rows = int((padded * np.arange(1, len(padded) + 1) <= self.batch_size).sum())
            rows = rows - rows % multiple or max(1, rows)
            yield slice(start, start + rows)
            start += rows

    def bucket(self, epoch: int, number: int) -> list[Batch]:
        options, corpus = self.options, self.corpus
        shuffled = np.random.default_rng([options.seed, epoch]).permutation(corpus.blocks)
        blocks = np.sort(shuffled[number :: self.buckets]).tolist()
        sources, targets = corpus.source.read(blocks), corpus.target.read(blocks)
        source, target = _lengths(sources), _lengths(targets)
        costs = np.maximum(source, target + _MARKS)
        random = np.random.default_rng([options.seed, epoch, number + 1])
        rows = np.lexsort((random.random(len(costs)), target - source, costs))
        # Subwords can outrun the position encoding, which then crashes.
        fit = (source <= options.src_seq_length) & (target + _MARKS <= options.tgt_seq_length)
        rows = rows[(fit & (source > 0) & (target > 0))[rows]]
        cut = [rows[span] for span in self._cut(costs[rows])]
        return [
            Batch(
                sources,
                targets,
                cut[which],
                int(target[cut[which]].sum()),
                Place(epoch, number, done),
                epoch + (number + done / len(cut)) / self.buckets,
            )
            for done, which in enumerate(random.permutation(len(cut)), 1)
        ]

    def epoch(self, place: Place) -> Iterator[Batch]:
        """From `place` to the end of its epoch."""
        for number in range(place.bucket, self.buckets):
            skipped = place.batch if number == place.bucket else 0
            yield from self.bucket(place.epoch, number)[skipped:]

    def batches_per_epoch(self) -> int:
        """An estimate, from one bucket."""
        for number in range(self.buckets):
            if batches := self.bucket(0, number):
                return round(len(batches) * self.corpus.source.lines / len(batches[0].sources))
        raise UserError(
            f"{self.corpus.source.path} has no pair to use: each is empty or too long.\n"
            "Look at `src_seq_length` and `tgt_seq_length` in `train.options`, and at `filter`."
        )

    def steps(self, done: int, place: Place) -> Iterator[tuple[int, list[Batch]]]:
        """Each step after `done` with its batches, without end."""
        batches = (
            batch
            for epoch in count(place.epoch)
            for batch in self.epoch(place if epoch == place.epoch else Place(epoch))
        )
        for step in count(done + 1):
            size = self.options.accum_count[scheduled(self.options.accum_steps, step)]
            yield step, list(islice(batches, size))
