"""This module reads TSV and CSV, and finds the header and the two columns of text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from nmtflow.data.archives import File
from nmtflow.data.block import DropReason, Record
from nmtflow.data.names import Languages
from nmtflow.data.read import columns as naming
from nmtflow.data.read.columns import Columns
from nmtflow.data.read.dialect import Dialect, Row, is_number, sniff, usual_width
from nmtflow.data.read.direction import Direction, is_language_field
from nmtflow.runtime.errors import UserError

MAX_TITLE_ROWS = 20
SAMPLE_LINES = 500
_SAMPLE_CHARACTERS = 10_000
_MAX_NAMES = 1000
_FEWEST_PAIRS = 3
_EXCELS_HINT = re.compile("sep=.?")
_NO_TEXT = re.compile("_ ?_ ?NULL ?_ ?_")  # In the TED talks of Qi et al. (2018).


@dataclass(frozen=True)
class Layout:
    """This says at which line a table's pairs start, and in which columns they are."""

    first_line: int
    width: int
    source: int
    target: int
    # The columns that are only padding. Text in one of them shows that its row has shifted.
    blank: Sequence[int] = ()
    header: Sequence[str] = ()
    direction: Direction | None = None

    def _is_header(self, fields: list[str]) -> bool:
        """Return whether a row repeats the header, as in files that were joined with `cat`."""
        if not self.header or _name(fields[self.target]) != self.header[self.target]:
            return False
        return _names(fields, len(self.header)) == self.header

    def records(self, file: File, rows: Iterable[Row]) -> Iterator[Record]:
        for row in rows:
            line, fields = row
            if line < self.first_line:
                continue
            fits = len(fields) == self.width
            if fits and not (self.blank and any(fields[i].strip() for i in self.blank)):
                if self._is_header(fields):
                    continue
                source, target = fields[self.source], fields[self.target]
                if self.direction:
                    tags = [fields[place] for place in self.direction.places]
                    yield self.direction.record(line, source, target, tags)
                else:
                    yield line, source, target, DropReason.NONE
            elif row.is_blank():
                yield line, "", "", DropReason.NONE
            else:
                yield line, " | ".join(fields), "", DropReason.MALFORMED
        if self.direction:
            self.direction.check(file)


def _name(field: str) -> str:
    return field.strip('\ufeff" ')


def _names(fields: list[str], width: int) -> list[str]:
    return list(map(_name, fields[:width]))


def named_header(rows: Sequence[Row], columns: Columns | None, languages: Languages) -> Row | None:
    """Return the row that names the columns, or None.

    Of several such rows it is the last, since a row of group names may stand above the real one.
    Rows of pairs may have the two languages among their values, and are no headers for that.
    """
    by_name = columns if columns and any(isinstance(c, str) for c in columns) else None
    found, full_rows, named_rows = None, 0, 0
    for row in rows[: MAX_TITLE_ROWS + 1]:
        names = row.fields[:_MAX_NAMES]
        named = naming.as_given(names, by_name) if by_name else naming.is_header(names, languages)
        # Right below several pairs, `Source` and `Target` are one more pair.
        if named and (by_name or full_rows < _FEWEST_PAIRS):
            found, named_rows = row, named_rows + 1
            if any(map(is_language_field, names)):
                return row
        elif found:
            break
        else:
            full_rows = full_rows + 1 if len(names) > 1 and all(map(str.strip, names)) else 0
    return found if named_rows <= _FEWEST_PAIRS else None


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


def _holds_ids(rows: Sequence[Row], column: int) -> bool:
    """Return whether a column has numbers or ids, below a row that may be a header."""
    filled = [field for row in rows if (field := row.fields[column].strip())]
    are_ids = [naming.is_id(field) or is_number(field) for field in filled]
    return len(filled) >= _FEWEST_PAIRS and all(are_ids[1:])


def _of_width(rows: Sequence[Row], width: int) -> list[Row]:
    return [row for row in rows if len(row.fields) == width and not row.is_blank()]


def _under_header(
    place: object, header: Row, rows: list[Row], columns: Columns | None, languages: Languages
) -> Layout:
    """Return the layout of a table that has a header."""
    # Only padding may set the header's width apart from the rows'.
    width, _ = usual_width(rows)
    named = max(i for i, name in enumerate(header.fields, 1) if name.strip())
    if width < named or any("".join(r.fields[named:]).strip() for r in _of_width(rows, width)):
        width = len(header.fields)
    names, full = _names(header.fields, width), _of_width(rows, width)
    chosen = (
        naming.as_given(names, columns)
        if columns
        else naming.by_name(header.fields[:_MAX_NAMES], languages)
    )
    # `id` and `no` are languages too.
    if not chosen or (not columns and any(_holds_numbers(full, column) for column in chosen)):
        raise naming.ask(place, header.fields, columns, languages)
    blank = () if columns else range(named, width)
    direction = Direction.among(names, chosen, languages)
    return Layout(header.line + 1, width, *chosen, blank, names, direction)


