"""This module defines the files that pass between the text steps: named arrays, in blocks.

After a line with the version, each block is a line of JSON and then the array's bytes. Blocks are
read, not mapped, because Slurm counts mapped pages as a job's memory.
"""

import json
import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from nmtflow.runtime import files
from nmtflow.runtime.errors import UserError

_VERSION = b"nmtflow arrays 1\n"
_LONGEST_HEADER = 200

Array = NDArray[Any]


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
    """This appends blocks to the named arrays of a file."""

    def __init__(self, file: BinaryIO) -> None:
        self._file = file

    def append(self, name: str, block: Array) -> None:
        self._file.write(json.dumps([name, block.dtype.str, len(block)]).encode() + b"\n")
        self._file.write(np.ascontiguousarray(block).data)


@contextmanager
def create(path: Path) -> Iterator[Writer]:
    """Provide a writer for a new file, which appears at `path` only when it is complete."""
    with files.publish(path) as draft, draft.open("wb") as file:
        file.write(_VERSION)
        yield Writer(file)
        file.write(b"null\n")


class Reader:
    """This reads the named arrays of a file. Any number of threads may use it at once."""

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
