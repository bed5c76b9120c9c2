"""This module reads JSONL, which has one JSON record on each line."""

import json
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from nmtflow.corpus.block import DropReason, Record
from nmtflow.corpus.formats import columns as naming
from nmtflow.corpus.formats.columns import Columns
from nmtflow.corpus.limits import MAX_DEPTH, too_deep
from nmtflow.corpus.names import Languages
from nmtflow.corpus.unpack import File
from nmtflow.errors import UserError

_Keys = tuple[str | int, ...]
_MAX_KEYS = 1000
# Numbers stay as they were written: a sentence may be one.
_decode = json.JSONDecoder(parse_int=str, parse_float=str, strict=False).decode


def _items(value: Any) -> Iterable[tuple[str | int, Any]]:
    return value.items() if isinstance(value, dict) else enumerate(value)


def _is_too_deep(record: Any) -> bool:
    level = [record]
    for _ in range(MAX_DEPTH):
        level = [v for value in level for _, v in _items(value) if isinstance(v, dict | list)]
    return bool(level)


def _parse(file: File, number: int, line: str) -> Any:
    """Return the object or the array on a line, or None if the line holds anything else."""
    try:
        record = _decode(line.strip("\ufeff\r \t").removesuffix(","))
    except RecursionError:
        raise too_deep(file, number) from None
    except ValueError:
        return None
    if not isinstance(record, dict | list):
        return None
    if line.count("{") + line.count("[") > MAX_DEPTH and _is_too_deep(record):
        raise too_deep(file, number)
    return record


def _leaves(value: Any, above: _Keys = ()) -> Iterator[_Keys]:
    """Yield the path of keys to each value that is neither an object nor an array."""
    for key, inner in _items(value):
        if isinstance(inner, dict | list):
            yield from _leaves(inner, (*above, key))
        else:
            yield (*above, key)


def _dotted(keys: _Keys) -> str:
    return ".".join(str(key + 1 if isinstance(key, int) else key) for key in keys)


def _choose(leaves: list[_Keys], columns: Columns | None, languages: Languages) -> list[_Keys]:
    """Return the paths of the source and the target, or an empty list if there is doubt."""
    names = [_dotted(keys) for keys in leaves]
    if columns:
        chosen = naming.as_given(names, columns)
    elif leaves == [(0,), (1,)]:
        chosen = 0, 1
    else:
        # The language may be the last key, as in `translation.en`, or not, as in `en.text`.
        last = [str(keys[-1]) for keys in leaves]
        chosen = naming.by_name(last, languages) or naming.by_name(names, languages)
    return [leaves[place] for place in chosen or ()]


def _at(record: Any, keys: _Keys) -> Any:
    try:
        for key in keys:
            if isinstance(record, str):
                return None
            record = record[key]
    except (LookupError, TypeError):
        return None
    return record


def _not_lines(file: File, number: int) -> UserError:
    return UserError(
        f"{file} is JSON, but line {number:,} is not one record.\n"
        "Convert it to JSONL, with one record on each line: `jq -c '.[]'` does that."
    )


def read(
    file: File, lines: Iterable[str], columns: Columns | None, languages: Languages
) -> Iterator[Record]:
    """Yield a record for each line. The first line that has both sides decides their keys."""
    chosen: list[_Keys] = []
    first: list[_Keys] | None = None
    tried = width = None
    for number, line in enumerate(lines, 1):
        # Brackets on lines of their own make an array of the records.
        if line.strip("\ufeff\x1a\r \t") in ("", "[", "]"):
            continue
        if (record := _parse(file, number, line)) is None:
            if first is None and line.strip() in ("{", "[{"):
                raise _not_lines(file, number)
            yield number, line, "", DropReason.MALFORMED
            continue
        first_is_array = number == 1 and isinstance(record, list) and len(record) > 1
        if first_is_array and all(isinstance(item, dict | list) for item in record):
            raise _not_lines(file, number)
        # In a file of many languages, the first records may lack ours.
        if not chosen and (leaves := list(islice(_leaves(record), _MAX_KEYS))) != tried:
            first, tried = first or leaves, leaves
            chosen, width = _choose(leaves, columns, languages), len(record)
        source, target = [_at(record, keys) for keys in chosen] or (None, None)
        if chosen and isinstance(record, list) and len(record) != width:
            yield number, line, "", DropReason.MALFORMED
        elif isinstance(source, str) and isinstance(target, str):
            yield number, source, target, DropReason.NONE
        else:
            lacking = source is None or target is None
            yield number, line, "", DropReason.MISSING_LANGUAGE if lacking else DropReason.MALFORMED
    if first is not None and not chosen:
        raise naming.ask(file, [_dotted(keys) for keys in first], columns, languages)
