"""This module reads Parquet and Arrow, in which the Hugging Face Hub keeps its data sets."""

import io
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack
from tempfile import TemporaryFile
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nmtflow.data import lines
from nmtflow.data.archives import CHUNK_BYTES, File, damaged, opened
from nmtflow.data.block import Block, DropReason, Record, in_blocks
from nmtflow.data.names import Languages
from nmtflow.data.options import MAX_DEPTH, MAX_LINE_BYTES, too_deep, too_long
from nmtflow.data.read import columns as naming
from nmtflow.data.read import records
from nmtflow.data.read.columns import Columns
from nmtflow.data.read.direction import Direction
from nmtflow.data.read.records import Keys, RecordReader

_ROWS_AT_ONCE = 8192
_FEWEST_ROWS = 16


class _Table:
    """An open file of either format, which is read a batch of rows at a time."""

    def __init__(self, stream: Any, kind: str) -> None:
        self._parquet = self._arrow = None
        if kind == "Parquet":
            import pyarrow.parquet as pq  # Slow to import.

            # Without a buffer, a whole row group is read at once, and it may be the whole file.
            self._parquet = pq.ParquetFile(
                stream, buffer_size=CHUNK_BYTES, pre_buffer=False, page_checksum_verification=True
            )
            self.schema = self._parquet.schema_arrow
        else:
            is_stream = not stream.peek(6).startswith(b"ARROW1")
            options = pa.ipc.IpcReadOptions(use_threads=False)
            reader = (pa.ipc.open_stream if is_stream else pa.ipc.open_file)(
                stream, options=options
            )
            self.schema = reader.schema
            whole = range(0 if is_stream else reader.num_record_batches)
            self._arrow = iter(reader) if is_stream else map(reader.get_batch, whole)

    def batches(self, columns: list[str] | None = None) -> Iterator[pa.RecordBatch]:
        if self._parquet:
            about = self._parquet.metadata
            size = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
            fitting = max(_FEWEST_ROWS, 4 * CHUNK_BYTES * about.num_rows // max(size, 1))
            rows = min(_ROWS_AT_ONCE, fitting)
            yield from self._parquet.iter_batches(rows, columns=columns, use_threads=False)
        for batch in self._arrow or ():
            # Arrow trusts a file's offsets, and would crash on damaged ones.
            batch.validate(full=True)
            yield from (batch.slice(n, _ROWS_AT_ONCE) for n in range(0, len(batch), _ROWS_AT_ONCE))


def _leaves(file: File, fields: Iterable[Any], above: Keys = ()) -> Iterator[tuple[Keys, Any]]:
    """Yield the path to each column that is no struct, with its type."""
    if len(above) > MAX_DEPTH:
        raise too_deep(file, 1)
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from _leaves(file, field.type, (*above, field.name))
        else:
            is_coded = pa.types.is_dictionary(field.type)
            yield (*above, field.name), field.type.value_type if is_coded else field.type


def _is_text(kind: Any) -> bool:
    return any(word in str(kind).partition("<")[0] for word in ("string", "binary"))


def _column(batch: pa.RecordBatch, keys: Keys) -> Any:
    column = batch[keys[0]]
    return pc.struct_field(column, list(keys[1:])) if keys[1:] else column


def _as_lines(file: File, column: Any) -> lines.Lines:
    texts = column.cast(pa.binary()).fill_null(b"")
    if pc.max(pc.binary_length(texts)).as_py() > MAX_LINE_BYTES:
        raise too_long(file, "a text")
    ended = pc.binary_join_element_wise(texts, b"", b"\n")
    if np.count_nonzero(np.frombuffer(lines.to_bytes(ended), np.uint8) == ord("\n")) == len(ended):
        return ended
    return pc.binary_join_element_wise(pc.replace_substring(texts, "\n", " "), b"", b"\n")


def _whole_columns(file: File, table: _Table, chosen: Sequence[Keys]) -> Iterator[Block]:
    """Yield two columns of text, with no work in Python for each row."""
    first = 1
    wanted = list(dict.fromkeys(".".join(map(str, keys)) for keys in chosen))
    for batch in filter(len, table.batches(wanted)):
        source, target = (_column(batch, keys) for keys in chosen)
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


def _row_by_row(table: _Table, reader: RecordReader) -> Iterator[Record]:
    rows = (row for batch in table.batches() for row in batch.to_pylist(maps_as_pydicts="lossy"))
    for number, row in enumerate(rows, 1):
        yield reader.read(number, _by_language(row), row)
    reader.check()


def _blocks(file: File, table: _Table, columns: Columns | None, on: Languages) -> Iterator[Block]:
    kinds = dict(_leaves(file, table.schema))
    leaves = list(kinds)
    places = records.choose(leaves, columns, on) or ()
    chosen = [leaves[place] for place in places]
    if chosen and all(_is_text(kinds[keys]) for keys in chosen):
        if not Direction.among(records.dotted(leaves), places, on):
            return _whole_columns(file, table, chosen)
    elif not any(map(pa.types.is_nested, kinds.values())):
        raise naming.ask(file, records.dotted(leaves), columns, on)
    return in_blocks(_row_by_row(table, RecordReader(file, columns, on)))


def read(file: File, kind: str, columns: Columns | None, languages: Languages) -> Iterator[Block]:
    """Yield the pairs of a file in `Parquet` or `Arrow`. Its rows count as its lines."""
    with opened(file) as (_, stream), ExitStack() as stack:
        # Parquet is read out of order, and each step back would decompress it from the start.
        if kind == "Parquet" and not isinstance(getattr(stream, "raw", None), io.FileIO):
            shutil.copyfileobj(stream, copy := stack.enter_context(TemporaryFile()))
            stream = copy
        try:
            yield from _blocks(file, _Table(stream, kind), columns, languages)
        except (pa.ArrowException, KeyError) as error:
            raise damaged(file, error) from None
