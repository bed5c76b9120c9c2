"""The table that papers have: a row for each system, and a column for each direction and set."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from nmtflow.evaluate import marks
from nmtflow.evaluate.metrics import METRICS
from nmtflow.evaluate.report import scores
from nmtflow.evaluate.report.scores import LEVEL, Direction, Printed, Row

ZERO_SHOT = "§"


class Cell(NamedTuple):
    score: float
    text: str
    wrong_language: float | None = None


@dataclass(frozen=True)
class Column:
    held_out: str
    direction: Direction | None
    """The mean has none."""
    cells: dict[str, Cell]
    metric: str

    @property
    def title(self) -> str:
        first = self.direction and self.direction.first
        return f"{self.held_out} {f'{first.source}-{first.target}' if first else 'mean'}"

    def is_best(self, system: str) -> bool:
        """Whether a system has the best of several scores, as they are shown."""
        metric = METRICS[self.metric]
        shown = {
            n: metric.sign * round(each.score, metric.digits) for n, each in self.cells.items()
        }
        return len(shown) > 1 and shown.get(system) == max(shown.values())


def _is_zero_shot(row: Row) -> bool:
    return row.system.runs[0].scored(row.held_out).zero_shot


class WideTable:
    def __init__(self, directions: Sequence[Direction], metric: str, against: str = "") -> None:
        """A difference from the system `against` is marked where a row's test finds one."""
        self._metric, self._against = metric, against
        self._rows = [row for each in directions for row in each.rows]
        self.systems = list(dict.fromkeys(row.system.name for row in self._rows))
        sets = dict.fromkeys(name for each in directions for name in each.tables)
        self.columns = [
            c for name in scores.in_order(sets) for c in self._columns(directions, name)
        ]

    def _cell(self, row: Row) -> Cell:
        text = scores.cell(row, self._metric, bool(self._against)) + ZERO_SHOT * _is_zero_shot(row)
        return Cell(row.mean(self._metric), text, row.marks.wrong_language)

    def _columns(self, directions: Sequence[Direction], held_out: str) -> Iterator[Column]:
        averaged = []
        for each in (each for each in directions if held_out in each.tables):
            rows = each.tables[held_out].rows
            cells = {row.system.name: self._cell(row) for row in rows}
            yield Column(held_out, each, cells, self._metric)
            averaged += [cells] * (not all(_is_zero_shot(row) for row in rows))
        whole = (name for name in self.systems if all(name in cells for cells in averaged))
        means = {
            name: fmean(cells[name].score for cells in averaged) for name in whole if averaged[1:]
        }
        if means:
            shown = METRICS[self._metric].shown
            yield Column(
                held_out, None, {n: Cell(m, shown(m)) for n, m in means.items()}, self._metric
            )

    @property
    def notes(self) -> list[str]:
        notes = [scores.ABOUT_SEEDS] * any(len(row.system.runs) > 1 for row in self._rows)
        if self._against:
            notes.append(f"A * marks a difference from {self._against} with p < {LEVEL}.")
        if any(map(_is_zero_shot, self._rows)):
            notes.append(
                f"{ZERO_SHOT} is zero-shot: the system had no corpus in that direction. "
                "A mean leaves out the directions that are zero-shot for all."
            )
        return [*notes, *marks.legend([row.named_marks for row in self._rows])]

    def printed(self) -> Printed:
        title, header = METRICS[self._metric].title, [each.title for each in self.columns]
        rows = [
            [name, *(each.cells[name].text if name in each.cells else "–" for each in self.columns)]
            for name in self.systems
        ]
        bold = {
            (row, column)
            for row, name in enumerate(self.systems, 1)
            for column, each in enumerate(self.columns, 1)
            if each.is_best(name)
        }
        signed = (s for row in self._rows for s in row.field(f"{self._metric}_signature"))
        signatures = [(title, each) for each in dict.fromkeys(signed)]
        return Printed(title, [["System", *header], *rows], self.notes, signatures, bold)

    def written(self, style: str) -> str:
        if style != "csv":
            return scores.in_style([self.printed()], style)
        rows = (
            [
                name,
                *(round(c.cells[name].score, 4) if name in c.cells else None for c in self.columns),
            ]
            for name in self.systems
        )
        return scores.as_csv([["name", *(each.title for each in self.columns)], *rows])
