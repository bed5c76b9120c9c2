"""Finds where one side of a corpus has slipped against the other, by line lengths.

A long sentence has a long translation. Where that stops being so, and is so again with one side
moved by some lines, a line was lost or added. The differences from one length to the next are
compared rather than the lengths, since neighbouring lines are alike even when they are not aligned.
"""

from itertools import count
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nmtflow.data import lines

Sizes: TypeAlias = NDArray[np.uint8]
_Floats: TypeAlias = NDArray[np.float32]

_PER_DOUBLING = 12
_WINDOW = 25
_UNRELATED = 0.3  # Aligned sides correlate at 0.7 to 0.95.
_MAX_SHIFT = 5000
_RECOVERED = 1.5  # As much agreement as three aligned windows have.
_MOST_MISSES = 10
_LOOK_BACK = 100_000
_CHANCE, _FEWEST_CHANGES, _FEWEST_SORTED = 0.15, 500, 50
# The evidence needed, in standard deviations. Large shifts need more: there are far more of them
# that could fit by chance.
_SURE_NEAR, _SURE_FAR, _NEAR = 5.5, 7.0, 3
# For `mismatched`. A word or two may have a translation of any length.
_SHORTEST, _FEWEST_PAIRS = 4.5 * _PER_DOUBLING, 200
_FAR_SHARE, _LEAST_FAR, _FEWEST_FAR = 0.25, 0.75 * _PER_DOUBLING, 12


class Stretch(NamedTuple):
    """Rows, from 0, in which the sides are not aligned."""

    start: int
    end: int
    shift: int | None
    """How many rows further down the translation stands, unless the sides are unrelated."""

    @property
    def rows(self) -> slice:
        """Its rows, with a margin at each end, since neither is known exactly."""
        return slice(max(0, self.start - _WINDOW), self.end + 2 * _WINDOW)


def sizes(side: lines.Lines) -> Sizes:
    """Return the logarithm of each line's length as one byte, which is 0 for an empty line."""
    # A question counts as twice as long, since a corpus sorted by length gives no other signal.
    doublings = np.log2(lines.lengths(side) + 1.0) + lines.holding_byte(side, ord("?"))
    return np.asarray(np.minimum(doublings * _PER_DOUBLING, 255), np.uint8)


def _differences(side: Sizes) -> _Floats:
    """Return the change in size from each line to the next.

    It is clipped, so that a few odd lines cannot decide, and it is 0 beside an empty line, which
    says nothing about the alignment.
    """
    changes = np.diff(side.astype(np.float32), prepend=side[:1])
    changes[1:][(side[1:] == 0) | (side[:-1] == 0)] = 0
    return changes.clip(-2 * _PER_DOUBLING, 2 * _PER_DOUBLING)


def _doubtful_runs(source: Sizes, target: Sizes) -> list[tuple[int, int]]:
    """Return the ranges of rows in which the sides correlate too little, the longest first.

    A few windows that correlate by chance do not end a range.
    """
    whole, at_once = len(source) // _WINDOW * _WINDOW, _WINDOW * 10_000
    runs, start, end, total, most = [], 0, 0, 0.0, 0.0
    for first in range(0, whole, at_once):
        rows = slice(first, min(first + at_once, whole))
        x, y = (_differences(side[rows]).reshape(-1, _WINDOW) for side in (source, target))
        scale = np.sqrt((x * x).sum(1) * (y * y).sum(1))
        doubts = np.where(scale, _UNRELATED - (x * y).sum(1) / (scale + 1e-6), 0)
        for row, doubt in zip(count(first + _WINDOW, _WINDOW), doubts.tolist()):
            total += doubt
            if total > most:
                most, end = total, row
            if total <= max(0, most - _RECOVERED):
                runs += [(start, end)] * (most > 0)
                start, total, most = row, 0, 0
    runs += [(start, end)] * (most > 0)
    return sorted(runs, key=lambda run: run[0] - run[1])


def _shift(source: Sizes, target: Sizes, start: int, end: int) -> int | None:
    """Return the shift that aligns these lines of the source beyond doubt, or None."""
    low = max(0, start - _MAX_SHIFT)
    x = _differences(source[start:end]).astype(float)
    y = np.pad(_differences(target[low : end + _MAX_SHIFT]).astype(float), _WINDOW)
    energy = np.correlate(y * y, np.ones(len(x))) * (x @ x)
    correlation = (np.correlate(y, x) / np.sqrt(energy + 1)).clip(-0.99, 0.99)
    shifts = np.arange(len(correlation)) + low - _WINDOW - start
    # Fisher's z. Each length is in two differences, which leaves fewer independent values.
    evidence = np.arctanh(correlation) * np.sqrt(np.count_nonzero(x) / 1.5)
    margin = evidence - np.where(abs(shifts) <= _NEAR, _SURE_NEAR, _SURE_FAR)
    best = margin.argmax()
    return int(shifts[best]) if margin[best] > 0 and shifts[best] else None


