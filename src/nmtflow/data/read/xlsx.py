"""This module reads Excel's workbooks. Each visible sheet with two columns is a table."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, time
from itertools import chain, islice
from typing import Any

from nmtflow.data.archives import File, binary_format, damaged, opened
from nmtflow.data.block import Record
from nmtflow.data.names import Languages
from nmtflow.data.read import table
from nmtflow.data.read.columns import Columns
from nmtflow.data.read.dialect import Row
from nmtflow.runtime.errors import NoCorpus, UserError

# What openpyxl raises for a workbook that lacks a part, or has a broken one.
_DAMAGE = (SyntaxError, LookupError, TypeError, AttributeError)
_ERROR = "\0"
"""This stands for a cell such as `#NAME?`, which Excel makes of a line that starts with `-`."""


def _text(cell: Any) -> str:
    """Return a cell about as Excel shows it. It takes a line such as `1990` for a number."""
    value = cell.value
    if cell.data_type == "e":
        return _ERROR
    if isinstance(value, str) and "_x" in value:
        from openpyxl.utils.escape import unescape  # Slow to import, and few cells need it.

        return str(unescape(value))
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime) and value.time() == time():
        return value.date().isoformat()
    return "" if value is None else f"{value:.15g}" if isinstance(value, float) else str(value)


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs record too few.
    for number, cells in enumerate(sheet.iter_rows(), 1):
        fields = list(map(_text, cells))
        while fields and not fields[-1].strip():
            fields.pop()
        yield Row(number, fields)


class _Sheet:
    def __init__(self, sheet: Any) -> None:
        self.title, rows = str(sheet.title), _rows(sheet)
        first = next((row for row in rows if row.fields), Row(1, []))
        start = [first, *islice(rows, table.SAMPLE_LINES)]
        self.used = len({n for row in start for n, field in enumerate(row.fields) if field.strip()})
        self._width = max(len(row.fields) for row in start)
        self.sample = list(map(self._padded, start))
        self.rows = chain(self.sample, map(self._padded, rows))

    def _padded(self, row: Row) -> Row:
        """Return a row of the table's width. Unlike a line of CSV, it cannot have shifted."""
        return Row(row.line, [*row.fields, *[""] * self._width][: self._width])


def _records(
    file: File, sheets: list[_Sheet], columns: Columns | None, languages: Languages
) -> Iterator[Record]:
    needed = len(set(columns or (1, 2)))
    tables = [sheet for sheet in sheets if sheet.used >= needed]
    if not tables and any(sheet.used for sheet in sheets):
        raise NoCorpus(f"{file} has no sheet with two columns.\nPut each language in a column.")
    headed = [s for s in tables if table.named_header(s.sample, columns, languages)]
    if headed and (others := [sheet.title for sheet in tables if sheet not in headed]):
        raise UserError(
            f"in {file}, the sheet `{headed[0].title}` has a header for `{languages.source}` and "
            f"`{languages.target}`, but `{others[0]}` has none.\nGive it one, or hide that sheet."
        )
    for sheet in tables:
        place = f"{file} (sheet `{sheet.title}`)" if len(tables) > 1 else file
        layout = replace(table.layout_of(place, sheet.sample, columns, languages), blank=())
        for line, source, target, reason in layout.records(file, sheet.rows):
            if _ERROR in (source, target):
                raise UserError(
                    f"{place} has an error such as #NAME? in row {line:,}.\nMend or clear that "
                    "cell. If Excel has taken a text that starts with `=`, `+` or `-` for a "
                    "formula, type `'` in front of it."
                )
            yield line, source, target, reason


@contextmanager
def _sheets(file: File) -> Iterator[list[_Sheet]]:
    import openpyxl  # Slow to import.

    warnings.filterwarnings("ignore", module="openpyxl")  # They are about styles and extensions.
    with opened(file) as (_, stream):
        try:
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True, keep_links=False)
            yield [_Sheet(each) for each in book.worksheets if each.sheet_state == "visible"]
        except _DAMAGE as error:
            raise damaged(file, error) from None


def names_our_columns(file: File, columns: Columns | None, languages: Languages) -> bool:
    """Return whether a file is a workbook in which a header names a column for each side."""
    if binary_format(file) != "xlsx":
        return False
    with _sheets(file) as sheets:
        return any(table.named_header(each.sample, columns, languages) for each in sheets)


def read(file: File, columns: Columns | None, languages: Languages) -> Iterator[Record]:
    """Yield a record for each row. The workbook's list of distinct texts is held in memory."""
    with _sheets(file) as sheets:
        yield from _records(file, sheets, columns, languages)
