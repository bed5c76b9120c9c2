"""The `tokenize` step turns one shard of each split file from text into word ids.

Each distinct chunk is tokenized only once.
A chunk is what stands between spaces. Moses' rules reach across a space in only a few ways, and a
chunk's last byte, in place of the space, says which of them apply:

- a final dot stays on its word, or not, by the next character: lower case, a digit or another;
- `,` and `'` behave differently at the start of a line, and `'` at its end;
- in `' '` both apostrophes compete for the space, so the two sides are one chunk.

Chunks are tokenized by shape, so `(Tallinn),` and `(Tartu),` need one Moses call.
Of a run of two or more letters, the rules see only whether it starts with `s`, with another small
letter or with neither, and whether it is part of an abbreviation. Of digits they see only the
last of these. So each run gives way to a stand-in, and is put back into the tokens.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cache, partial
from itertools import count, pairwise
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa

from nmtflow.data.parallel import Workers
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.tokenizers.moses_bpe import store, strings
from nmtflow.tokenizers.moses_bpe.moses import WordTokenizer, warn_of_missing_rules
from nmtflow.tokenizers.moses_bpe.store import PARTS, IdLines
from nmtflow.tokenizers.moses_bpe.strings import Array, Strings

_BEFORE_OTHER, _BEFORE_LOWER, _BEFORE_DIGIT, _LAST = range(4)
_FIRST = 4  # Added to one of the above.
_NEXT_WORD = {_BEFORE_OTHER: "Q", _BEFORE_LOWER: "q", _BEFORE_DIGIT: "0"}

_NEWLINE, _SPACE, _APOSTROPHE, _COMMA, _DOT = b"\n ',."

_tokenizer = cache(WordTokenizer)

_REMEMBERED_SHAPES = 200_000
_STAND_IN = re.compile("[sqQ]zq|00000")

BLOCK_BYTES = 8_000_000
_CHUNKS_PER_TASK = 20_000


@cache
def _context_of_next(language: str) -> Array:
    """Return, by code point, the context that a character gives to a dot in the chunk before it."""
    table = np.full(0x110000, _BEFORE_OTHER, np.uint8)
    table[list(map(ord, _tokenizer(language).lower_case))] = _BEFORE_LOWER
    table[ord("0") : ord("9") + 1] = _BEFORE_DIGIT
    return table


def _code_points_at(data: Array, starts: Array) -> Array:
    lead = data.take(starts).astype(np.int32)
    more = (lead >= 0xC0).astype(np.int32) + (lead >= 0xE0) + (lead >= 0xF0)
    points: Array = np.where(more, lead & (0x3F >> more), lead)
    for index in (1, 2, 3):
        bits = data.take(starts + index, mode="clip") & 0x3F
        points = np.where(more >= index, points << 6 | bits, points)
    return points


def _cut(language: str, data: Array) -> tuple[Strings, Array]:
    """Return the chunks of whole lines of UTF-8, and the index at which each line's chunks end.

    `data` is overwritten.
    """
    breaks = data == _SPACE
    apostrophes = np.flatnonzero(data[:-2] == _APOSTROPHE)
    breaks[apostrophes[data.take(apostrophes + 2) == _APOSTROPHE] + 1] = False
    breaks |= data == _NEWLINE
    ends = np.flatnonzero(breaks)
    offsets = np.zeros(len(ends) + 1, np.int64)
    np.add(ends, 1, out=offsets[1:])

    is_last = data.take(ends) == _NEWLINE
    last = np.flatnonzero(is_last)
    first = np.concatenate(([0], last[:-1] + 1))
    final_byte = data.take(ends - 1)
    dotted = np.flatnonzero((final_byte == _DOT) & ~is_last)

    context = np.full(len(ends), _BEFORE_OTHER, np.uint8)
    following = _code_points_at(data, offsets.take(dotted + 1))
    context[dotted] = _context_of_next(language).take(following, mode="clip")
    context[last[final_byte.take(last) == _APOSTROPHE]] = _LAST
    context[first[np.isin(data.take(offsets.take(first)), (_APOSTROPHE, _COMMA))]] += _FIRST
    data[ends] = context
    return strings.from_buffers(offsets, data), last + 1


def _tokenized(language: str, chunks: Sequence[str]) -> list[str]:
    """Return each chunk's tokens, joined by spaces."""
    by_context = defaultdict(list)
    for index, chunk in enumerate(chunks):
        by_context[ord(chunk[-1])].append(index)
    results = [""] * len(chunks)
    for context, indices in by_context.items():
        texts = _in_context(
            _tokenizer(language), [chunks[index][:-1] for index in indices], context
        )
        for index, text in zip(indices, texts, strict=True):
            results[index] = text
    return results


