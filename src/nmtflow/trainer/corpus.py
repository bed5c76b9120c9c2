"""A pair of text files, known by content and readable at any place."""

import hashlib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

import numpy as np

from nmtflow.errors import UserError
from nmtflow.runtime.files import read_json, write_json

FORMAT = 1
BLOCK_LINES = 256
_READ_BYTES = 2**24


@dataclass(frozen=True)
class Text:
    path: str
    stamp: list[int]
    sha256: str
    lines: int
    offsets: list[int]
    """Where each block starts, and where the last one ends."""

    @classmethod
    def survey(cls, path: str, known: list[Self]) -> Self:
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
        lines: list[bytes] = []
        with Path(self.path).open("rb") as file:
            for block in blocks:
                file.seek(self.offsets[block])
                text = file.read(self.offsets[block + 1] - self.offsets[block])
                lines += text.removesuffix(b"\n").split(b"\n")
        return lines


@dataclass(frozen=True)
class Corpus:
    name: str
    source: Text
    target: Text

    @property
    def blocks(self) -> int:
        return len(self.source.offsets) - 1


def survey(data: dict[str, dict[str, str]], memory: Path) -> list[Corpus]:
    """The corpora of OpenNMT's `data`. Files that `memory` knows unchanged are not read again."""
    try:
        found = read_json(memory)
        known = [Text(**text) for text in found["texts"]] if found["format"] == FORMAT else []
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        known = []
    corpora = []
    for name, paths in data.items():
        source, target = (Text.survey(paths[side], known) for side in ("path_src", "path_tgt"))
        # OpenNMT stops at the end of the shorter one, and says nothing.
        if source.lines != target.lines:
            raise UserError(
                f"{source.path} has {source.lines:,} lines but {target.path} has "
                f"{target.lines:,}.\nOne was changed after it was made. Delete both and run again."
            )
        corpora.append(Corpus(name, source, target))
    return corpora


def remember(corpora: list[Corpus], memory: Path) -> None:
    texts = [asdict(text) for corpus in corpora for text in (corpus.source, corpus.target)]
    write_json(memory, {"format": FORMAT, "texts": texts})
