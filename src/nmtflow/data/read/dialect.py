"""This module finds a table's separator and quoting, and cuts its lines into fields."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from nmtflow.data.normalize import QUOTED, unquoted
from nmtflow.data.options import MAX_LINE_BYTES

_MANY_LINES = 10
_NUMBER = re.compile(r"[-+]?\d*+[.,]?\d*+(?<=\d)(e[-+]?\d+)?", re.IGNORECASE)


class Row(NamedTuple):
    """This is one row of a table. A line whose quotes are broken has no fields."""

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
    """This says how a table is cut into fields.

    With `csv`, quoting follows CSV's rules. Otherwise a quote is text, unless `all_quoted` says
    that every text has quotes around it.
    """

    separator: str
    csv: bool = False
    all_quoted: bool = False

    def rows(self, lines: Iterable[str]) -> Iterator[Row]:
        if self.csv:
            return self._csv_rows(lines)
        rows = (Row(number, line.split(self.separator)) for number, line in enumerate(lines, 1))
        if self.all_quoted:
            return (Row(number, list(map(unquoted, fields))) for number, fields in rows)
        return rows

    def rows_inside(self, row: Row) -> int:
        """Return how many further rows lie between two stray quotes in this row, or 0.

        A text may have line breaks. But then its lines do not each look like a whole row.
        """
        text = self.separator.join(row.fields)
        if "\n" not in text:
            return 0
        lines = [line for line in text.split("\n") if line.strip()]
        is_lopsided = len(lines) >= _MANY_LINES and sum("\n" in each for each in row.fields) == 1
        # As punctuation, a separator has a space or a quote after it, or stands inside a number.
        mark = re.escape(self.separator)
        between = mark if is_lopsided else rf"{mark}(?=[^\s\"'”’»])(?!(?<=\d{mark})\d)"
        whole = sum(len(re.findall(between, line)) >= len(row.fields) - 1 for line in lines)
        looks_so = len(row.fields) > 1 and len(lines) > 1 and whole >= 0.9 * len(lines)
        return text.count("\n") if looks_so else 0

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


def _unquoted_dialect(separator: str, sample: Sequence[str]) -> Dialect:
    # TSV has no quoting, but some programs put quotes around every text, and sentences never do.
    rows = [line.split(separator) for line in sample if separator in line]
    texts = [field for row in rows for field in row if field.strip() and not is_number(field)]
    return Dialect(separator, all_quoted=len(rows) > 2 and all(map(QUOTED.fullmatch, texts)))


def sniff(
    sample: Sequence[str], kind: str, has_header: Callable[[list[Row]], bool]
) -> Dialect | None:
    """Return the dialect that cuts the first lines most evenly, or None if they are not a table.

    This is not left to clevercsv, which takes the commas of sentences for separators. Version 0.8.5
    silently split 9 of 200 five-row tables of real sentences at their commas, where this function
    misread none. It also takes one side of a corpus for a table, does not know `|||`, and needs 0.6
    s to import and 0.25 s for 500 rows.
    """
    text = "\n".join(sample)
    if kind in ("tsv", "tab") and "\t" in text:
        return _unquoted_dialect("\t", sample)
    # A .csv with tabs may have quoting, or be Tatoeba's, which has none.
    dialects = [Dialect("\t", csv=True)] if kind == "csv" else []
    dialects += [_unquoted_dialect(separator, sample) for separator in ("\t", "|||")]
    dialects += [Dialect(separator, csv=True) for separator in ";|,"]
    ranked = []
    for preference, dialect in enumerate(dialects):
        if (separator := dialect.separator) not in text:
            continue
        rows = list(dialect.rows(sample))
        header, (_, even) = has_header(rows), usual_width(rows)
        # A comma or a semicolon that is punctuation has a space after it.
        spaced = text.count(f"{separator} ") / text.count(separator) if separator in ",;" else 0
        if header or (even and kind == "csv") or (even >= 0.5 and spaced < 0.9):
            ranked.append(((header, even - spaced / 2, -preference), dialect))
    return max(ranked, key=lambda item: item[0])[1] if ranked else None
