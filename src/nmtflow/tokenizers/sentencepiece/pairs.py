"""Reads the split text in blocks of pairs, through the length filter.

The filter counts words and not pieces. So it keeps the same pairs for every size of vocabulary,
and can run before there is one.
"""

from collections.abc import Iterator
from itertools import compress, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nmtflow.data.words import count_words
from nmtflow.runtime.errors import UserError
from nmtflow.tokenizers.length_filter import LengthFilter

_BLOCK_BYTES = 200_000


def kept_of(block: list[list[str]], length_filter: LengthFilter) -> NDArray[np.bool_]:
    """Return which pairs of a block pass the filter."""
    return length_filter.keeps([np.fromiter(map(count_words, side), int) for side in block])


def blocks(sides: list[Path], length_filter: LengthFilter | None) -> Iterator[list[list[str]]]:
    """Yield some lines of the source and the same lines of the target, until the files end."""
    with sides[0].open("rb") as source, sides[1].open("rb") as target:
        while lines := source.readlines(_BLOCK_BYTES):
            others = list(islice(target, len(lines)))
            if len(others) < len(lines):
                break
            try:
                block = [[line.decode().rstrip("\n") for line in side] for side in (lines, others)]
            except UnicodeDecodeError:
                break
            if length_filter:
                kept = kept_of(block, length_filter)
                block = [list(compress(side, kept)) for side in block]
            yield block
        if lines or target.read(1):
            raise UserError(
                f"{sides[0]} and {sides[1]} differ in their number of lines, or are not UTF-8.\n"
                "If they were edited, delete them and run again."
            )
