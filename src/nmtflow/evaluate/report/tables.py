"""This module writes the tables of scores as text, CSV, Markdown or LaTeX."""

import csv
import io
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from tabulate import tabulate

from nmtflow.evaluate.metrics import METRICS
from nmtflow.evaluate.report import escaping
from nmtflow.evaluate.report.scores import LEVEL, Direction, Row

_CSV_COLUMNS = "name set metric score sd runs p against source target signature"


class _Printed(NamedTuple):
    """This is one table as plain text, which each format escapes and lays out in its own way."""

    title: str
    rows: list[list[str]]
    """The first is the header."""
    notes: list[str]
    signatures: list[tuple[str, str]]


def _cell(row: Row, metric: str) -> str:
    shown, deviation = METRICS[metric].shown, row.deviation(metric)
    is_significant = (
        row.test and row.test[f"{metric}_p"] < LEVEL and row.test[f"{metric}_difference"]
    )
    spread = "" if deviation is None else f" ± {shown(deviation)}"
    return shown(row.mean(metric)) + spread + "*" * bool(is_significant)


def _notes(direction: Direction, rows: list[Row]) -> Iterator[str]:
    baseline = direction.systems[0]
    if any(len(row.system.runs) > 1 for row in rows):
        yield "Several runs give the mean ± the standard deviation over their seeds."
    if tested := [row for row in rows if row.test]:
        yield f"A * marks a difference from {baseline.name} with p < {LEVEL}."
        lone = (
            each for row in tested if len(row.system.runs) == 1 for each in (row.system, baseline)
        )
        if len(baseline.runs) == 1 and any(each.has_one_seed for each in lone):
            yield "Between single runs, that test leaves out what another seed would change."
    for row in (row for row in rows if row.test and row.test.get("equal")):
        yield f"{row.system.name} has the same output as {baseline.name}."
    if len(direction.ranked) > 1:
        yield f"{direction.ranked[0].name} is best on dev."


def _printed(directions: Sequence[Direction], metrics: Sequence[str]) -> Iterator[_Printed]:
    header = ["System", "Runs", *(METRICS[metric].title for metric in metrics)]
    for direction in directions:
        languages = f"{direction.first.source} to {direction.first.target}"
        for name, table in direction.tables.items():
            rows = [
                [row.system.name, str(len(row.system.runs)), *(_cell(row, m) for m in metrics)]
                for row in table.rows
            ]
            yield _Printed(
                f"{languages}, on {name} ({table.rows[0].lines:,} lines)",
                [header, *rows],
                list(_notes(direction, table.rows)),
                [(METRICS[m].title, each) for m in metrics for each in table.signatures(m)],
            )


def _laid_out(rows: list[list[str]], style: str) -> str:
    alignment = ["left", "right", *["left"] * (len(rows[0]) - 2)]
    return tabulate(rows, "firstrow", style, disable_numparse=True, colalign=alignment)


def _text(table: _Printed) -> list[str]:
    signatures = (f"{title}: {signature}" for title, signature in table.signatures)
    return [table.title, "", _laid_out(table.rows, "simple"), "", *table.notes, *signatures]


def _markdown(table: _Printed) -> list[str]:
    rows = [list(map(escaping.markdown, row)) for row in table.rows]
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


def _latex(table: _Printed) -> list[str]:
    """Return a table that needs no package."""
    header, *rows = (" & ".join(map(escaping.latex, row)) + r" \\" for row in table.rows)
    caption = escaping.latex(" ".join([f"{table.title}.", *table.notes]))
    signatures = (
        rf"{title}: \texttt{{{escaping.latex(signature)}}}\par"
        for title, signature in table.signatures
    )
    return [
        *(r"\begin{table}", r"\centering"),
        rf"\begin{{tabular}}{{lr{'l' * (len(table.rows[0]) - 2)}}}",
        *(r"\hline", header, r"\hline", *rows, r"\hline", r"\end{tabular}"),
        rf"\caption{{{caption}}}",
        *(r"\scriptsize\raggedright", *signatures, r"\end{table}"),
    ]


def _csv(directions: Sequence[Direction], metrics: Sequence[str]) -> str:
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(_CSV_COLUMNS.split())
    for direction in directions:
        languages = direction.first.source, direction.first.target
        for row in (row for table in direction.tables.values() for row in table.rows):
            for metric in metrics:
                figures = row.mean(metric), row.deviation(metric)
                cells: list[object] = [row.system.name, row.held_out, metric]
                cells += [None if each is None else round(each, 4) for each in figures]
                cells += [len(row.system.runs), row.test and row.test[f"{metric}_p"]]
                cells += [row.test and direction.systems[0].name, *languages]
                cells += row.field(f"{metric}_signature")[:1]
                writer.writerow(escaping.spreadsheet(c) if isinstance(c, str) else c for c in cells)
    return text.getvalue()


_STYLES: dict[str, Callable[[_Printed], list[str]]] = {
    "text": _text,
    "markdown": _markdown,
    "latex": _latex,
}


def written(directions: Sequence[Direction], metrics: Sequence[str], style: str) -> str:
    """Return the scores in a style: `csv`, or one of those that have a table for each set."""
    if style == "csv":
        return _csv(directions, metrics)
    tables = (_STYLES[style](each) for each in _printed(directions, metrics))
    return "\n".join("".join(f"{line}\n" for line in lines) for lines in tables)
