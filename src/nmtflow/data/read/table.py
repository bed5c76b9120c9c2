"""Reads TSV and CSV: finds the separator and the quoting, then the header and the two texts."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, tee
from operator import itemgetter
from typing import NamedTuple

from nmtflow.data.block import DropReason, Record
from nmtflow.data.identify import LanguageIdentifier
from nmtflow.data.normalize import QUOTED, unquoted
from nmtflow.data.options import MAX_LINE_BYTES
from nmtflow.data.read import columns
from nmtflow.data.read.columns import MAX_NAMES, Chooser, Selection, is_id
from nmtflow.runtime.errors import UserError

SAMPLE_LINES = 500
FEWEST_ROWS = 3
"""Fewer rows than this show no pattern."""

_MAX_TITLE_ROWS = 20
_SAMPLE_CHARACTERS = 10_000
_MANY_LINES = 10
_FEWEST_IDENTIFIED, _SAMPLES = 20, 4
_MOST_LINES_IN_A_TSV_ROW = 200
_NUMBER = re.compile(r"[-+]?\d*+[.,]?\d*+(?<=\d)(e[-+]?\d+)?", re.IGNORECASE)
_OPEN_QUOTE = re.compile(r'"(?<![^\t]")(?:[^"\t]|"")*+(?:\t|$)')
_EXCELS_HINT = re.compile("sep=.?")
_NO_TEXT = re.compile("_ ?_ ?NULL ?_ ?_")  # In the TED talks of Qi et al. (2018).


class Row(NamedTuple):
    """One row of a table. A line whose quotes are broken has no fields."""

    line: int
    fields: list[str]

    def is_blank(self) -> bool:
        return bool(self.fields) and not "".join(self.fields).strip(" \t\r\x1a\0\xa0")


def is_number(field: str) -> bool:
    return bool(_NUMBER.fullmatch(field.strip()))


def usual_width(rows: Iterable[Row]) -> tuple[int, float]:
    """Return the most common number of fields above one, and the share of rows that have it."""
    widths = Counter(len(row.fields) for row in rows if not row.is_blank())
    common = [(width, count / widths.total()) for width, count in widths.most_common() if width > 1]
    return common[0] if common else (1, 0)


@dataclass(frozen=True)
class Dialect:
    """How a table is cut into fields.

    With `csv`, quoting follows CSV's rules. Otherwise a quote is text, unless the file is `quoted`
    or the quotes hold together a row of `width` fields that has a line break or a tab in a text.
    """

    separator: str
    csv: bool = False
    quoted: bool = False
    width: int = 0

    def rows(self, lines: Iterable[str]) -> Iterator[Row]:
        return self._csv_rows(lines) if self.csv else self._plain_rows(lines)

    def fields(self, line: str) -> list[str]:
        return next(self._csv_rows([line])).fields if self.csv else line.split(self.separator)

    def _plain_rows(self, lines: Iterable[str]) -> Iterator[Row]:
        numbered = tee(enumerate(lines, 1))[0]  # A further `tee` of this one looks ahead.
        for number, line in numbered:
            if self.width and '"' in line and _OPEN_QUOTE.search(line):
                later = islice(tee(numbered)[1], _MOST_LINES_IN_A_TSV_ROW)
                if fields := self._joined(chain([line], (text for _, text in later))):
                    for _ in range("".join(fields).count("\n")):
                        next(numbered)
                    yield Row(number, fields)
                    continue
            fields = line.split(self.separator)
            yield Row(number, list(map(unquoted, fields)) if self.quoted else fields)

    def _joined(self, lines: Iterable[str]) -> list[str]:
        """Return the quoted row that these lines start with, or nothing if its quote is text."""
        fields = next(self._csv_rows(lines)).fields
        swallows_rows = any("\n" in field and self.separator in field for field in fields)
        return fields if len(fields) == self.width and not swallows_rows else []

    def _csv_rows(self, lines: Iterable[str]) -> Iterator[Row]:
        csv.field_size_limit(MAX_LINE_BYTES)
        # To `csv`, a lone CR ends a row.
        ended = (line.replace("\r", " ") + "\n" for line in lines)
        reader = csv.reader(ended, delimiter=self.separator, skipinitialspace=True, strict=True)
        while True:
            first = reader.line_num + 1
            try:
                yield Row(first, next(reader) or [""])
            except StopIteration:
                return
            except csv.Error:  # A quote that is never closed takes the next lines with it.
                yield from (Row(number, []) for number in range(first, reader.line_num + 1))


def _plain_dialect(separator: str, sample: Sequence[str]) -> Dialect:
    """Return the dialect of TSV, which has no quoting unless the sample shows otherwise."""
    rows = [line.split(separator) for line in sample if separator in line]
    texts = [field for row in rows for field in row if field.strip() and not is_number(field)]
    # Some programs put quotes around every text, and sentences never do.
    quoted = len(rows) >= FEWEST_ROWS and all(map(QUOTED.fullmatch, texts))
    if separator != "\t":
        return Dialect(separator, quoted=quoted)
    width, _ = usual_width(Dialect(separator, csv=True).rows(sample))
    fields = [field for row in Dialect(separator, width=width).rows(sample) for field in row.fields]
    return Dialect(separator, quoted=quoted or "\n" in "".join(fields), width=width)


def _sniff(chooser: Chooser, sample: Sequence[str], kind: str) -> Dialect | None:
    """Return the dialect that cuts the first lines most evenly, or None if they are not a table.

    clevercsv takes the commas of sentences for separators, takes one side of a corpus for a table,
    and does not know `|||`.
    """
    text = "\n".join(sample)
    if kind in ("tsv", "tab") and "\t" in text:
        return _plain_dialect("\t", sample)
    # A .csv with tabs may have quoting, or be Tatoeba's, which has none.
    dialects = [Dialect("\t", csv=True)] if kind == "csv" else []
    dialects += [_plain_dialect(separator, sample) for separator in ("\t", "|||")]
    dialects += [Dialect(separator, csv=True) for separator in ";|,"]
    ranked = []
    for preference, dialect in enumerate(dialects):
        if (separator := dialect.separator) not in text:
            continue
        rows = list(dialect.rows(sample))
        header, (_, even) = bool(named_header(chooser, rows)), usual_width(rows)
        # A comma or a semicolon that is punctuation has a space after it.
        spaced = text.count(f"{separator} ") / text.count(separator) if separator in ",;" else 0
        if header or (even and kind == "csv") or (even >= 0.5 and spaced < 0.9):
            ranked.append(((header, even - spaced / 2, -preference), dialect))
    return max(ranked, key=lambda item: item[0])[1] if ranked else None


def _name(field: str) -> str:
    return field.strip('\ufeff" ')


@dataclass(frozen=True)
class Layout:
    """At which line a table's pairs start, and in which columns they are."""

    first_line: int
    width: int
    selection: Selection
    blank: Sequence[int]
    """The columns that are only padding. Text in one of them shows that its row has shifted."""
    header: Sequence[str]

    def records(self, rows: Iterable[Row]) -> Iterator[Record]:
        pick, header = itemgetter(*self.selection.places), self.header
        target = self.selection.places[1]
        for row in rows:
            line, fields = row
            if line < self.first_line:
                continue
            fits = len(fields) == self.width
            if fits and not (self.blank and any(fields[i].strip() for i in self.blank)):
                # Files that were joined with `cat` repeat their header.
                may_be_header = header and _name(fields[target]) == header[target]
                if not (may_be_header and list(map(_name, fields)) == header):
                    yield self.selection.record(line, pick(fields))
            elif row.is_blank():
                yield line, "", "", DropReason.NONE
            else:
                yield line, " | ".join(fields), "", DropReason.MALFORMED


