"""This module stores a language's train, dev and test as a list of words and blocks of word ids."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from nmtflow.tokenizers.moses_bpe import store
from nmtflow.tokenizers.moses_bpe.store import Array

PARTS = ("train", "dev", "test")


class IdLines(NamedTuple):
    """This is a block of lines whose tokens are word ids."""

    ids: Array  # Of every token, line after line.
    lengths: Array  # The tokens in each line.

    def write(self, writer: store.Writer, part: str) -> None:
        writer.append(f"{part} ids", self.ids.astype(np.int32, copy=False))
        writer.append(f"{part} lengths", self.lengths.astype(np.int32, copy=False))


class IdText(store.Reader):
    """This reads one language's text as word ids, block by block."""

    def __init__(self, path: Path, keep: Path | None = None) -> None:
        """Open `path`. If the filter's file is given as `keep`, the dropped lines are left out."""
        super().__init__(path)
        self._keep = store.Reader(keep) if keep else None

    def line_bounds(self, part: str) -> list[int]:
        return self.bounds(f"{part} lengths")

    def line_count(self, *parts: str) -> int:
        """Return the number of lines in these parts, dropped lines included."""
        return sum(self.line_bounds(part)[-1] for part in parts)

    def blocks(self, part: str) -> range:
        return range(len(self.line_bounds(part)) - 1)

    def lines_in(self, part: str, block: int) -> int:
        """Return the number of lines in one block, dropped lines included."""
        start, stop = self.line_bounds(part)[block : block + 2]
        return stop - start

    def lengths(self, part: str, start: int, stop: int) -> Array:
        return self.span(f"{part} lengths", start, stop)

    def lines(self, part: str, block: int) -> IdLines:
        ids, lengths = self.block(f"{part} ids", block), self.block(f"{part} lengths", block)
        if self._keep is None or part == "test":
            return IdLines(ids, lengths)
        keep = self._keep.span(part, *self.line_bounds(part)[block : block + 2])
        return IdLines(ids[keep.repeat(lengths)], lengths[keep])

    def word_count(self) -> int:
        return self.bounds("word offsets")[-1] - 1

    def long_words(self, characters: int) -> list[int]:
        """Return the ids of the words that are longer than `characters`."""
        offsets = self.block("word offsets")
        suspects = np.flatnonzero(np.diff(offsets) > characters).tolist()
        spelt = ((word, self.span("word bytes", *offsets[word : word + 2])) for word in suspects)
        return [word for word, data in spelt if len(data.tobytes().decode()) > characters]
