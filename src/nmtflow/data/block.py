"""The blocks in which the readers return pairs, many at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum, auto
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from nmtflow.data.archives import CHUNK_BYTES
from nmtflow.data.lines import Lines, from_strings


class DropReason(IntEnum):
    """A value says why a pair is left out of training. `stats.json` has the names in lower case."""

    NONE = 0
    MALFORMED = auto()
    MISSING_LANGUAGE = auto()
    TOO_LONG = auto()
    BAD_ENCODING = auto()
    EMPTY = auto()
    HELD_OUT = auto()
    COPY = auto()
    IN_DEV_OR_TEST = auto()
    WRONG_LANGUAGE = auto()
    DUPLICATE = auto()
    MISMATCHED = auto()
    DISSIMILAR = auto()
    COMMAND = auto()
    EMPTY_TRANSLATION = auto()
    LOOPING_TRANSLATION = auto()
    UNTRANSLATED = auto()
    FUZZY = auto()
    MERGED_CELL = auto()
    MISALIGNED = auto()
    UNKNOWN_DIRECTION = auto()
    LOST_LETTERS = auto()
    CHATTER = auto()
    REFUSAL = auto()
    UNPAIRED = auto()
    DOUBTFUL = auto()
    UNRELATED_DOCUMENTS = auto()
    HELD_OUT_DOCUMENT = auto()


NO_PAIR = (
    DropReason.MISSING_LANGUAGE,
    DropReason.UNTRANSLATED,
    DropReason.FUZZY,
    DropReason.MERGED_CELL,
)
"""An entry with one of these reasons is whole, but gives no pair. A held-out set leaves it out."""


DropReasons: TypeAlias = NDArray[np.uint8]
# One pair: its line in the file, its source, its target and why it is dropped, if it is.
Record: TypeAlias = tuple[int, str, str, DropReason]

_RECORD_OVERHEAD = 32


@dataclass(frozen=True)
class Block:
    """A block holds consecutive pairs of one corpus, with the line and the drop reason of each."""

    line: NDArray[np.int64]
    source: Lines
    target: Lines
    drop_reason: DropReasons

    @classmethod
    def of_lines(cls, first: int, source: Lines, target: Lines) -> "Block":
        """Return a block whose lines are numbered from `first`, with no pair dropped."""
        count = len(source)
        return cls(np.arange(first, first + count), source, target, np.zeros(count, np.uint8))

    def __len__(self) -> int:
        return len(self.line)

    def __getitem__(self, rows: slice) -> "Block":
        return Block(self.line[rows], self.source[rows], self.target[rows], self.drop_reason[rows])


def _block(records: list[Record]) -> Block:
    line, source, target, drop_reason = zip(*records, strict=True)
    numbers, reasons = np.array(line, np.int64), np.array(drop_reason, np.uint8)
    return Block(numbers, from_strings(source), from_strings(target), reasons)


def in_blocks(records: Iterable[Record]) -> Iterator[Block]:
    """Gather single records into blocks of about `CHUNK_BYTES`."""
    waiting, size = [], 0
    for record in records:
        waiting.append(record)
        size += len(record[1]) + len(record[2]) + _RECORD_OVERHEAD
        if size > CHUNK_BYTES:
            yield _block(waiting)
            waiting, size = [], 0
    if waiting:
        yield _block(waiting)
