"""The `tokenize` step turns one shard of each split file from text into word ids."""

from functools import partial
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from nmtflow.data.parallel import Workers
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.tokenizers.moses_bpe import chunks, shapes, store, strings
from nmtflow.tokenizers.moses_bpe.ids import PARTS, IdLines
from nmtflow.tokenizers.moses_bpe.moses import warn_of_missing_rules
from nmtflow.tokenizers.moses_bpe.store import Array
from nmtflow.tokenizers.moses_bpe.strings import Strings

BLOCK_BYTES = 8_000_000
_CHUNKS_PER_TASK = 20_000


class _Block(NamedTuple):
    part: str
    path: Path
    start: int
    stop: int


def tokenize(
    languages: list[str],
    train: list[Path],
    dev: list[Path],
    test: list[Path],
    outputs: list[Path],
    shard: int = 1,
    shards: int = 1,
    threads: int = 1,
) -> None:
    """Tokenize shard number `shard` of `shards`, counted from 1, and write it to `outputs`.

    Each list has an item for each language.
    """
    if shard == 1:
        warn_of_missing_rules(languages)
    blocks = [
        [b for named in zip(PARTS, paths, strict=True) for b in _blocks(*named, shard, shards)]
        for paths in zip(train, dev, test, strict=True)
    ]
    total = sum(block.stop - block.start for side in blocks for block in side)
    with Workers(threads, processes=True).showing("tokenize", total, "bytes") as workers:
        workers.each_side(partial(_tokenize_side, workers), languages, blocks, outputs)


def _blocks(part: str, path: Path, shard: int, shards: int) -> list[_Block]:
    """Return the blocks of whole lines that make up one shard of a file.

    Each file is cut by bytes for itself, since no step needs the shards to match line by line.
    """
    size = path.stat().st_size
    low, high = size * (shard - 1) // shards, size * shard // shards
    with path.open("rb") as file:
        cuts = {_line_start(file, at) for at in [*range(low, high, BLOCK_BYTES), high]}
    return [_Block(part, path, start, stop) for start, stop in pairwise(sorted(cuts))]


def _line_start(file: BinaryIO, offset: int) -> int:
    """Return the offset of the first line that starts at or after `offset`."""
    if offset == 0:
        return 0
    file.seek(offset - 1)
    file.readline()
    return file.tell()


def _read(language: str, block: _Block) -> tuple[Strings, Array, Array]:
    """Return the block's distinct chunks, all its chunks as ids into those, and its line ends."""
    data = store.read_array(block.path, block.start, "u1", block.stop - block.start)
    if data[-1] != ord("\n"):
        data = np.append(data, np.uint8(ord("\n")))
    pieces, line_ends = chunks.cut(language, data)
    distinct, [ids] = strings.number([pieces])
    try:
        distinct.validate(full=True)
    except pa.ArrowInvalid:
        raise UserError(f"{block.path} is not UTF-8.\nDelete it and run again.") from None
    return distinct, ids, line_ends


def _tokenize_side(workers: Workers, language: str, blocks: list[_Block], output: Path) -> None:
    # The blocks wait beside the output, since /tmp may be small, or be the job's own memory.
    with store.create(output) as writer, TemporaryFile(dir=output.parent) as waiting:
        seen, sizes = [], []
        read = workers.map(partial(_read, language), blocks)
        for block, (distinct, ids, line_ends) in zip(blocks, read, strict=True):
            seen.append(distinct)
            sizes.append((ids.nbytes, line_ends))
            waiting.write(ids.data)
            workers.advance((block.stop - block.start) // 2)
        distinct, chunk_ids = strings.number(seen)
        del seen
        words, tokens = _tokenize_chunks(workers, language, distinct)
        strings.write_words(writer, words)

        def expand(item: tuple[Array, bytes, Array]) -> IdLines:
            own, ids, line_ends = item
            found = tokens.take(own).take(np.frombuffer(ids, np.int32))
            ends = found.offsets.to_numpy().take(line_ends)
            return IdLines(found.values.to_numpy(), np.diff(ends, prepend=0))

        waiting.seek(0)
        items = (
            (own, waiting.read(size), line_ends)
            for own, (size, line_ends) in zip(chunk_ids, sizes, strict=True)
        )
        for block, lines in zip(blocks, workers.map(expand, items), strict=True):
            lines.write(writer, block.part)
            workers.advance((block.stop - block.start) // 2)
    console.log(f"{language}: {len(distinct):,} distinct chunks, {len(words):,} distinct tokens")


def _tokenize_chunks(
    workers: Workers, language: str, distinct: Strings
) -> tuple[Strings, pa.LargeListArray]:
    """Return the distinct tokens, and a list of their ids for each chunk."""
    tasks = (strings.to_text(distinct[s]) for s in strings.slices(len(distinct), _CHUNKS_PER_TASK))
    results = list(workers.map_python(partial(shapes.tokenize, language), tasks))
    words, ids = strings.number([tokens for tokens, _ in results])
    offsets = np.concatenate([[0], *(counts for _, counts in results)]).cumsum()
    return words, pa.LargeListArray.from_arrays(offsets, np.concatenate([np.zeros(0, "i4"), *ids]))
