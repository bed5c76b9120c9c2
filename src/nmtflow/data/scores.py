"""The files in which a filter's score of each pair is kept, so that `split` can apply any limit.

A pair is known by a hash of its text, so the files hold for any experiment that has that pair.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nmtflow.data.lines import Hashes
from nmtflow.data.pairs import Pairs, column, mix
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import publish

FORMAT = 1
Scores = NDArray[np.float32]


def keys_of(pairs: Pairs) -> Hashes:
    return mix(column(pairs, "source_hash"), column(pairs, "target_hash"))


def write(path: Path, scored: Iterable[tuple[Hashes, Scores]]) -> int:
    """Store the scores of one shard, and return their number."""
    parts = [(np.zeros(0, np.uint64), np.zeros(0, np.float32)), *scored]
    keys, scores = map(np.concatenate, zip(*parts, strict=True))
    with publish(path) as draft, draft.open("wb") as file:
        np.savez(file, format=FORMAT, keys=keys, scores=scores)
    return len(keys)


class PairScores:
    """The scores in the files of some shards."""

    def __init__(self, paths: Sequence[Path]) -> None:
        parts = []
        for path in paths:
            with np.load(path) as stored:
                parts.append((stored["keys"], stored["scores"]))
        keys, scores = map(np.concatenate, zip(*parts, strict=True))
        del parts
        order = np.argsort(keys, kind="stable")
        self._keys, self._scores = keys[order], scores[order]

    def of(self, pairs: Pairs) -> Scores:
        places = np.searchsorted(self._keys, keys := keys_of(pairs))
        if (places == len(self._keys)).any() or (self._keys[places] != keys).any():
            raise UserError(
                "the stored scores are not those of these corpora.\n"
                "Delete the folder data/work/scores, and run again."
            )
        found: Scores = self._scores[places]
        return found
