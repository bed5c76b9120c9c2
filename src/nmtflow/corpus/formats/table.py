"""This module reads TSV and CSV, and finds the header and the two columns of text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from nmtflow.corpus.block import DropReason, Record
from nmtflow.corpus.formats import columns as naming
from nmtflow.corpus.formats.columns import Columns
from nmtflow.corpus.formats.dialect import Row, is_number, sniff, usual_width
from nmtflow.corpus.names import Languages
from nmtflow.corpus.unpack import File
from nmtflow.errors import UserError

MAX_TITLE_ROWS = 20
_SAMPLE_LINES = 500
_SAMPLE_CHARACTERS = 10_000
_MAX_NAMES = 1000
_FEWEST_PAIRS = 3
_EXCELS_HINT = re.compile("sep=.?")


@dataclass(frozen=True)
class _Layout:
    """This says at which line a table's pairs start, and in which columns they are."""

    first_line: int
    width: int
    source: int
    target: int
    # The columns that are only padding. Text in one of them shows that its row has shifted.
    blank: Sequence[int] = ()

    def records(self, rows: Iterable[Row]) -> Iterator[Record]:
        for row in rows:
            line, fields = row
            if line < self.first_line:
                continue
            fits = len(fields) == self.width
            if fits and not (self.blank and any(fields[i].strip() for i in self.blank)):
                yield line, fields[self.source], fields[self.target], DropReason.NONE
            elif row.is_blank():
                yield line, "", "", DropReason.NONE
            else:
                yield line, " | ".join(fields), "", DropReason.MALFORMED


def _named_header(rows: Sequence[Row], columns: Columns | None, languages: Languages) -> Row | None:
    """Return the row that names the columns, or None.

    Of several such rows it is the last, since a row of group names may stand above the real one.
    """
    by_name = columns if columns and any(isinstance(c, str) for c in columns) else None
    found, full_rows = None, 0
    for row in rows[: MAX_TITLE_ROWS + 1]:
        names = row.fields[:_MAX_NAMES]
        named = naming.as_given(names, by_name) if by_name else naming.is_header(names, languages)
        # Right below several pairs, `Source` and `Target` are one more pair.
        if named and (by_name or full_rows < _FEWEST_PAIRS):
            found = row
        elif found:
            break
        else:
            full_rows = full_rows + 1 if len(names) > 1 and all(map(str.strip, names)) else 0
    return found


def _without_titles(rows: list[Row], width: int) -> list[Row]:
    """Return the rows of a table that has no header, without the titles above it.

    A title is told from a broken row by the blank row below it.
    """
    start, titled = 0, False
    for number, row in enumerate(rows[:MAX_TITLE_ROWS]):
        if row.is_blank():
            start = number + 1 if titled else start
        elif _EXCELS_HINT.fullmatch("".join(row.fields)):
            start = number + 1
        elif len(row.fields) == width:
            break
        else:
            titled = True
    return rows[start:]


def _holds_numbers(rows: Sequence[Row], column: int) -> bool:
    return len(rows) >= _FEWEST_PAIRS and all(is_number(row.fields[column]) for row in rows)


def _of_width(rows: Sequence[Row], width: int) -> list[Row]:
    return [row for row in rows if len(row.fields) == width and not row.is_blank()]


def _under_header(
    file: File, header: Row, rows: list[Row], columns: Columns | None, languages: Languages
) -> _Layout:
    """Return the layout of a table that has a header."""
    # Only padding may set the header's width apart from the rows'.
    width, _ = usual_width(rows)
    named = max(i for i, name in enumerate(header.fields, 1) if name.strip())
    if width < named or any("".join(r.fields[named:]).strip() for r in _of_width(rows, width)):
        width = len(header.fields)
    if columns:
        if chosen := naming.as_given(header.fields[:width], columns):
            return _Layout(header.line + 1, width, *chosen)
    else:
        chosen = naming.by_name(header.fields[:_MAX_NAMES], languages)
        # `id` and `no` are languages too.
        if chosen and not any(_holds_numbers(_of_width(rows, width), column) for column in chosen):
            return _Layout(header.line + 1, width, *chosen, range(named, width))
    raise naming.ask(file, header.fields, columns, languages)


def _by_position(
    file: File, rows: list[Row], columns: Columns | None, languages: Languages
) -> _Layout:
    """Return the layout of a table that has no header with names that we know."""
    width, _ = usual_width(rows)
    rows = _without_titles(rows, width)
    if not (full := _of_width(rows, width)):
        raise naming.ask(file, [], columns, languages)
    first, start = full[0].fields, rows[0].line
    # A word above a column of numbers shows a header, though its names mean nothing to us.
    for column, name in enumerate(first[:_MAX_NAMES]):
        if name.strip() and not is_number(name) and _holds_numbers(full[1:], column):
            start = full[0].line + 1
    if columns:
        if all(isinstance(c, int) for c in columns) and (chosen := naming.as_given(first, columns)):
            return _Layout(start, width, *chosen)
    elif width <= _MAX_NAMES:
        used = [i for i in range(width) if width <= 2 or any(r.fields[i].strip() for r in full)]
        blank = [i for i in range(width) if i not in used]
        if len(used) == 2 and not naming.names_a_language([first[i] for i in used], languages):
            return _Layout(start, width, used[0], used[1], blank)
    raise naming.ask(file, first, columns, languages)


def read(
    file: File, lines: Iterator[str], kind: str, columns: Columns | None, languages: Languages
) -> Iterator[Record]:
    """Yield a record for each row. The first lines decide the dialect and the columns."""
    start = list(islice(lines, _SAMPLE_LINES))
    # Lines that are too long to be sentences would only slow the search for the layout.
    sample = [line if len(line) < _SAMPLE_CHARACTERS else "" for line in start]
    sample = sample if sum(map(bool, sample)) > 1 else start[:MAX_TITLE_ROWS]
    if not any(line.strip() for line in chain(start, lines)):
        return
    dialect = sniff(sample, kind, lambda rows: bool(_named_header(rows, columns, languages)))
    if not dialect:
        raise UserError(
            f"{file} is not a table: its lines are not divided by tabs, commas, semicolons or "
            f"bars.\nIf it is one side of a corpus, call the two files NAME.{languages.source} and "
            f"NAME.{languages.target}, or give them as {{source: FILE, target: FILE}}."
        )
    rows = list(dialect.rows(sample))
    if header := _named_header(rows, columns, languages):
        below = [row for row in rows if row.line > header.line]
        layout = _under_header(file, header, below, columns, languages)
    else:
        layout = _by_position(file, rows, columns, languages)
    yield from layout.records(dialect.rows(chain(start, lines)))
