"""sacreBLEU's TER, with the same counts, but in much less time on long lines.

TER tries up to 1,000 shifts of words in a line, and sacreBLEU finds the edit distance of the whole
line for each. A shift changes only a few rows of that table, so only those are found again here.
"""

import math
from functools import cached_property
from typing import Any

import numpy as np
import sacrebleu
from numpy.typing import NDArray
from sacrebleu.metrics.lib_ter import _BEAM_WIDTH, _MAX_SHIFT_CANDIDATES, _shift

from nmtflow.runtime.errors import UserError

MOST_WORDS = 1500
"""The search for shifts still takes time that grows with the square of a line's length."""
_FEWEST_WORDS = 50  # In a shorter line, sacreBLEU's own loop is as quick.
_UNREACHABLE = 2**29

Row = NDArray[np.int32]
"""The distances to each prefix of the reference, after one cell that is always unreachable."""


def _next_row(above: Row, differs: NDArray[np.bool_], low: int, high: int) -> Row:
    """Return the next row, in which only the columns from `low` up to `high` can be reached."""
    costs = np.minimum(above[low:high] + differs[low:high], above[low + 1 : high + 1] + 1)
    row, steps = np.full_like(above, _UNREACHABLE), np.arange(high - low)
    row[low + 1 : high + 1] = np.minimum.accumulate(costs - steps) + steps
    return row


class _Shifted:
    """The edit distance of `words` to a reference, and that of any of their shifts."""

    def __init__(self, words: list[str], reference: list[str]) -> None:
        self._words, self._reference, self._columns = words, reference, len(reference) + 1
        ids = {word: number for number, word in enumerate({*words, *reference})}
        padded = np.array([-1, *(ids[word] for word in reference), -1])
        self._differs = {word: padded != ids[word] for word in set(words)}

    def _band(self, row: int) -> tuple[int, int]:
        """Return the columns of a row that sacreBLEU's beam reaches."""
        ratio = len(self._reference) / len(self._words)
        width = math.ceil(ratio / 2 + _BEAM_WIDTH) if ratio / 2 > _BEAM_WIDTH else _BEAM_WIDTH
        middle, is_outer = math.floor(row * ratio), row in (0, len(self._words))
        high = self._columns if is_outer else min(self._columns, middle + width)
        return max(0, middle - width), high

    def _first_row(self, columns: int) -> Row:
        row = np.full(self._columns + 1, _UNREACHABLE, np.int32)
        row[1 : columns + 1] = range(columns)
        return row

    @cached_property
    def _from_start(self) -> list[Row]:
        rows = [self._first_row(self._columns)]
        for number, word in enumerate(self._words, 1):
            rows.append(_next_row(rows[-1], self._differs[word], *self._band(number)))
        return rows

    @cached_property
    def _to_end(self) -> list[Row]:
        """The same table for both lines backwards, and so with its columns mirrored."""
        rows = [self._first_row(self._columns - self._band(len(self._words))[0])]
        for number, word in reversed(list(enumerate(self._words))):
            high, low = (self._columns - each for each in self._band(number))
            rows.append(_next_row(rows[-1], self._differs[word][::-1], low, high))
        return rows[::-1]

    def _trace(self) -> str:
        """Return the edits in sacreBLEU's letters, and with its choice between equal ones."""
        rows, row, column, edits = self._from_start, len(self._words), len(self._reference), []
        while row or column:
            distance = rows[row][column + 1]
            differs = row and self._differs[self._words[row - 1]][column]
            if row and rows[row - 1][column] + differs == distance:
                row, column, edit = row - 1, column - 1, "s" if differs else " "
            elif row and rows[row - 1][column + 1] + 1 == distance:
                row, edit = row - 1, "d"
            else:
                column, edit = column - 1, "i"
            edits.append(edit)
        return "".join(reversed(edits))

    def __call__(self, shifted: list[str]) -> tuple[int, str]:
        """Return the distance, and for the unshifted words also the edits."""
        if shifted is self._words:
            return int(self._from_start[-1][-1]), self._trace()
        moved = [n for n, word in enumerate(shifted) if word != self._words[n]] or [0]
        row, end = self._from_start[moved[0]], moved[-1] + 1
        for number in range(moved[0], end):
            row = _next_row(row, self._differs[shifted[number]], *self._band(number + 1))
        return int((row[1:] + self._to_end[end][:0:-1]).min()), ""


def _edits(words: list[str], reference: list[str]) -> int:
    shifts = tried = 0
    while True:
        distance = _Shifted(words, reference)
        gain, shifted, tried = _shift(words, reference, distance, tried)
        if gain <= 0 or tried >= _MAX_SHIFT_CANDIDATES:
            return shifts + distance(words)[0]
        shifts, words = shifts + 1, shifted


class TER(sacrebleu.TER):
    def _compute_segment_statistics(self, hypothesis: str, ref_kwargs: dict[str, Any]) -> Any:
        words, references = hypothesis.split(), ref_kwargs["ref_words"]
        if (longest := max(map(len, [words, *references]))) > MOST_WORDS:
            raise UserError(
                f"TER takes lines of up to {MOST_WORDS:,} words, and one has {longest:,}: "
                f"{hypothesis[:40]}…\nSplit that line, or take `ter` out of `metrics`."
            )
        if len(words) < _FEWEST_WORDS or not all(references):
            return super()._compute_segment_statistics(hypothesis, ref_kwargs)
        edits = min(_edits(words, reference) for reference in references)
        return [edits, sum(map(len, references)) / len(references)]