def named_header(chooser: Chooser, rows: Sequence[Row]) -> Row | None:
    """Return the row that names the columns, or None.

    Of several such rows it is the last, since a row of group names may stand above the real one.
    Rows of pairs may have the two languages among their values, and are no headers for that.
    """
    found, full_rows, named_rows = None, 0, 0
    for row in rows[: _MAX_TITLE_ROWS + 1]:
        names = row.fields[:MAX_NAMES]
        # Right below several pairs, `Source` and `Target` are one more pair.
        if chooser.is_header(names) and (chooser.is_given_names or full_rows < FEWEST_ROWS):
            found, named_rows = row, named_rows + 1
            if any(columns.language_role(name) is not None for name in names):
                return row
        elif found:
            break
        else:
            full_rows = full_rows + 1 if len(names) > 1 and all(map(str.strip, names)) else 0
    return found if named_rows <= FEWEST_ROWS else None


def _without_titles(rows: list[Row], width: int) -> list[Row]:
    """Return the rows of a table that has no header, without the titles above it.

    A title is told from a broken row by the blank row below it.
    """
    start, titled = 0, False
    for number, row in enumerate(rows[:_MAX_TITLE_ROWS]):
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
    return len(rows) >= FEWEST_ROWS and all(is_number(row.fields[column]) for row in rows)


