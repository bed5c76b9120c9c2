"""Draws the lines of each corpus as often as the config's `repeat`, `share` and `max_pairs` ask.

No text is copied. An epoch goes over the one shuffled file in several rounds, and each round takes
its part of each corpus. So the repeats of a pair lie far apart, and every bucket has the whole mix.
"""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json
from nmtflow.tokenizers import TAG
from nmtflow.train.corpus import BLOCK_LINES, ParallelCorpus

FORMAT = 1
LABEL = np.dtype("<u2")
"""Each line of train has one: the place of its item in `corpora` from 1, or 0 if it is not used."""
_BLOCKS_AT_ONCE = 256
_GOLDEN = (math.sqrt(5) - 1) / 2  # Its multiples spread evenly between 0 and 1.


def labels_of(mixture: Path) -> Path:
    return mixture.with_suffix(".labels")


def parts_in(stored: dict[str, Any], direction: str) -> list[dict[str, Any]]:
    """Return what each item of `corpora` gives to one of the directions of a pair of languages."""
    return list(stored.get("directions", {}).get(direction, stored["corpora"]))


@dataclass(frozen=True)
class Mixture:
    labels: Path | None
    """With none, every line has the label 1."""
    repeats: list[float]
    """How often a line is in an epoch, by its label."""
    tagged: list[bool]
    pairs: float
    """The pairs in an epoch."""

    @classmethod
    def of_all(cls, lines: int) -> Self:
        return cls(None, [0, 1], [False, False], lines)

    @classmethod
    def read_from(cls, path: Path, lines: int, direction: str = "") -> Self:
        """Return the mixture that the step `mix` wrote for a corpus of so many lines."""
        parts = parts_in(read_json(path), direction)
        if labels_of(path).stat().st_size != lines * LABEL.itemsize:
            raise UserError(f"{path} was made for other data.\nDelete it and run again.")
        repeats = [0, *(each["repeat"] for each in parts)]
        tagged = [False, *(each["tagged"] for each in parts)]
        return cls(labels_of(path), repeats, tagged, sum(p["pairs"] * p["repeat"] for p in parts))

    def rounds(self, bucket_size: int) -> int:
        """Return the rounds in an epoch. Each reads all labels, so it should fill a bucket."""
        return max(1, min(math.ceil(max(self.repeats)), int(self.pairs // bucket_size)))

    def draw(
        self, corpus: ParallelCorpus, blocks: list[int], number: int, rounds: float
    ) -> tuple[list[bytes], list[bytes], list[bool]]:
        """Return the pairs that round `number` takes of these blocks, and which need the tag."""
        sources, targets, tags = list[bytes](), list[bytes](), list[bool]()
        stored = np.memmap(self.labels, LABEL, "r") if self.labels else np.ones(1, LABEL)
        repeats, tagged = np.array(self.repeats), np.array(self.tagged, bool)
        for start in range(0, len(blocks), _BLOCKS_AT_ONCE):
            some = np.array(blocks[start : start + _BLOCKS_AT_ONCE])
            lines = some[:, None] * BLOCK_LINES + np.arange(BLOCK_LINES)
            labels = stored.take(lines, mode="clip") * (lines < corpus.source.lines)
            times = _times(repeats[labels], lines, number, rounds)
            wanted = times.any(1)
            rows = np.repeat(np.arange(wanted.sum() * BLOCK_LINES), times[wanted].ravel())
            for side, text in ((sources, corpus.source), (targets, corpus.target)):
                read = text.read(some[wanted].tolist())
                side.extend(read[row] for row in rows.tolist())
            tags += tagged[labels[wanted].ravel()[rows]].tolist()
        return sources, targets, tags


def _times(
    repeats: NDArray[np.float64], lines: NDArray[np.intp], number: int, rounds: float
) -> NDArray[np.intp]:
    """Return how often each line is in a round: as its running total passes whole numbers."""
    ahead = lines * _GOLDEN % 1
    before, after = (np.floor(ahead + repeats * n / rounds) for n in (number, number + 1))
    found: NDArray[np.intp] = (after - before).astype(np.intp)
    return found


def with_tags(sources: list[bytes], tagged: list[bool], tag: str = TAG) -> list[bytes]:
    start = f"{tag} ".encode()
    return [
        start + line if has and line else line for line, has in zip(sources, tagged, strict=True)
    ]
