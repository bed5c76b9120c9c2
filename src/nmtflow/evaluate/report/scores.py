"""Arranges the scores in tables of systems, and writes them as text, CSV, Markdown or LaTeX."""

import csv
import io
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain
from statistics import fmean, stdev
from typing import Any, NamedTuple

from tabulate import tabulate

from nmtflow.config import migrations
from nmtflow.evaluate.marks import Marks, legend, listed, merit
from nmtflow.evaluate.metrics import METRICS
from nmtflow.evaluate.report import escaping
from nmtflow.evaluate.report.run import ReportedModel, Run, grouped

LEVEL = 0.05
ABOUT_SEEDS = "Several runs give the mean ± the standard deviation over their seeds."

_CSV_COLUMNS = "name set metric score sd runs p against source target signature"


@dataclass(frozen=True)
class Verdict:
    """A verdict says how a system compares with the baseline."""

    kind: str
    """One of `better`, `worse` or `unclear`."""
    words: str


def verdict(test: Mapping[str, float], metrics: Sequence[str]) -> Verdict:
    """Return the verdict for one set's differences and p-values from comparison.json."""
    gains = {metric: METRICS[metric].sign * test[f"{metric}_difference"] for metric in metrics}
    if not any(gains.values()):
        return Verdict("unclear", "The same output" if test.get("equal") else "The same scores")
    significant = {
        METRICS[metric].title: "better" if gain > 0 else "worse"
        for metric, gain in gains.items()
        if gain and test[f"{metric}_p"] < LEVEL
    }
    if not significant:
        return Verdict("unclear", "Could be chance")
    (kind, *other_kinds), titles = set(significant.values()), listed(list(significant))
    if other_kinds:
        return Verdict("unclear", f"{titles} disagree")
    return Verdict(kind, kind.title() + f" by {titles} only" * (len(significant) < len(metrics)))


@dataclass(frozen=True, eq=False)
class System:
    """A system is the runs that differ only in their seed, or translations made elsewhere."""

    name: str
    runs: Sequence[Run]
    main: str
    """The metric that ranks."""

    @property
    def models(self) -> list[ReportedModel]:
        return [run for run in self.runs if isinstance(run, ReportedModel)]

    @property
    def trainings(self) -> list[str]:
        return [model.trained_as for model in self.models]

    @property
    def has_one_seed(self) -> bool:
        """Whether it was trained here, and only once."""
        return len(self.models) == 1 and bool(self.models[0].training.get("step"))

    def marks(self, held_out: str) -> Marks:
        return Marks(self.name, held_out, [run.scores[held_out] for run in self.runs])

    def _on_dev(self, run: Run) -> float:
        """A direction without dev goes by the mean of the others."""
        return merit(run.scores.get("dev") or run.stored["dev"], self.main)

    @property
    def on_dev(self) -> float:
        """Higher for a better system."""
        return fmean(map(self._on_dev, self.runs))

    @cached_property
    def chosen(self) -> Run:
        """The run that is best on dev."""
        return max(self.runs, key=self._on_dev) if len(self.runs) > 1 else self.runs[0]


@dataclass(frozen=True)
class Row:
    """A row holds one system's scores on one held-out set."""

    system: System
    held_out: str
    test: Mapping[str, float] | None
    """The significance test against the baseline, if there is one."""
    verdict: Verdict | None

    @property
    def marks(self) -> Marks:
        return self.system.marks(self.held_out)

    @property
    def named_marks(self) -> Marks:
        """The same, for a text that speaks of several directions."""
        return replace(self.marks, held_out=self.system.runs[0].scored(self.held_out).name)

    def field(self, name: str) -> list[Any]:
        """Return one field of scores.json for each run."""
        return [run.scores[self.held_out][name] for run in self.system.runs]

    def mean(self, metric: str) -> float:
        return fmean(self.field(metric))

    def deviation(self, metric: str) -> float | None:
        """Return the sample standard deviation of the runs' scores, if there are several."""
        return stdev(self.field(metric)) if len(self.system.runs) > 1 else None

    @property
    def lines(self) -> int:
        return int(self.field("lines")[0])

    @property
    def interval(self) -> tuple[float, float]:
        """The first metric's 95% confidence interval, for a typical run."""
        main = self.system.main
        return self.mean(main) - self.mean(f"{main}_ci"), self.mean(main) + self.mean(f"{main}_ci")


@dataclass(frozen=True)
class Table:
    rows: list[Row]

    @property
    def legend(self) -> list[str]:
        return list(legend([row.marks for row in self.rows]))

    @cached_property
    def _ends(self) -> list[float]:
        ends = (e for row in self.rows for e in (*row.interval, *row.field(row.system.main)))
        return sorted(ends)

    def position(self, score: float) -> float:
        """Return where a score lies, in percent, on a scale that holds every run and interval."""
        low, high = self._ends[0], self._ends[-1]
        return round(100 * (score - low) / (high - low), 1) if high > low else 50

    def signatures(self, metric: str) -> list[str]:
        return list(dict.fromkeys(s for row in self.rows for s in row.field(f"{metric}_signature")))


