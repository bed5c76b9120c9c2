"""Reads nested records: JSONL, and Parquet and Arrow, in which the Hub keeps its data sets."""

import io
import json
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nmtflow.data import lines
from nmtflow.data.archives import CHUNK_BYTES, File, damaged, opened
from nmtflow.data.block import Block, DropReason, Record, in_blocks
from nmtflow.data.options import MAX_DEPTH, MAX_LINE_BYTES, too_deep, too_long
from nmtflow.data.read.columns import MAX_NAMES, Chooser, Selection
from nmtflow.runtime.errors import UserError

Keys = tuple[str | int, ...]

_ROWS_AT_ONCE = 8192
_FEWEST_ROWS = 16
_LONG_TEXT = 16 << 10
_HARMLESS_BYTES = 512 << 20  # What a row group could become, if every row held all of its text.
# Numbers stay as they were written: a sentence may be one.
_decode = json.JSONDecoder(parse_int=str, parse_float=str, strict=False).decode


def _items(value: Any) -> Iterable[tuple[str | int, Any]]:
    return value.items() if isinstance(value, dict) else enumerate(value)


def _leaves(value: Any, above: Keys) -> Iterator[Keys]:
    for key, inner in _items(value):
        if isinstance(inner, dict | list):
            yield from _leaves(inner, (*above, key))
        else:
            yield (*above, key)


def leaves_of(record: Any) -> list[Keys]:
    """Return the path of keys to each value that is neither an object nor an array."""
    return list(islice(_leaves(record, ()), MAX_NAMES))


def dotted(leaves: Iterable[Keys]) -> list[str]:
    return [".".join(str(k + 1 if isinstance(k, int) else k) for k in keys) for keys in leaves]


def at(record: Any, keys: Keys) -> Any:
    try:
        for key in keys:
            if isinstance(record, str):
                return None
            record = record[key]
    except (LookupError, TypeError):
        return None
    return record


def _select(chooser: Chooser, leaves: Sequence[Keys]) -> Selection | None:
    names = dotted(leaves)
    # The language may be the last key, as in `translation.en`, or not, as in `en.text`.
    places = chooser.choose(dotted(keys[-1:] for keys in leaves)) or chooser.choose(names)
    if not chooser.columns and leaves == [(0,), (1,)]:
        places = 0, 1
    return Selection(chooser, names, places) if places else None


def _pairs(chooser: Chooser, records: Iterable[tuple[int, Any, object]]) -> Iterator[Record]:
    """Yield the pair in each record, which comes with its line and with what to show of it.

    The first record that has both sides decides their keys: in a file of many languages, those
    before it may lack ours.
    """
    first = tried = selection = None
    chosen, width = list[Keys](), 0
    for line, record, written in records:
        if not isinstance(record, dict | list):
            yield line, str(written), "", DropReason.MALFORMED
            continue
        if not selection and (leaves := leaves_of(record)) != tried:
            first, tried = first or leaves, leaves
            if selection := _select(chooser, leaves):
                chosen, width = [leaves[place] for place in selection.places], len(record)
        values = [at(record, keys) for keys in chosen]
        if selection and isinstance(record, list) and len(record) != width:
            yield line, str(written), "", DropReason.MALFORMED
        elif not selection or values[0] is None or values[1] is None:
            yield line, str(written), "", DropReason.MISSING_LANGUAGE
        elif isinstance(values[0], str) and isinstance(values[1], str):
            yield selection.record(line, values)
        else:
            yield line, str(written), "", DropReason.MALFORMED
    if first is not None and not selection:
        raise chooser.ask(dotted(first))


def _is_too_deep(record: Any) -> bool:
    level = [record]
    for _ in range(MAX_DEPTH):
        level = [v for value in level for _, v in _items(value) if isinstance(v, dict | list)]
    return bool(level)


def parse_json(file: File, number: int, line: str) -> Any:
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


def _json_records(file: File, texts: Iterable[str]) -> Iterator[tuple[int, Any, str]]:
    is_first = True
    for number, line in enumerate(texts, 1):
        # Brackets on lines of their own make an array of the records.
        if line.strip("\ufeff\x1a\r \t") in ("", "[", "]"):
            continue
        record = parse_json(file, number, line)
        if is_first:
            inner = record if isinstance(record, list) else []
            is_array = len(inner) > 1 and all(isinstance(item, dict | list) for item in inner)
            if is_array or line.strip() in ("{", "[{"):
                raise UserError(
                    f"{file} is JSON, but line {number:,} is not one record.\n"
                    "Convert it to JSONL, with one record on each line: `jq -c '.[]'` does that."
                )
            is_first = record is None
        yield number, record, line


def read_jsonl(chooser: Chooser, texts: Iterable[str]) -> Iterator[Record]:
    return _pairs(chooser, _json_records(chooser.file, texts))


def _longest_shared(array: Any) -> int:
    """Return the bytes of the longest text in a dictionary, which any number of rows may share."""
    if pa.types.is_struct(array.type):
        return max(map(_longest_shared, array.flatten()), default=0)
    if pa.types.is_dictionary(array.type) and _is_text(array.type.value_type):
        return pc.max(pc.binary_length(array.dictionary)).as_py() or 0
    return _longest_shared(array.values) if hasattr(array, "values") else 0


