"""This module reads JSONL, which has one JSON record on each line."""

import json
from collections.abc import Iterable, Iterator
from typing import Any

from nmtflow.data.archives import File
from nmtflow.data.block import DropReason, Record
from nmtflow.data.names import Languages
from nmtflow.data.options import MAX_DEPTH, too_deep
from nmtflow.data.read.columns import Columns
from nmtflow.data.read.records import RecordReader, items
from nmtflow.runtime.errors import UserError

# Numbers stay as they were written: a sentence may be one.
_decode = json.JSONDecoder(parse_int=str, parse_float=str, strict=False).decode


def _is_too_deep(record: Any) -> bool:
    level = [record]
    for _ in range(MAX_DEPTH):
        level = [v for value in level for _, v in items(value) if isinstance(v, dict | list)]
    return bool(level)


def parse(file: File, number: int, line: str) -> Any:
    """Return the value on a line, or None if the line is not JSON."""
    try:
        record = _decode(line.strip("\ufeff\r \t").removesuffix(","))
    except RecursionError:
        raise too_deep(file, number) from None
    except ValueError:
        return None
    may_be_deep = isinstance(record, dict | list) and line.count("{") + line.count("[") > MAX_DEPTH
    if may_be_deep and _is_too_deep(record):
        raise too_deep(file, number)
    return record


def _not_lines(file: File, number: int) -> UserError:
    return UserError(
        f"{file} is JSON, but line {number:,} is not one record.\n"
        "Convert it to JSONL, with one record on each line: `jq -c '.[]'` does that."
    )


def read(
    file: File, lines: Iterable[str], columns: Columns | None, languages: Languages
) -> Iterator[Record]:
    """Yield a record for each line."""
    reader = RecordReader(file, columns, languages)
    for number, line in enumerate(lines, 1):
        # Brackets on lines of their own make an array of the records.
        if line.strip("\ufeff\x1a\r \t") in ("", "[", "]"):
            continue
        if not isinstance(record := parse(file, number, line), dict | list):
            if reader.first is None and line.strip() in ("{", "[{"):
                raise _not_lines(file, number)
            yield number, line, "", DropReason.MALFORMED
            continue
        first_is_array = number == 1 and isinstance(record, list) and len(record) > 1
        if first_is_array and all(isinstance(item, dict | list) for item in record):
            raise _not_lines(file, number)
        yield reader.read(number, record, line)
    reader.check()
