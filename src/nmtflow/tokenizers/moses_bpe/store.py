"""The files between the text steps: named arrays in blocks, which hold text as word ids.

After a line with the version, each block is a line of JSON and then the array's bytes. Blocks are
read, not mapped, because Slurm counts mapped pages as a job's memory.
"""

import json
import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nmtflow.data.parallel import Workers
from nmtflow.runtime import files
from nmtflow.runtime.errors import UserError
from nmtflow.tokenizers.moses_bpe import store, strings
from nmtflow.tokenizers.moses_bpe.strings import Array, Strings

_VERSION = b"nmtflow arrays 1\n"
_LONGEST_HEADER = 200

PARTS = ("train", "dev", "test")


def read_array(path: Path, offset: int, kind: str, count: int) -> Array:
    """Read `count` values from `offset` on, and fail if the file ends early.

    `np.fromfile` would say nothing of a read that ends early.
    """
    array = np.empty(count, kind)
    with path.open("rb") as file:
        file.seek(offset)
        if file.readinto(array.data) != array.nbytes:
            raise UserError(f"{path} changed while it was being read.\nRun again.")
    return array


class Writer:
    """Appends blocks to the named arrays of a file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def append(self, name: str, block: Array) -> None:
        self._file.write(json.dumps([name, block.dtype.str, len(block)]).encode() + b"\n")
        self._file.write(np.ascontiguousarray(block).data)

    def write_words(self, words: Strings) -> None:
        offsets, data = strings.to_buffers(words)
        self.append("word offsets", offsets)
        self.append("word bytes", data)


@contextmanager
def create(path: Path) -> Iterator[Writer]:
    """Provide a writer for a new file, which appears at `path` only when it is complete."""
    with files.publish(path) as draft, draft.open("wb") as file:
        file.write(_VERSION)
        yield Writer(file)
        file.write(b"null\n")


class Reader:
    """Reads the named arrays of a file. Any number of threads may use it at once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._blocks: dict[str, list[tuple[str, int]]] = defaultdict(list)
        self._bounds: dict[str, list[int]] = defaultdict(lambda: [0])
        try:
            self._index()
        except (ValueError, TypeError):
            raise UserError(
                f"{path} is damaged, or from another version of nmtflow.\nDelete it and run again."
            ) from None

    def _index(self) -> None:
        with self._path.open("rb") as file:
            if file.readline(_LONGEST_HEADER) != _VERSION:
                raise ValueError
            while header := json.loads(file.readline(_LONGEST_HEADER)):
                name, kind, length = header
                self._blocks[name].append((kind, file.tell()))
                self._bounds[name].append(self._bounds[name][-1] + length)
                file.seek(length * np.dtype(kind).itemsize, os.SEEK_CUR)

    def bounds(self, name: str) -> list[int]:
        """Return where each block starts in the whole array, and where the last one ends."""
        return self._bounds[name]

    def block(self, name: str, index: int = 0) -> Array:
        return self._read(name, index, *self._bounds[name][index : index + 2])

    def words(self) -> Strings:
        return strings.from_buffers(self.block("word offsets"), self.block("word bytes"))

    def span(self, name: str, start: int, stop: int) -> Array:
        """Return a slice of the whole array, across its blocks. The slice must not be empty."""
        bounds = self._bounds[name]
        blocks = range(bisect_right(bounds, start) - 1, bisect_right(bounds, stop - 1))
        parts = ((i, max(start, bounds[i]), min(stop, bounds[i + 1])) for i in blocks)
        return np.concatenate([self._read(name, *part) for part in parts])

    def _read(self, name: str, index: int, start: int, stop: int) -> Array:
        kind, offset = self._blocks[name][index]
        offset += (start - self._bounds[name][index]) * np.dtype(kind).itemsize
        return read_array(self._path, offset, kind, stop - start)


class IdLines(NamedTuple):
    """A block of lines whose tokens are word ids."""

    ids: Array  # Of every token, line after line.
    lengths: Array  # The tokens in each line.

    def write(self, writer: store.Writer, part: str) -> None:
        writer.append(f"{part} ids", self.ids.astype(np.int32, copy=False))
        writer.append(f"{part} lengths", self.lengths.astype(np.int32, copy=False))


class IdText(store.Reader):
    """Reads one language's text as word ids, block by block."""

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


class Spelling:
    """A table that turns word ids into text."""

    def __init__(self, words: Strings) -> None:
        """Build the table from `words`, which has the text for each id."""
        self._blank = len(words)
        self._spaced = strings.joined(pa.concat_arrays([words, pa.array([""], strings.TYPE)]), " ")

    def block(self, text: IdText, part: str, block: int) -> Array:
        """Return one block of lines as the bytes of a text file."""
        ids, lengths = text.lines(part, block)
        if not lengths.all():
            ids = np.insert(ids, lengths.cumsum()[lengths == 0], self._blank)
        offsets, data = strings.to_buffers(pc.take(self._spaced, ids))
        data = np.require(data, requirements="W")
        data[offsets.take(np.maximum(lengths, 1).cumsum()) - 1] = ord("\n")
        return data


def write_part(
    workers: Workers, shards: Iterable[tuple[IdText, Spelling]], part: str, output: Path
) -> None:
    """Write one part of the shards, such as `train`, to `output` as text."""
    with files.publish(output) as draft, draft.open("wb") as file:
        for text, spelling in shards:
            blocks = workers.map(partial(spelling.block, text, part), text.blocks(part))
            for block, data in enumerate(blocks):
                file.write(data.data)
                workers.advance(text.lines_in(part, block))


def as_text(shards: list[Path], part: str, output: Path, keep: list[Path], threads: int) -> None:
    """Write a stage's text, for a user who asks to see it.

    `keep` holds the filter's file if the dropped lines are to be left out, and is empty otherwise.
    """
    texts = [IdText(path, *keep) for path in shards]
    total = sum(text.line_count(part) for text in texts)
    with Workers(threads).showing(output.name, total, "lines") as workers:
        spelt = ((text, Spelling(text.words())) for text in texts)
        write_part(workers, spelt, part, output)