@dataclass(frozen=True)
class Direction:
    """The systems that translate from one language into another. The first is the baseline."""

    systems: list[System]
    tables: dict[str, Table]
    """There is one for each held-out set. The test set comes first and the dev set last."""

    @property
    def first(self) -> Run:
        return self.systems[0].runs[0]

    @property
    def rows(self) -> list[Row]:
        return [row for table in self.tables.values() for row in table.rows]

    @cached_property
    def ranked(self) -> list[System]:
        """Our own systems, with the best on dev first. No test score has a say."""
        ours = (system for system in self.systems if system.models)
        return sorted(ours, key=lambda system: -system.on_dev)

    @cached_property
    def best(self) -> System | None:
        """The first of several that are ranked, unless it is no better than its source."""
        if len(self.ranked) < 2:
            return None
        marks = map(self.ranked[0].marks, self.tables.keys() & {"dev", "test"})
        return None if any(each.as_good_by_copying for each in marks) else self.ranked[0]

    @property
    def by_set(self) -> Table:
        """A row for each set, for a system that is alone in its direction."""
        return Table([table.rows[0] for table in self.tables.values()])


def _with_marks(found: Verdict, own: Marks, baseline: Marks) -> Verdict:
    """Return the verdict, unless its winner has seen more lines or is no better than its source."""
    winner, loser = (own, baseline) if found.kind == "better" else (baseline, own)
    if found.kind != "unclear" and winner.seen > loser.seen:
        return Verdict("unclear", f"Unclear, since {winner.system} has seen more lines")
    if found.kind == "better" and own.as_good_by_copying:
        return Verdict("unclear", "Ahead, but no better than the source")
    return found


def in_order(sets: Iterable[str]) -> list[str]:
    return sorted(sets, key=lambda name: (name != "test", name == "dev"))


def _direction(runs: list[Run], comparison: Mapping[str, Any], metrics: Sequence[str]) -> Direction:
    by_name: dict[str, list[Run]] = {}
    for run in runs:
        by_name.setdefault(getattr(run, "system", "") or run.name, []).append(run)
    systems = [System(name, own, metrics[0]) for name, own in by_name.items()]
    tests = migrations.comparison(dict(comparison))["systems"]
    sets = dict.fromkeys(held_out for run in runs for held_out in run.scores)
    tables = {}
    for held_out in in_order(sets):
        rows = []
        for system in (each for each in systems if held_out in each.runs[0].scores):
            filed_as = system.name + system.runs[0].scored(held_out).ending
            test = tests.get(filed_as, {}).get("sets", {}).get(held_out)
            marks = (each.marks(held_out) for each in (system, systems[0]))
            found = _with_marks(verdict(test, metrics), *marks) if test else None
            rows.append(Row(system, held_out, test, found))
        tables[held_out] = Table(rows)
    return Direction(systems, tables)


def directions(
    runs: Sequence[Run], comparison: Mapping[str, Any], metrics: Sequence[str]
) -> list[Direction]:
    """Arrange the runs. `comparison` is the content of comparison.json, or is empty."""
    every: list[Run] = [each for run in runs for each in run.in_each_direction()]
    return [_direction(group, comparison, metrics) for group in grouped(every, "direction")]


class Printed(NamedTuple):
    """One table as plain text, which each format escapes and lays out in its own way."""

    title: str
    rows: list[list[str]]
    """The first is the header."""
    notes: list[str]
    signatures: list[tuple[str, str]]
    bold: Collection[tuple[int, int]] = ()
    """The row and the column of each cell that has the best score."""

    def cells(self, escaped: Callable[[str], str], bold: str) -> list[list[str]]:
        """Return the rows in one format, whose bold text has the pattern `bold`."""
        return [
            [(bold if (r, c) in self.bold else "%s") % escaped(text) for c, text in enumerate(row)]
            for r, row in enumerate(self.rows)
        ]


def cell(row: Row, metric: str, tested: bool = True) -> str:
    shown, deviation = METRICS[metric].shown, row.deviation(metric)
    is_significant = (
        tested and row.test and row.test[f"{metric}_p"] < LEVEL and row.test[f"{metric}_difference"]
    )
    spread = "" if deviation is None else f" ± {shown(deviation)}"
    return shown(row.mean(metric)) + spread + "*" * bool(is_significant) + row.marks.after(metric)


def _notes(direction: Direction, rows: list[Row]) -> Iterator[str]:
    baseline = direction.systems[0]
    if any(len(row.system.runs) > 1 for row in rows):
        yield ABOUT_SEEDS
    if unseen := [e.system.name for e in rows if e.system.runs[0].scored(e.held_out).zero_shot]:
        yield f"This direction is zero-shot for {listed(unseen)}."
    if tested := [row for row in rows if row.test]:
        yield f"A * marks a difference from {baseline.name} with p < {LEVEL}."
        lone = (
            each for row in tested if len(row.system.runs) == 1 for each in (row.system, baseline)
        )
        if len(baseline.runs) == 1 and any(each.has_one_seed for each in lone):
            yield "Between single runs, that test leaves out what another seed would change."
    for row in (row for row in rows if row.test and row.test.get("equal")):
        yield f"{row.system.name} has the same output as {baseline.name}."
    if direction.best:
        yield f"{direction.best.name} is best on dev."