def _onset(source: Sizes, target: Sizes, shift: int, end: int) -> int:
    """Return the row before `end` from which the sides agree better shifted than unshifted."""
    rows = np.arange(max(0, -shift, end - _LOOK_BACK), min(end, len(target) - shift))
    x = _differences(source[rows]).astype(float)
    unshifted, shifted = (x * _differences(target[rows + by]) for by in (0, shift))
    if abs(shift) > _NEAR:  # A lost block leaves rows that agree neither way.
        shifted = x * x / 2
    gain_from = np.cumsum((shifted - unshifted)[::-1])[::-1]
    return int(rows[gain_from.argmax()])


def _first_shift(source: Sizes, target: Sizes, start: int, end: int) -> tuple[int, int] | None:
    """Return the row at which a sure shift sets in, and that shift."""
    # Short spans first, since the shift grows with each line that is lost.
    spans = [(start, min(end, start + windows * _WINDOW)) for windows in (2, 4, 16)]
    # The rows of a lost block agree with no shift, but those after them do.
    middle = (start + end) // 2
    spans += [(middle, min(end, middle + 8 * _WINDOW))] * (end - start > 8 * _WINDOW)
    for first, stop in dict.fromkeys(spans):
        if shift := _shift(source, target, first, stop):
            onset = _onset(source, target, shift, stop)
            return min(onset, start + _WINDOW), shift
    return None


def are_unrelated(source: Sizes, target: Sizes, is_sorted: bool = False) -> bool:
    """Return whether the lengths of the sides agree no better than by chance.

    Lines that are all of about one length show nothing, and nor do single words. Less evidence
    is needed if a side is known to be sorted.
    """
    x, y = (_differences(side[:_LOOK_BACK]) for side in (source, target))
    is_long = np.maximum(source[:_LOOK_BACK], target[:_LOOK_BACK]) >= _SHORTEST
    changes = min(np.count_nonzero((abs(each) > 2) & is_long) for each in (x, y))
    fewest, chance = (_FEWEST_SORTED, _UNRELATED) if is_sorted else (_FEWEST_CHANGES, _CHANCE)
    return bool(changes >= fewest and x @ y < chance * np.sqrt((x @ x) * (y @ y)))


def misaligned(source: Sizes, target: Sizes) -> list[Stretch]:
    """Return the stretches that are surely not aligned, in the order of the file."""
    found, misses = [], 0
    for start, end in _doubtful_runs(source, target):
        shifted = _first_shift(source, target, start, end)
        if shifted or are_unrelated(source[start:end], target[start:end]):
            onset, shift = shifted or (start, None)
            found.append(Stretch(onset, end, shift))
        elif (misses := misses + 1) == _MOST_MISSES:
            break
    return sorted(found, key=lambda stretch: stretch.start)


def mismatched(source: Sizes, target: Sizes) -> tuple[float, lines.Mask]:
    """Estimate the share of pairs whose sides do not belong together, which is 0 if in doubt.

    Good pairs seldom differ much in length. So the pairs that do are counted, against how many
    would if all were paired at random (Storey 2002 estimates false discoveries in this way).
    The mask has the pairs that differ the most, and by more than a factor of two.
    """
    rows = np.flatnonzero(usable := (source > 0) & (target > 0))
    x, y = (side[rows[:: len(rows) // _LOOK_BACK + 1]] for side in (source, target))
    if len(x) < _FEWEST_PAIRS:
        return 0, np.zeros(len(source), bool)
    usual = int(np.median(x.astype(np.int16) - y))

    def gaps(one: Sizes, other: Sizes) -> NDArray[np.int16]:
        return abs(one.astype(np.int16) - other - usual) * (np.maximum(one, other) >= _SHORTEST)

    given, by_chance = gaps(x, y), gaps(x, np.random.default_rng(0).permutation(y))
    far = max(float(np.quantile(by_chance, 1 - _FAR_SHARE)), _LEAST_FAR)
    found, expected = (np.count_nonzero(each > far) for each in (given, by_chance))
    is_telling = found >= _FEWEST_FAR and expected >= _FAR_SHARE / 5 * len(x)
    share = min(1, found / expected) if is_telling else 0
    return share, usable & (gaps(source, target) > max(far, _PER_DOUBLING))