def _rows_at_once(batch: pa.RecordBatch) -> int:
    """Return how many rows fit in memory, if each holds the longest text of these dictionaries."""
    longest = max([0, *map(_longest_shared, batch.columns)])
    return max(1, MAX_LINE_BYTES // longest) if longest > _LONG_TEXT else _ROWS_AT_ONCE


class _Parquet:
    def __init__(self, stream: Any) -> None:
        import pyarrow.parquet as pq  # Slow to import.

        # Without a buffer, a whole row group is read at once, and it may be the whole file.
        options = {"buffer_size": CHUNK_BYTES, "pre_buffer": False}
        self._file = pq.ParquetFile(stream, page_checksum_verification=True, **options)
        paths = [column.path for column in self._file.schema]
        self._coded = pq.ParquetFile(stream, read_dictionary=paths, **options)
        self.schema = self._file.schema_arrow

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        about = self._file.metadata
        groups = [about.row_group(number) for number in range(about.num_row_groups)]
        size = sum(group.total_byte_size for group in groups)
        fitting = max(_FEWEST_ROWS, 4 * CHUNK_BYTES * about.num_rows // max(size, 1))
        rows = min(_ROWS_AT_ONCE, fitting)
        for number, group in enumerate(groups):
            if group.total_byte_size * group.num_rows > _HARMLESS_BYTES:
                # One row comes with the whole dictionary.
                first = self._coded.iter_batches(1, [number], columns, use_threads=False)
                rows = min([rows, *map(_rows_at_once, islice(first, 1))])
        yield from self._file.iter_batches(rows, columns=columns, use_threads=False)


class _Arrow:
    def __init__(self, stream: Any) -> None:
        options = pa.ipc.IpcReadOptions(use_threads=False)
        if stream.peek(6).startswith(b"ARROW1"):
            reader = pa.ipc.open_file(stream, options=options)
            self._batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            self._batches = reader = pa.ipc.open_stream(stream, options=options)
        self.schema = reader.schema

    def batches(self, _columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        for batch in self._batches:
            batch.validate(full=True)  # Arrow trusts a file's offsets, and damaged ones crash it.
            rows = _rows_at_once(batch)
            yield from (batch.slice(start, rows) for start in range(0, len(batch), rows))


def _types(file: File, fields: Iterable[Any], above: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Yield the path to each column that is no struct, with its type."""
    if len(above) > MAX_DEPTH:
        raise too_deep(file, 1)
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from _types(file, field.type, (*above, field.name))
        else:
            is_coded = pa.types.is_dictionary(field.type)
            yield (*above, field.name), field.type.value_type if is_coded else field.type


def _is_text(kind: Any) -> bool:
    return any(word in str(kind).partition("<")[0] for word in ("string", "binary"))


def _as_lines(file: File, column: Any) -> lines.Lines:
    texts = column.cast(pa.binary()).fill_null(b"")
    if pc.max(pc.binary_length(texts)).as_py() > MAX_LINE_BYTES:
        raise too_long(file, "a text")
    ended = pc.binary_join_element_wise(texts, b"", b"\n")
    if np.count_nonzero(np.frombuffer(lines.to_bytes(ended), np.uint8) == ord("\n")) == len(ended):
        return ended
    return pc.binary_join_element_wise(pc.replace_substring(texts, "\n", " "), b"", b"\n")


def _whole_columns(file: File, table: _Parquet | _Arrow, chosen: list[Keys]) -> Iterator[Block]:
    """Yield two columns of text, with no work in Python for each row."""
    first = 1
    for batch in filter(len, table.batches(list(dict.fromkeys(dotted(chosen))))):
        source, target = (pc.struct_field(batch.to_struct_array(), list(keys)) for keys in chosen)
        block = Block.of_lines(first, _as_lines(file, source), _as_lines(file, target))
        lacking = pc.or_(source.is_null(), target.is_null()).to_numpy(zero_copy_only=False)
        block.drop_reason[lacking] = DropReason.MISSING_LANGUAGE
        first += len(batch)
        yield block


def _by_language(value: Any) -> Any:
    """Return a record in which the Hub's two lists, `language` and `translation`, are a mapping."""
    if not isinstance(value, dict):
        return value
    codes, texts = value.get("language"), value.get("translation")
    if isinstance(codes, list) and isinstance(texts, list) and len(codes) == len(texts):
        return dict(zip(map(str, reversed(codes)), reversed(texts), strict=True))
    return {key: _by_language(inner) for key, inner in value.items()}


def _blocks(chooser: Chooser, table: _Parquet | _Arrow) -> Iterator[Block]:
    types = dict(_types(chooser.file, table.schema))
    selection = _select(chooser, leaves := list(types))
    chosen = [leaves[place] for place in selection.places[:2]] if selection else []
    if selection and all(_is_text(types[keys]) for keys in chosen):
        if not selection.tags:
            return _whole_columns(chooser.file, table, chosen)
    elif not any(map(pa.types.is_nested, types.values())):
        raise chooser.ask(dotted(leaves))
    rows = (row for batch in table.batches() for row in batch.to_pylist(maps_as_pydicts="lossy"))
    records = ((number, _by_language(row), row) for number, row in enumerate(rows, 1))
    return in_blocks(chooser.checked(_pairs(chooser, records)))


def read_columnar(chooser: Chooser, kind: str) -> Iterator[Block]:
    """Yield the pairs of a file in `Parquet` or `Arrow`. Its rows count as its lines."""
    with opened(chooser.file) as (_, stream), ExitStack() as stack:
        # Parquet is read out of order, and each step back would decompress it from the start.
        if kind == "Parquet" and not isinstance(getattr(stream, "raw", None), io.FileIO):
            shutil.copyfileobj(stream, copy := stack.enter_context(TemporaryFile()))
            stream = copy
        try:
            yield from _blocks(chooser, _Parquet(stream) if kind == "Parquet" else _Arrow(stream))
        except (pa.ArrowException, KeyError) as error:
            raise damaged(chooser.file, error) from None