def _in_context(moses: WordTokenizer, texts: list[str], context: int) -> list[str]:
    """Tokenize each text as if it stood in a line at a place that has this context."""
    if context in _NEXT_WORD:
        # A call costs more than a chunk, so many go into one line, with a plain word between them.
        everything = "".join(texts)
        words = (f"{_NEXT_WORD[context]}z{number}z" for number in count())
        word = next(word for word in words if word not in everything)
        line = f" {word} ".join(["", *texts, ""])
        return " ".join(moses.tokenize(line)).split(word)[1:-1]
    before = [] if context >= _FIRST else ["Q"]
    after = [] if context % _FIRST == _LAST else [_NEXT_WORD[context % _FIRST]]
    inner = slice(len(before), -1 if after else None)
    return [" ".join(moses.tokenize(" ".join([*before, text, *after]))[inner]) for text in texts]


def _character_class(characters: set[str]) -> str:
    """Return a regular expression that matches one of `characters`.

    It is written as ranges, since `re` compares with characters beyond U+FFFF one item at a time.
    """
    points = set(map(ord, characters))
    firsts = sorted(point for point in points if point - 1 not in points)
    lasts = sorted(point for point in points if point + 1 not in points)
    return f"[{''.join(f'{a:c}-{b:c}' for a, b in zip(firsts, lasts, strict=True))}]"


class _Shapes:
    """Tokenizes the chunks of one language, and remembers the result for each shape."""

    def __init__(self, language: str) -> None:
        moses = _tokenizer(language)
        letters = moses.letters()
        self._language = language
        self._run = re.compile(f"({_character_class(letters)}{{2,}}|[0-9]{{2,}})")
        self._left_in = frozenset(self._run.findall(" ".join(moses.NONBREAKING_PREFIXES)))
        self._stand_ins = {c: "qzq" if c in moses.lower_case else "Qzq" for c in letters}
        self._stand_ins |= {"s": "szq", **dict.fromkeys("0123456789", "00000")}
        self._known: dict[str, tuple[str, int]] = {}

    def tokenize(self, text: str) -> tuple[str, list[int]]:
        # sacremoses turns its own placeholder into a dot, even where the text came with it.
        if "DOTMULTI" in text:
            results = _tokenized(self._language, text.split("\n")[:-1])
            return " ".join(results), [len(result.split()) for result in results]
        left_in, stand_ins = self._left_in, self._stand_ins
        pieces = self._run.split(text)
        runs = pieces[1::2]
        pieces[1::2] = [run if run in left_in else stand_ins[run[0]] for run in runs]
        found = self._templates("".join(pieces).split("\n")[:-1])
        template = " ".join([template for template, _ in found])
        tokens = template % tuple([run for run in runs if run not in left_in])
        return tokens, [count for _, count in found]

    def _templates(self, shapes: list[str]) -> list[tuple[str, int]]:
        if len(self._known) > _REMEMBERED_SHAPES:
            self._known.clear()
        new = list(set(shapes).difference(self._known))
        for shape, tokens in zip(new, _tokenized(self._language, new), strict=True):
            self._known[shape] = _STAND_IN.sub("%s", tokens.replace("%", "%%")), len(tokens.split())
        return list(map(self._known.__getitem__, shapes))


_shapes = cache(_Shapes)


def _tokenize_by_shape(language: str, text: str) -> tuple[Strings, Array]:
    """Return the tokens of all the chunks in `text`, and how many of them each chunk has.

    `text` has one chunk on each line.
    """
    tokens, counts = _shapes(language).tokenize(text)
    return pa.array(tokens.split(), strings.TYPE), np.array(counts, np.int32)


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
    shard: int,
    shards: int,
    threads: int,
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
    pieces, line_ends = _cut(language, data)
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
        writer.write_words(words)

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
    results = list(workers.map_python(partial(_tokenize_by_shape, language), tasks))
    words, ids = strings.number([tokens for tokens, _ in results])
    offsets = np.concatenate([[0], *(counts for _, counts in results)]).cumsum()
    return words, pa.LargeListArray.from_arrays(offsets, np.concatenate([np.zeros(0, "i4"), *ids]))