def _holds_ids(rows: Sequence[Row], column: int) -> bool:
    """Return whether a column has numbers or ids, below a row that may be a header."""
    filled = [field for row in rows if (field := row.fields[column].strip())]
    return len(filled) >= FEWEST_ROWS and all(is_id(each) or is_number(each) for each in filled[1:])


def _of_width(rows: Sequence[Row], width: int) -> list[Row]:
    return [row for row in rows if len(row.fields) == width and not row.is_blank()]


def _by_language(chooser: Chooser, rows: Sequence[Row]) -> tuple[int, int] | None:
    """Return the columns of our two languages, if each is surely in one and in no other."""
    if chooser.columns or len(rows) < _FEWEST_IDENTIFIED or len(rows[0].fields) > MAX_NAMES:
        return None
    found: tuple[list[int], list[int]] = ([], [])
    for place, column in enumerate(zip(*(row.fields for row in rows), strict=True)):
        # Credits and labels may be English too, but they all start alike.
        if 10 * len({field[:10] for field in column}) <= len(column):
            continue
        # Several rows together, since one short sentence shows no language.
        texts = [" ".join(column[start::_SAMPLES]) for start in range(_SAMPLES)]
        for places, language in zip(found, chooser.languages, strict=True):
            count = sum(map(LanguageIdentifier(language).confirms, texts))
            if 0 < count < _SAMPLES:
                return None
            places += [place] * bool(count)
    source, target = found
    is_sure = len(source) == len(target) == 1 and source != target
    return (source[0], target[0]) if is_sure else None


def _under_header(chooser: Chooser, header: Row, rows: list[Row]) -> Layout:
    # Only padding may set the header's width apart from the rows'.
    width, _ = usual_width(rows)
    named = max(i for i, name in enumerate(header.fields, 1) if name.strip())
    if width < named or any("".join(r.fields[named:]).strip() for r in _of_width(rows, width)):
        width = len(header.fields)
    names, full = list(map(_name, header.fields[:width])), _of_width(rows, width)
    chosen = chooser.choose(names) or _by_language(chooser, full)
    # `id` and `no` are languages too.
    if not chosen or (not chooser.columns and any(_holds_numbers(full, each) for each in chosen)):
        raise chooser.ask(header.fields)
    blank = () if chooser.columns else range(named, width)
    names += [""] * (width - len(names))
    return Layout(header.line + 1, width, Selection(chooser, names, chosen), blank, names)


def _two_unnamed(chooser: Chooser, rows: list[Row]) -> tuple[int, int] | None:
    """Return the only two columns that are in use, unless they seem to hold something else."""
    first = rows[0].fields
    used = [i for i in range(len(first))[:MAX_NAMES] if any(row.fields[i].strip() for row in rows)]
    used = [0, 1] if len(first) == 2 else used
    if len(used) != 2 or len(first) > MAX_NAMES:
        return None
    names = [first[column] for column in used]
    one_is_ids = sum(_holds_ids(rows, column) for column in used) == 1
    in_others = columns.is_foreign_header(names) and all(map(columns.language_in, names))
    return None if one_is_ids or in_others or chooser.may_name_one(names) else (used[0], used[1])