def _printed(directions: Sequence[Direction], metrics: Sequence[str]) -> Iterator[Printed]:
    header = ["System", "Runs", *(METRICS[metric].title for metric in metrics)]
    for direction in directions:
        languages = f"{direction.first.source} to {direction.first.target}"
        for name, table in direction.tables.items():
            rows = [
                [row.system.name, str(len(row.system.runs)), *(cell(row, m) for m in metrics)]
                for row in table.rows
            ]
            yield Printed(
                f"{languages}, on {name} ({table.rows[0].lines:,} lines)",
                [header, *rows],
                [*_notes(direction, table.rows), *table.legend],
                [(METRICS[m].title, each) for m in metrics for each in table.signatures(m)],
            )


def _alignment(rows: list[list[str]]) -> list[str]:
    """Scores are on the left, so that the marks after some of them do not shift their digits."""
    return ["right" if title == "Runs" else "left" for title in rows[0]]


def _laid_out(rows: list[list[str]], style: str) -> str:
    return tabulate(rows, "firstrow", style, disable_numparse=True, colalign=_alignment(rows))


def _text(table: Printed) -> list[str]:
    signatures = (f"{title}: {signature}" for title, signature in table.signatures)
    notes = ["The best score of a column is in square brackets."] * bool(table.bold) + table.notes
    return [table.title, "", _laid_out(table.cells(str, "[%s]"), "simple"), "", *notes, *signatures]


def _markdown(table: Printed) -> list[str]:
    rows = table.cells(escaping.markdown, "**%s**")
    notes = [escaping.markdown(" ".join(table.notes)), ""] if table.notes else []
    signatures = (f"- {title}: `{signature}`" for title, signature in table.signatures)
    return [
        f"**{escaping.markdown(table.title)}**",
        "",
        _laid_out(rows, "pipe"),
        "",
        *notes,
        *signatures,
    ]


def _latex(table: Printed) -> list[str]:
    """Return a table that needs no package."""
    cells = table.cells(escaping.latex, r"\textbf{%s}")
    header, *rows = (" & ".join(row) + r" \\" for row in cells)
    caption = escaping.latex(" ".join([f"{table.title}.", *table.notes]))
    signatures = (
        rf"{title}: \texttt{{{escaping.latex(signature)}}}\par"
        for title, signature in table.signatures
    )
    return [
        *(r"\begin{table}", r"\centering"),
        rf"\begin{{tabular}}{{{''.join(each[0] for each in _alignment(cells))}}}",
        *(r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"),
        rf"\caption{{{caption}}}",
        *(r"\scriptsize\raggedright", *signatures, r"\end{table}"),
    ]


def _csv_rows(direction: Direction, row: Row, metric: str) -> Iterator[list[object]]:
    """Yield the row of a score, with its marks in the signature, and any of the unseen lines."""
    marks, runs, deviation = row.marks, len(row.system.runs), row.deviation(metric)
    languages = direction.first.source, direction.first.target
    signature, unknown = (
        row.field(f"{metric}_signature")[0],
        "|training:unknown" * bool(marks.unknown),
    )
    yield [
        *(row.system.name, row.held_out, metric, round(row.mean(metric), 4)),
        *(deviation and round(deviation, 4), runs, row.test and row.test[f"{metric}_p"]),
        *(row.test and direction.systems[0].name, *languages),
        signature + f"|seen:{marks.seen}" * bool(marks.seen) + unknown,
    ]
    if metric in marks.unseen:
        yield [
            *(row.system.name, f"{row.held_out} (unseen)", metric, round(marks.unseen[metric], 4)),
            *(None, runs, None, None, *languages, signature + unknown),
        ]


def as_csv(rows: Iterable[Sequence[object]]) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerows(
        (escaping.spreadsheet(c) if isinstance(c, str) else c for c in r) for r in rows
    )
    return text.getvalue()


_STYLES: dict[str, Callable[[Printed], list[str]]] = {
    "text": _text,
    "markdown": _markdown,
    "latex": _latex,
}


def written(directions: Sequence[Direction], metrics: Sequence[str], style: str) -> str:
    """Return the scores in a style: `csv`, or one of those that have a table for each set."""
    if style == "csv":
        rows = (_csv_rows(d, row, m) for d in directions for row in d.rows for m in metrics)
        return as_csv([_CSV_COLUMNS.split(), *chain.from_iterable(rows)])
    return in_style(_printed(directions, metrics), style)


def in_style(tables: Iterable[Printed], style: str) -> str:
    return "\n".join("".join(f"{line}\n" for line in _STYLES[style](each)) for each in tables)
