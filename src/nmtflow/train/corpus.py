"""Indexes a corpus's text files, so that any block of lines can be read without those before it."""

import hashlib
import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, write_json

FORMAT = 1
BLOCK_LINES = 256
_READ_BYTES = 2**24


@dataclass(frozen=True)
class IndexedText:
    """A text file's checksum and block offsets. `corpus.json` stores these fields by name."""

    path: str
    stamp: list[int]
    """The size and the times that the file had when it was indexed."""
    sha256: str
    lines: int
    offsets: list[int]
    """The byte at which each block starts, and the one at which the last block ends."""

    @classmethod
    def of(cls, path: str, known: list[Self]) -> Self:
        """Return the index of a file, which is one of `known` if the file has not changed."""
        status = Path(path).stat()
        stamp = [status.st_size, status.st_mtime_ns, status.st_ctime_ns]
        for text in known:
            if (text.path, text.stamp) == (path, stamp):
                return text
        content, offsets, lines, size, ended = hashlib.sha256(), [0], 0, 0, True
        with Path(path).open("rb") as file:
            while chunk := file.read(_READ_BYTES):
                content.update(chunk)
                ends = size + 1 + np.flatnonzero(np.frombuffer(chunk, np.uint8) == ord("\n"))
                offsets += ends[(-lines - 1) % BLOCK_LINES :: BLOCK_LINES].tolist()
                lines, size, ended = lines + len(ends), size + len(chunk), chunk.endswith(b"\n")
        offsets += [size] if offsets[-1] < size else []
        return cls(path, stamp, content.hexdigest(), lines + (not ended), offsets)

    def read(self, blocks: list[int]) -> list[bytes]:
        """Return the lines of these blocks."""
        lines: list[bytes] = []
        with Path(self.path).open("rb") as file:
            for block in blocks:
                file.seek(self.offsets[block])
                text = file.read(self.offsets[block + 1] - self.offsets[block])
                lines += text.removesuffix(b"\n").split(b"\n")
        return lines


@dataclass(frozen=True)
class ParallelCorpus:
    """Two indexed files with the same number of lines."""

    source: IndexedText
    target: IndexedText

    @property
    def blocks(self) -> int:
        return len(self.source.offsets) - 1

    def spread(self, about: int) -> list[tuple[list[str], list[str]]]:
        """Return about this many pairs from across the corpus, as lists of subwords."""
        blocks = list(range(0, self.blocks, math.ceil(self.source.lines / about) or 1))
        pairs = zip(self.source.read(blocks), self.target.read(blocks), strict=True)
        return [(source.decode().split(), target.decode().split()) for source, target in pairs]


def saved_index(cache: Path) -> list[IndexedText]:
    """Return the texts that `save_index` wrote, or none."""
    try:
        found = read_json(cache)
        return [IndexedText(**each) for each in found["texts"] if found["format"] == FORMAT]
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return []


def index_corpora(data: dict[str, dict[str, str]], cache: Path) -> dict[str, ParallelCorpus]:
    """Return the corpora of the option `data`, by name. Files in `cache` are not read again."""
    known, corpora = saved_index(cache), {}
    for name, paths in data.items():
        source, target = (IndexedText.of(paths[side], known) for side in ("path_src", "path_tgt"))
        # Training would otherwise stop at the end of the shorter one, and say nothing.
        if source.lines != target.lines:
            raise UserError(
                f"{source.path} has {source.lines:,} lines but {target.path} has "
                f"{target.lines:,}.\nOne was changed after it was made. Delete both and run again."
            )
        corpora[name] = ParallelCorpus(source, target)
    return corpora


def save_index(corpora: dict[str, ParallelCorpus], cache: Path) -> None:
    """Write the cache that `index_corpora` reads."""
    texts = [asdict(text) for each in corpora.values() for text in (each.source, each.target)]
    write_json(cache, {"format": FORMAT, "texts": texts})
