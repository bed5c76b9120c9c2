"""Drops pairs by the lengths of their sides, as Moses' clean-corpus-n.perl does.

On raw text it counts words and not pieces. So it keeps the same pairs for every size of
vocabulary, and can run before there is one.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import compress, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nmtflow.data.origins import ORIGIN, count_lines
from nmtflow.data.words import count_words
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json
from nmtflow.runtime.paths import DataFolder

FORMAT = 1
LONGEST_WORD = 1000

_BLOCK_BYTES = 200_000
# A few long lines in a tiny corpus say nothing about how it was made.
_FEWEST_LOST = 10


class _Corpora:
    """Takes the split's counts of each corpus on through the length filter."""

    def __init__(self, split_stats: Path) -> None:
        self._before: dict[str, dict[str, Any]] = read_json(split_stats)["corpora"]
        self._origins = Path(DataFolder.around(split_stats).origins)
        self._known = (
            self._origins.stat().st_size // ORIGIN.itemsize if self._origins.exists() else 0
        )
        self._dropped = [Counter[str]() for _ in self._before]

    def has_lines(self, count: int) -> bool:
        """Return whether the origins are those of train, which a user may have edited."""
        return count == self._known

    def add(self, reason: str, lines: NDArray[np.intp]) -> None:
        """Count these lines of train, which are in order, as dropped."""
        if lines[-1] < self._known:
            start = int(lines[0]) * ORIGIN.itemsize
            span = np.fromfile(self._origins, ORIGIN, int(lines[-1] - lines[0]) + 1, offset=start)
            corpora, counts = np.unique(span[lines - lines[0]], return_counts=True)
            for corpus, count in zip(corpora.tolist(), counts.tolist(), strict=True):
                self._dropped[corpus][reason] += count

    def losses(self) -> Iterator[tuple[str, Counter[str], int]]:
        """Yield each corpus, what it lost for its length, and of how many pairs.

        Those that are held out, or that are trained on as another corpus's, are not lost.
        """
        in_train = count_lines(self._origins, len(self._before)).tolist()
        both = zip(self._dropped, in_train, strict=True)
        for (name, before), (dropped, lines) in zip(self._before.items(), both, strict=True):
            earlier = Counter(before["dropped"])
            usable = lines + before["held_out"] + earlier["in_dev_or_test"] + earlier["too_long"]
            yield name, dropped + Counter(too_long=earlier["too_long"]), usable

    def accounts(self) -> dict[str, dict[str, object]]:
        """Return each corpus's counts from reading on. `kept` is what reaches the trainer."""
        return {
            name: {
                "read": before["read"],
                "dropped": dict(sorted((Counter(before["dropped"]) + dropped).items())),
                "held_out": before["held_out"],
                "kept": before["kept"] - dropped.total(),
            }
            for (name, before), dropped in zip(self._before.items(), self._dropped, strict=True)
        }


class LengthFilter:
    """Applies the `filter` keys to one of train and dev, and counts what it drops.

    With `split_stats`, the stats.json of the split whose train it gets, it counts by corpus too.
    """

    def __init__(
        self,
        part: str,
        min_tokens: int,
        max_tokens: int,
        max_ratio: float,
        max_loss: float = 1,
        split_stats: Path | None = None,
    ) -> None:
        self._part, self._limits = part, (min_tokens, max_tokens, max_ratio)
        self._max_loss = max_loss
        self._why = {
            "empty": "with an empty side",
            "too_long": f"over filter.max_tokens ({max_tokens})",
            "too_short": f"under filter.min_tokens ({min_tokens})",
            "ratio": f"over filter.max_ratio ({max_ratio:g})",
            "long_word": f"with a word of over {LONGEST_WORD:,} characters",
        }
        self._read, self.dropped = 0, Counter(dict.fromkeys(self._why, 0))
        self._corpora = _Corpora(split_stats) if split_stats and part == "train" else None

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
            rows = np.flatnonzero(kept & fault)
            self.dropped[reason] += len(rows)
            kept[rows] = False
            if self._corpora and len(rows):
                self._corpora.add(reason, self._read + rows)
        self._read += len(kept)
        return kept

    def refuse_loss(self, corpus: str, dropped: Counter[str], usable: int) -> None:
        """Raise a `UserError` if too many of a corpus's `usable` pairs were dropped."""
        if (lost := dropped.total()) >= _FEWEST_LOST and lost > self._max_loss * usable:
            [(reason, _)] = dropped.most_common(1)
            raise UserError(
                f"the length filter drops {lost / usable:.0%} of {corpus}, mostly pairs "
                f"{self._why[reason]}.\nPut one sentence on each line of it, or widen the limits "
                "under `filter`. To train on what is left, set `filter: {max_loss: 1}`."
            )

    def finish(self) -> dict[str, object]:
        """Return the counts for the stats file. Raise a `UserError` if too few pairs were kept."""
        read, left = self._read, self._read - self.dropped.total()
        reasons = "; ".join(f"{n:,} {self._why[why]}" for why, n in self.dropped.items() if n)
        if not left and (read or self._part == "train"):  # Of many pairs, some may have no dev.
            raise UserError(
                f"the filter left none of the {read:,} pairs of {self._part}: "
                f"{reasons or 'there were none'}.\n"
                "Widen the limits under `filter`, or check that each line is one sentence."
            )
        console.log(f"{self._part}: kept {left:,} of {read:,} pairs; dropped {reasons or 'none'}")
        found: dict[str, object] = {"read": read, "kept": left, "dropped": dict(self.dropped)}
        if self._corpora and self._corpora.has_lines(read):
            for loss in self._corpora.losses():
                self.refuse_loss(*loss)
            found["corpora"] = self._corpora.accounts()
        return found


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