def _by_position(chooser: Chooser, rows: list[Row]) -> Layout:
    """Return the layout of a table that has no header with names that we know."""
    width, _ = usual_width(rows)
    rows = _without_titles(rows, width)
    if not (full := _of_width(rows, width)):
        raise chooser.ask([])
    first = full[0].fields
    chosen = chooser.choose(first) if chooser.columns else _two_unnamed(chooser, full)
    # A first row without punctuation might be a header whose names mean nothing to us.
    if not chosen and not all(re.fullmatch(r"[\w ()-]*", field) for field in first):
        chosen = _by_language(chooser, full)
    if not chosen or chooser.is_given_names:
        raise chooser.ask(first)
    # A word above a column of numbers shows a header, though its names mean nothing to us.
    is_header = columns.is_foreign_header([first[column] for column in chosen]) or any(
        name.strip() and not is_number(name) and _holds_numbers(full[1:], column)
        for column, name in enumerate(first[:MAX_NAMES])
    )
    header = list(map(_name, first)) if is_header else []
    start = full[0].line + 1 if is_header else rows[0].line
    unused = [i for i in range(width)[:MAX_NAMES] if not any(row.fields[i].strip() for row in full)]
    blank = [] if chooser.columns else [i for i in unused if i not in chosen]
    return Layout(start, width, Selection(chooser, header, chosen), blank, header)


def layout_of(chooser: Chooser, rows: list[Row]) -> Layout:
    """Return where the pairs are in a table that starts with `rows`."""
    if header := named_header(chooser, rows):
        return _under_header(chooser, header, [row for row in rows if row.line > header.line])
    return _by_position(chooser, rows)


def _joins_rows(row: Row, separator: str) -> bool:
    """Return whether the lines of a row of CSV each look like a whole row, as a text's do not."""
    lines = [line for line in separator.join(row.fields).split("\n") if line.strip()]
    is_lopsided = len(lines) >= _MANY_LINES and sum("\n" in each for each in row.fields) == 1
    # As punctuation, a separator has a space or a quote after it, or stands inside a number.
    mark = re.escape(separator)
    between = mark if is_lopsided else rf"{mark}(?=[^\s\"'”’»])(?!(?<=\d{mark})\d)"
    whole = sum(len(re.findall(between, line)) >= len(row.fields) - 1 for line in lines)
    return len(row.fields) > 1 and len(lines) > 1 and whole >= 0.9 * len(lines)


def _without_stray_quotes(chooser: Chooser, rows: Iterable[Row], separator: str) -> Iterator[Row]:
    for row in rows:
        if (more := "".join(row.fields).count("\n")) and _joins_rows(row, separator):
            raise UserError(
                f"{chooser} has a stray quote at line {row.line:,}, which joins the rows up to "
                f'line {row.line + more:,} into one.\nIn CSV, write a text with a quote as "He '
                'said ""yes"".". Or save the table as TSV, in which quotes are text.'
            )
        yield row


def read(chooser: Chooser, lines: Iterator[str], kind: str) -> Iterator[Record]:
    """Yield a record for each row. The first lines decide the dialect and the columns."""
    start = list(islice(lines, SAMPLE_LINES))
    # Lines that are too long to be sentences would only slow the search for the layout.
    sample = [line if len(line) < _SAMPLE_CHARACTERS else "" for line in start]
    sample = sample if sum(map(bool, sample)) > 1 else start[:_MAX_TITLE_ROWS]
    if not any(line.strip() for line in chain(start, lines)):
        return
    if not (dialect := _sniff(chooser, sample, kind)):
        source, target = chooser.languages
        raise UserError(
            f"{chooser} is not a table: its lines are not divided by tabs, commas, semicolons or "
            f"bars.\nIf it is one side of a corpus, call the two files NAME.{source} and "
            f"NAME.{target}, or give them as {{source: FILE, target: FILE}}."
        )
    rows = dialect.rows(chain(start, lines))
    if dialect.csv:
        rows = _without_stray_quotes(chooser, rows, dialect.separator)
    yield from layout_of(chooser, list(dialect.rows(sample))).records(rows)


def read_listed(lines: Iterable[str], places: Sequence[int]) -> Iterator[Record]:
    """Yield the pairs of a public TSV file, whose columns its catalogue gives.

    Its rows may differ in their further fields, since the user could not mend them.
    """
    for number, line in enumerate(lines, 1):
        if len(fields := line.split("\t")) < max(places):
            yield number, line, "", DropReason.MISSING_LANGUAGE if line else DropReason.NONE
            continue
        source, target = (fields[place - 1] for place in places)
        if _NO_TEXT.search(source) or _NO_TEXT.search(target):
            yield number, source, target, DropReason.MISSING_LANGUAGE
        elif number > 1 or not columns.is_foreign_header([source, target]):
            yield number, source, target, DropReason.NONE
