"""Reads the pairs that a filter is to score, exactly as `concatenate` does."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from nmtflow.data import lines, pairs
from nmtflow.data.block import DropReason
from nmtflow.data.content import as_submitted
from nmtflow.data.corpora import Corpus
from nmtflow.data.names import Languages
from nmtflow.data.read.corpus import normalize_block, readers
from nmtflow.data.scores import keys_of

_PAIRS_AT_ONCE = 2000


class Batch(NamedTuple):
    keys: lines.Hashes
    sources: list[str]
    targets: list[str]

    def part(self, rows: slice) -> "Batch":
        return Batch(self.keys[rows], self.sources[rows], self.targets[rows])


def batches(
    corpora: list[str], languages: list[str], shard: int = 1, shards: int = 1
) -> Iterator[Batch]:
    """Yield the usable pairs of one shard. `corpora` has a JSON text for each corpus.

    A pair's text decides its shard, which is counted from 1.
    """
    found, both = list(map(Corpus.model_validate_json, corpora)), Languages(*languages)
    waiting = Batch(np.zeros(0, np.uint64), [], [])
    with as_submitted(found):
        for reading in readers(found, both):
            for raw in reading.blocks(both, training=True):
                block = normalize_block(raw, training=True).block
                keys = keys_of(batch := pairs.of_block(0, block))
                own = (block.drop_reason == DropReason.NONE) & (keys % shards == shard - 1)
                sources, targets = (lines.to_strings(batch[s].filter(own)) for s in pairs.SIDES)
                keys = np.concatenate([waiting.keys, keys[own]])
                waiting = Batch(keys, waiting.sources + sources, waiting.targets + targets)
                while len(waiting.keys) >= _PAIRS_AT_ONCE:
                    yield waiting.part(slice(_PAIRS_AT_ONCE))
                    waiting = waiting.part(slice(_PAIRS_AT_ONCE, None))
    if waiting.sources:
        yield waiting
