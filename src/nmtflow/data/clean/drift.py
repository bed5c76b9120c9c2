"""Finds where one side of a corpus has slipped against the other, by line lengths.

A long sentence has a long translation. Where that stops being so, and is so again with one side
moved by some lines, a line was lost or added. The differences from one length to the next are
compared rather than the lengths, since neighbouring lines are alike even when they are not aligned.
"""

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
_MAX_STRETCHES = 30
_LOOK_BACK = 100_000
_CHANCE, _FEWEST_CHANGES = 0.15, 500
# The evidence needed, in standard deviations. Large shifts need more: there are far more of them
# that could fit by chance.
_SURE_NEAR, _SURE_FAR, _NEAR = 5.5, 7.0, 3
# For `mismatched_share`. A word or two may have a translation of any length.
_SHORTEST, _FEWEST_PAIRS = 4.5 * _PER_DOUBLING, 200
_FAR_SHARE, _LEAST_FAR, _FEWEST_FAR = 0.25, 0.75 * _PER_DOUBLING, 12


class Drift(NamedTuple):
    """Says that from line `line` on, the translation stands `shift` lines further down."""

    line: int
    shift: int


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


def _unrelated_stretches(source: Sizes, target: Sizes) -> list[tuple[int, int]]:
    """Return the longest ranges of lines in which the sides do not correlate.

    They come in the order of the file, except that the far shorter ones come last.
    """
    whole, at_once = len(source) // _WINDOW * _WINDOW, _WINDOW * 10_000
    unrelated = [np.zeros(1, bool)]
    for start in range(0, whole, at_once):
        rows = slice(start, min(start + at_once, whole))
        x, y = (_differences(side[rows]).reshape(-1, _WINDOW) for side in (source, target))
        unrelated.append((x * y).sum(1) < _UNRELATED * np.sqrt((x * x).sum(1) * (y * y).sum(1)))
    edges = np.flatnonzero(np.diff(np.concatenate([*unrelated, [False]]))) * _WINDOW
    stretches = sorted(edges.reshape(-1, 2).tolist(), key=lambda pair: pair[0] - pair[1])
    longest = [(start, end) for start, end in stretches[:_MAX_STRETCHES]]
    most = max((end - start for start, end in longest), default=0)
    return sorted(longest, key=lambda pair: (10 * (pair[1] - pair[0]) < most, pair))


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


def find_drift(source: Sizes, target: Sizes) -> Drift | None:
    """Return the place where the sides start to drift apart, or None if there is no sure one."""
    for start, end in _unrelated_stretches(source, target):
        # Short spans first, since the shift grows with each line that is lost.
        for stop in sorted({min(end, start + windows * _WINDOW) for windows in (2, 4, 16)}):
            if shift := _shift(source, target, start, stop):
                return Drift(_onset(source, target, shift, stop) + 1, shift)
    return None


def are_unrelated(source: Sizes, target: Sizes) -> bool:
    """Return whether the lengths of the sides agree no better than by chance.

    The answer is False if the lines are all of about one length, since that shows nothing.
    """
    x, y = (_differences(side[:_LOOK_BACK]) for side in (source, target))
    if min(np.count_nonzero(abs(changes) > 2) for changes in (x, y)) < _FEWEST_CHANGES:
        return False
    return bool(x @ y < _CHANCE * np.sqrt((x @ x) * (y @ y)))


def mismatched_share(source: Sizes, target: Sizes) -> float:
    """Estimate the share of pairs whose sides do not belong together, or return 0 if in doubt.

    Good pairs seldom differ much in length. So the pairs that do are counted, against how many
    would if all were paired at random (Storey 2002 estimates false discoveries in this way).
    """
    rows = np.flatnonzero((source > 0) & (target > 0))
    x, y = (
        side[rows[:: len(rows) // _LOOK_BACK + 1]].astype(np.float32) for side in (source, target)
    )
    if len(x) < _FEWEST_PAIRS:
        return 0
    given, by_chance = (
        abs(x - each - np.median(x - y)) * (np.maximum(x, each) >= _SHORTEST)
        for each in (y, np.random.default_rng(0).permutation(y))
    )
    far = max(float(np.quantile(by_chance, 1 - _FAR_SHARE)), _LEAST_FAR)
    found, expected = (np.count_nonzero(each > far) for each in (given, by_chance))
    is_telling = found >= _FEWEST_FAR and expected >= _FAR_SHARE / 5 * len(x)
    return min(1, found / expected) if is_telling else 0
