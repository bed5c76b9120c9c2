"""Drops pairs by the lengths of their sides, as Moses' clean-corpus-n.perl does.

On raw text it counts words and not pieces. So it keeps the same pairs for every size of
vocabulary, and can run before there is one.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import compress, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nmtflow.data.words import count_words
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError

FORMAT = 1
LONGEST_WORD = 1000

_BLOCK_BYTES = 200_000


class LengthFilter:
    """Applies the `filter` keys to one of train and dev, and counts what it drops."""

    def __init__(self, part: str, min_tokens: int, max_tokens: int, max_ratio: float) -> None:
        self._part, self._limits = part, (min_tokens, max_tokens, max_ratio)
        self._why = {
            "empty": "with an empty side",
            "too_long": f"over filter.max_tokens ({max_tokens})",
            "too_short": f"under filter.min_tokens ({min_tokens})",
            "ratio": f"over filter.max_ratio ({max_ratio:g})",
            "long_word": f"with a word of over {LONGEST_WORD:,} characters",
        }
        self._read, self._dropped = 0, Counter(dict.fromkeys(self._why, 0))

    def keeps(
        self, lengths: list[NDArray[np.integer]], long_word: NDArray[np.bool_] | bool = False
    ) -> NDArray[np.bool_]:
        """Return which pairs to keep, given the tokens in each line of each side."""
        min_tokens, max_tokens, max_ratio = self._limits
        shorter, longer = np.minimum(*lengths), np.maximum(*lengths)
        faults = {
            "empty": shorter == 0,
            "too_long": longer > max_tokens,
            "too_short": shorter < min_tokens,
            "ratio": longer / np.maximum(shorter, 1) > max_ratio,
            "long_word": np.asarray(long_word),
        }
        kept = np.ones(len(shorter), bool)
        for reason, fault in faults.items():
            self._dropped[reason] += int(np.count_nonzero(kept & fault))
            kept &= ~fault
        self._read += len(kept)
        return kept

    def finish(self) -> dict[str, object]:
        """Return the counts for the stats file. Raise a `UserError` if no pair was kept."""
        read, left = self._read, self._read - self._dropped.total()
        reasons = "; ".join(f"{n:,} {self._why[why]}" for why, n in self._dropped.items() if n)
        if not left:
            raise UserError(
                f"the filter left none of the {read:,} pairs of {self._part}: "
                f"{reasons or 'there were none'}.\n"
                "Widen the limits under `filter`, or check that each line is one sentence."
            )
        console.log(f"{self._part}: kept {left:,} of {read:,} pairs; dropped {reasons or 'none'}")
        return {"read": read, "kept": left, "dropped": dict(self._dropped)}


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