def _by_position(
    place: object, rows: list[Row], columns: Columns | None, languages: Languages
) -> Layout:
    """Return the layout of a table that has no header with names that we know."""
    width, _ = usual_width(rows)
    rows = _without_titles(rows, width)
    if not (full := _of_width(rows, width)):
        raise naming.ask(place, [], columns, languages)
    first, start = full[0].fields, rows[0].line
    # A word above a column of numbers shows a header, though its names mean nothing to us.
    for column, name in enumerate(first[:_MAX_NAMES]):
        if name.strip() and not is_number(name) and _holds_numbers(full[1:], column):
            start = full[0].line + 1
    used = [i for i in range(width)[:_MAX_NAMES] if any(row.fields[i].strip() for row in full)]
    chosen: tuple[int, int] | None = None
    if columns and all(isinstance(c, int) for c in columns):
        chosen = naming.as_given(first, columns)
    elif not columns and width <= _MAX_NAMES and 2 in (width, len(used)):
        chosen = (0, 1) if width == 2 else (used[0], used[1])
    names = [first[column] for column in chosen or ()]
    is_header = len(set(names)) == 2 and naming.is_foreign_header(names)
    if chosen and not columns:
        one_is_ids = sum(_holds_ids(full, column) for column in chosen) == 1
        in_others = is_header and all(map(naming.language_in, names))
        if one_is_ids or in_others or naming.names_a_language(names, languages):
            chosen = None
    if not chosen:
        raise naming.ask(place, first, columns, languages)
    blank = [] if columns else [i for i in range(width) if i not in chosen]
    if not is_header and start <= full[0].line:
        return Layout(start, width, *chosen, blank)
    header = _names(first, width)
    direction = Direction.among(header, chosen, languages)
    return Layout(full[0].line + 1, width, *chosen, blank, header, direction)


def layout_of(
    place: object, rows: list[Row], columns: Columns | None, languages: Languages
) -> Layout:
    """Return where the pairs are in a table that starts with `rows`. Messages call it `place`."""
    if header := named_header(rows, columns, languages):
        below = [row for row in rows if row.line > header.line]
        return _under_header(place, header, below, columns, languages)
    return _by_position(place, rows, columns, languages)


def _without_stray_quotes(file: File, dialect: Dialect, rows: Iterable[Row]) -> Iterator[Row]:
    for row in rows:
        if dialect.csv and (more := dialect.rows_inside(row)):
            raise UserError(
                f"{file} has a stray quote at line {row.line:,}, which joins the rows up to line "
                f'{row.line + more:,} into one.\nIn CSV, write a text with a quote as "He said '
                '""yes"".". Or save the table as TSV, in which quotes are text.'
            )
        yield row


def read(
    file: File, lines: Iterator[str], kind: str, columns: Columns | None, languages: Languages
) -> Iterator[Record]:
    """Yield a record for each row. The first lines decide the dialect and the columns."""
    start = list(islice(lines, SAMPLE_LINES))
    # Lines that are too long to be sentences would only slow the search for the layout.
    sample = [line if len(line) < _SAMPLE_CHARACTERS else "" for line in start]
    sample = sample if sum(map(bool, sample)) > 1 else start[:MAX_TITLE_ROWS]
    if not any(line.strip() for line in chain(start, lines)):
        return
    dialect = sniff(sample, kind, lambda rows: bool(named_header(rows, columns, languages)))
    if not dialect:
        raise UserError(
            f"{file} is not a table: its lines are not divided by tabs, commas, semicolons or "
            f"bars.\nIf it is one side of a corpus, call the two files NAME.{languages.source} and "
            f"NAME.{languages.target}, or give them as {{source: FILE, target: FILE}}."
        )
    layout = layout_of(file, list(dialect.rows(sample)), columns, languages)
    rows = _without_stray_quotes(file, dialect, dialect.rows(chain(start, lines)))
    yield from layout.records(file, rows)


def read_listed(lines: Iterable[str], columns: Sequence[int]) -> Iterator[Record]:
    """Yield the pairs of a public TSV file, whose columns its catalogue gives.

    Its rows may differ in their further fields, since the user could not mend them.
    """
    for number, line in enumerate(lines, 1):
        if len(fields := line.split("\t")) < max(columns):
            yield number, line, "", DropReason.MISSING_LANGUAGE if line else DropReason.NONE
            continue
        source, target = (fields[column - 1] for column in columns)
        if _NO_TEXT.search(source) or _NO_TEXT.search(target):
            yield number, source, target, DropReason.MISSING_LANGUAGE
        elif number > 1 or not naming.is_foreign_header([source, target]):
            yield number, source, target, DropReason.NONE
