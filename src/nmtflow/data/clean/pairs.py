"""The file that `concatenate` hands to `split`: all usable pairs with their hashes.

It is a stream of Arrow record batches.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from nmtflow.data import lines
from nmtflow.data.block import Block
from nmtflow.data.lines import Hashes
from nmtflow.runtime import console

Pairs: TypeAlias = pa.RecordBatch

SIDES = ("source", "target")
SCHEMA = pa.schema(
    {
        "corpus": pa.int32(),
        "line": pa.int64(),
        **dict.fromkeys(SIDES, pa.binary()),
        **{f"{side}_hash": pa.uint64() for side in SIDES},
        **{f"{side}_letters": pa.uint64() for side in SIDES},
    },
    metadata={"format": "2"},
)


def _letter_hashes(side: lines.Lines) -> Hashes:
    return lines.hashes(lines.letters(side))


def of_block(corpus: int, block: Block) -> Pairs:
    """Return a block's pairs with their hashes. `corpus` is the index of the block's corpus."""
    sides = [block.source, block.target]
    hashes = [*map(lines.hashes, sides), *map(_letter_hashes, sides)]
    corpora = np.full(len(block), corpus, np.int32)
    return pa.record_batch([corpora, block.line, *sides, *hashes], schema=SCHEMA)


def column(pairs: Pairs, name: str) -> NDArray[Any]:
    values: NDArray[Any] = pairs[name].to_numpy()
    return values


def text_bytes(pairs: Pairs) -> int:
    return sum(len(lines.to_bytes(pairs[side])) for side in SIDES)


def empty() -> Pairs:
    """Return a batch with no pairs."""
    return pa.RecordBatch.from_pylist([], schema=SCHEMA)


def mix(*values: Hashes | int) -> Hashes:
    """Combine several hashes into one that depends on their order, with SplitMix64's constants."""
    mixed = np.zeros(1, np.uint64)
    for value in values:
        mixed = (mixed ^ np.asarray(value, np.uint64)) + np.uint64(0x9E3779B97F4A7C15)
        mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        mixed ^= mixed >> np.uint64(31)
    return mixed


@contextmanager
def writer(path: Path, schema: Any = SCHEMA) -> Iterator[Any]:
    """Open a file of pairs for writing, batch by batch."""
    # Python's file, whose errors say by their number that the disk is full.
    with path.open("wb") as file, pa.ipc.new_stream(file, schema) as stream:
        yield stream


def read(path: Path) -> Iterator[Pairs]:
    """Yield the batches of a file of pairs."""
    # Not mapped, since Slurm counts mapped pages as memory.
    with pa.OSFile(bytes(path)) as file:
        yield from pa.ipc.open_stream(file, options=pa.ipc.IpcReadOptions(use_threads=False))


def with_letters(batch: Pairs) -> Pairs:
    """Return the pairs with the hashes of their letters, which a stored file may lack."""
    if batch.schema.equals(SCHEMA):
        return batch
    stored = batch.select(SCHEMA.names[: -len(SIDES)]).columns
    return pa.record_batch([*stored, *(_letter_hashes(batch[s]) for s in SIDES)], schema=SCHEMA)


def with_ids(batches: Iterable[Pairs]) -> Iterator[Pairs]:
    """Add the column `id`, which tells each pair from all others, to the batches of a whole file.

    A line may give many pairs, and a workbook's sheets repeat their row numbers. So a pair takes
    the number of its corpus and line if that is above the id before it, and else the next number.
    """
    free = 0
    for batch in batches:
        by_line = column(batch, "corpus").astype(np.int64) << 40 | column(batch, "line")
        rows = np.arange(len(batch))
        ids = np.maximum.accumulate(np.maximum(by_line - rows, free)) + rows
        free = int(ids.max(initial=free - 1)) + 1
        yield batch.append_column("id", pa.array(ids.astype(np.uint64)))


def read_pairs(path: Path, what: str, total: int) -> Iterator[Pairs]:
    """Yield the batches of a file with their ids, and show the progress."""
    with console.progress(what, total, "pairs") as advance:
        for batch in with_ids(map(with_letters, read(path))):
            yield batch
            advance(len(batch))


def regrouped(batches: Iterable[Pairs], size: int) -> Iterator[list[Pairs]]:
    """Yield the batches in lists of about `size` bytes."""
    waiting, held = [], 0
    for batch in batches:
        waiting.append(batch)
        held += batch.nbytes
        if held >= size:
            yield waiting
            waiting, held = [], 0
    if waiting:
        yield waiting
