"""Reads Excel's workbooks. Each visible sheet with two columns is a table."""

import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, time
from itertools import chain, islice
from typing import Any
from xml.parsers import expat
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

from nmtflow.data.archives import File, binary_format, check_growth, damaged, opened
from nmtflow.data.block import DropReason, Record
from nmtflow.data.options import MAX_DEPTH, MAX_SHEET_ROWS, too_deep
from nmtflow.data.read import table
from nmtflow.data.read.columns import Chooser
from nmtflow.data.read.table import Row
from nmtflow.runtime.errors import NoCorpus, UserError

# What openpyxl raises for a workbook that lacks a part, or has a broken one.
_DAMAGE = (SyntaxError, LookupError, TypeError, AttributeError, expat.ExpatError)
_READ_PART = re.compile(r"xl/(worksheets/)?[^/]+\.xml")
_ERROR = "\0"
"""Stands for a cell such as `#NAME?`, which Excel makes of a line that starts with `-`."""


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


def _survey(file: File, archive: ZipFile, part: str) -> list[str]:
    """Refuse a part of a workbook that is beyond the limits, and return its merged ranges.

    When it streams, openpyxl has no limits, and does not tell which cells are merged.
    """
    merged, depth, parser = [], 0, expat.ParserCreate()

    def start(name: str, attributes: dict[str, str]) -> None:
        nonlocal depth
        depth += 1
        if depth > MAX_DEPTH:
            raise too_deep(file, parser.CurrentLineNumber)
        if depth == 3 and name.endswith("mergeCell"):
            merged.append(attributes["ref"])
        elif depth == 3 and name.endswith("row") and float(attributes.get("r", 0)) > MAX_SHEET_ROWS:
            raise UserError(
                f"{file} has a row numbered {attributes['r']}, beyond Excel's limit of "
                f"{MAX_SHEET_ROWS:,}.\nExport it as TSV or CSV."
            )

    def end(_name: str) -> None:
        nonlocal depth
        depth -= 1

    parser.StartElementHandler, parser.EndElementHandler = start, end
    with archive.open(part) as stream:
        parser.ParseFile(stream)
    return merged


def _rows(sheet: Any) -> Iterator[Row]:
    sheet.reset_dimensions()  # Some programs record too few.
    for number, cells in enumerate(sheet.iter_rows(), 1):
        fields = list(map(_text, cells))
        while fields and not fields[-1].strip():
            fields.pop()
        yield Row(number, fields)


class _Sheet:
    def __init__(self, sheet: Any, merged: list[str]) -> None:
        self.title, self._merged, rows = str(sheet.title), merged, _rows(sheet)
        first = next((row for row in rows if row.fields), Row(1, []))
        start = [first, *islice(rows, table.SAMPLE_LINES)]
        self.used = len({n for row in start for n, field in enumerate(row.fields) if field.strip()})
        self._width = max(len(row.fields) for row in start)
        self.sample = list(map(self._padded, start))
        self.rows = chain(self.sample, map(self._padded, rows))

    def _padded(self, row: Row) -> Row:
        """Return a row of the table's width. Unlike a line of CSV, it cannot have shifted."""
        return Row(row.line, [*row.fields, *[""] * self._width][: self._width])

    def unevenly_merged(self, columns: list[int]) -> NDArray[np.bool_]:
        """Return a mask of the rows that a cell spans in one of two columns, but not in both."""
        from openpyxl.utils import range_boundaries

        spans: list[set[tuple[int, int]]] = [set(), set()]
        for left, top, right, bottom in map(range_boundaries, self._merged):
            for own, column in zip(spans, columns, strict=True):
                if top < bottom and left <= column + 1 <= right:
                    own.add((top, bottom))
        mask = np.zeros(MAX_SHEET_ROWS + 1, bool)
        for top, bottom in spans[0] ^ spans[1]:
            mask[top : bottom + 1] = True
        return mask


@contextmanager
def _sheets(file: File) -> Iterator[list[_Sheet]]:
    from openpyxl.reader.excel import ExcelReader  # Slow to import.

    warnings.filterwarnings("ignore", module="openpyxl")  # They are about styles and extensions.
    with opened(file) as (_, stream):
        try:
            reader = ExcelReader(stream, read_only=True, data_only=True, keep_links=False)
            archive = reader.archive
            check_growth(file, sum(info.file_size for info in archive.infolist()))
            parts = (part for part in archive.namelist() if _READ_PART.fullmatch(part))
            merged = {part: _survey(file, archive, part) for part in parts}
            reader.read()
            parts_of = {sheet.name: link.target for sheet, link in reader.parser.find_sheets()}
            visible = (each for each in reader.wb.worksheets if each.sheet_state == "visible")
            yield [_Sheet(each, merged.get(parts_of[each.title], [])) for each in visible]
        except _DAMAGE as error:
            raise damaged(file, error) from None


def _tables(chooser: Chooser, sheets: list[_Sheet]) -> list[_Sheet]:
    """Return the sheets that hold pairs. Of several, each needs a header to tell it from notes."""
    needed = len(set(chooser.columns or (1, 2)))
    tables = [sheet for sheet in sheets if sheet.used >= needed]
    if not tables and any(sheet.used for sheet in sheets):
        raise NoCorpus(f"{chooser} has no sheet with two columns.\nPut each language in a column.")
    bare = [sheet.title for sheet in tables if not table.named_header(chooser, sheet.sample)]
    if len(tables) > 1 and bare and not (chooser.columns and len(bare) == len(tables)):
        raise UserError(
            f"{chooser} has several sheets, which need a header for "
            f"`{'` and `'.join(chooser.languages)}` to tell pairs from notes, and `{bare[-1]}` has "
            "none.\nGive it one, or hide that sheet. If no sheet has a header and all hold pairs, "
            "say so with {path: ..., columns: [1, 2]}."
        )
    return tables


def _records(chooser: Chooser, sheet: _Sheet) -> Iterator[Record]:
    layout = replace(table.layout_of(chooser, sheet.sample), blank=())
    merged = sheet.unevenly_merged(layout.selection.places[:2])
    for line, source, target, reason in layout.records(sheet.rows):
        if _ERROR in (source, target):
            raise UserError(
                f"{chooser} has an error such as #NAME? in row {line:,}.\nMend or clear that cell. "
                "If Excel has taken a text that starts with `=`, `+` or `-` for a formula, type "
                "`'` in front of it."
            )
        is_merged = line < len(merged) and merged[line]
        yield line, source, target, DropReason.MERGED_CELL if is_merged else reason


def names_our_columns(chooser: Chooser) -> bool:
    """Return whether a file is a workbook in which a header names a column for each side."""
    if binary_format(chooser.file) != "xlsx":
        return False
    with _sheets(chooser.file) as sheets:
        return any(table.named_header(chooser, each.sample) for each in sheets)


def read(chooser: Chooser) -> Iterator[Record]:
    """Yield a record for each row. The workbook's list of distinct texts is held in memory."""
    with _sheets(chooser.file) as sheets:
        tables = _tables(chooser, sheets)
        for sheet in tables:
            named = replace(chooser, sheet=sheet.title) if len(tables) > 1 else chooser
            yield from _records(named, sheet)
