"""Reads a corpus of any format into normalised pairs."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nmtflow.data import lines
from nmtflow.data.archives import File, member_like
from nmtflow.data.block import Block, DropReason
from nmtflow.data.corpora import Corpus
from nmtflow.data.names import Languages, parse
from nmtflow.data.options import MAX_TRAINING_LINE_BYTES, MAX_WORD_CHARACTERS
from nmtflow.data.read.formats import read_files
from nmtflow.data.read.group import holds_both_sides, in_archive
from nmtflow.data.repair import Mender, Mends
from nmtflow.runtime.errors import UserError


@dataclass(frozen=True)
class CorpusReader:
    """One corpus to be read, which may be one of several in an archive."""

    name: str
    files: Sequence[File]
    options: Corpus
    reference: int = 0
    """Which translation to read, of several in the file of a held-out set."""
    mends: Mends = field(default_factory=Mends, init=False, compare=False)
    """What `blocks` has mended so far."""

    def blocks(self, languages: Languages, training: bool, threads: int = 1) -> Iterator[Block]:
        """Yield the pairs, mended unless a model made them."""
        blocks = self.raw_blocks(languages, training, threads)
        if self.options.is_synthetic:
            return blocks
        return Mender(self.options, languages, training, self.mends).mended(blocks)

    def raw_blocks(self, languages: Languages, training: bool, threads: int = 1) -> Iterator[Block]:
        """Yield the pairs as the files have them, and refuse a corpus that has none."""
        # Blank lines that end both training files are counted as dropped, to agree with `wc -l`.
        counted = training and len(self.files) == 2
        empty = True
        reference = None if training else self.reference
        blocks = read_files(self.files, self.options, languages, threads, reference)
        for block in _to_last_text(blocks, counted):
            empty = False
            yield block
        if empty:
            raise UserError(
                f"{self.files[0]} is empty: it holds no pairs.\n"
                "Download or export it again, or leave it out."
            )


def readers(corpora: Iterable[Corpus], languages: Languages) -> Iterator[CorpusReader]:
    """Yield a reader for each corpus, and for each one inside an archive, under a unique name."""
    seen: set[str] = set()
    for corpus in corpora:
        files = [
            member_like(source.path, source.member) if source.member else File(source.path)
            for source in corpus.files[:2]
        ]
        how = languages, corpus.encoding
        may_be_archive = len(files) == 1 and not files[0].member
        inside = in_archive(files[0], languages, corpus, corpus.side) if may_be_archive else None
        groups = inside or [(corpus.name, files)]
        for inner, group in groups:
            name = unique = corpus.name if len(groups) == 1 else f"{corpus.name}/{inner}"
            number = 1
            while unique in seen:
                number += 1
                unique = f"{name} ({number})"
            seen.add(unique)
            is_plain = corpus.side is not None and not corpus.columns
            named = parse(group[0].name, languages)
            is_named_for_it = named.side == corpus.side and not named.kind
            is_plain = is_plain and (is_named_for_it or not holds_both_sides(group[0], *how))
            yield CorpusReader(unique, group * 2 if is_plain else group, corpus)


def _blank_blocks(blanks: list[tuple[int, int]]) -> Iterator[Block]:
    for first, count in blanks:
        yield Block.of_lines(first, *[lines.from_bytes(b"\n" * count)] * 2)


def _to_last_text(blocks: Iterable[Block], and_beyond: bool) -> Iterator[Block]:
    """Yield the blocks up to the last pair that has text, or nothing if no pair has any.

    With `and_beyond`, the blank pairs after that one are yielded too.
    """
    # Blank pairs wait as ranges of line numbers, since there may be any number of them.
    blanks: list[tuple[int, int]] = []
    any_text = False
    for block in blocks:
        end = max(map(lines.count_to_last_text, (block.source, block.target)))
        if (faulty := np.flatnonzero(block.drop_reason)).size:
            end = max(end, int(faulty[-1]) + 1)
        if end:
            yield from _blank_blocks(blanks)
            blanks, any_text = [], True
            yield block[:end]
        if end < len(block):
            blanks.append((int(block.line[end]), len(block) - end))
    if and_beyond and any_text:
        yield from _blank_blocks(blanks)


def _has_long_word(side: lines.Lines) -> lines.Mask:
    found = lines.lengths(side) > MAX_WORD_CHARACTERS
    if found.any():
        texts = lines.to_strings(side.filter(found))
        found[found] = [max(map(len, text.split(" "))) > MAX_WORD_CHARACTERS for text in texts]
    return found


def _legible(side: lines.Lines, unfit: lines.Mask) -> lines.Lines:
    """Return the lines with each unfit one cut down to a valid start, to serve as an example."""
    if not unfit.any():
        return side
    starts = pc.binary_slice(side.filter(unfit), 0, 1000).to_pylist()
    shown = lines.from_strings(start.decode(errors="backslashreplace") for start in starts)
    return pc.replace_with_mask(side, pa.array(unfit), shown)


@dataclass(frozen=True)
class NormalizedBlock:
    """A normalised block, with masks of the lines that could not be decoded."""

    block: Block
    undecodable: list[lines.Mask]  # By side.


def normalize_block(block: Block, training: bool) -> NormalizedBlock:
    """Normalise the text, and mark the pairs that cannot be used."""
    drop_reason, sides, undecodable = block.drop_reason.copy(), [], []

    def mark(rows: lines.Mask, reason: DropReason) -> None:
        drop_reason[rows & (drop_reason == DropReason.NONE)] = reason

    for side in (block.source, block.target):
        undecodable.append(unfit := lines.invalid(side))
        mark(unfit, DropReason.BAD_ENCODING)
        if training:
            mark(too_long := lines.lengths(side) > MAX_TRAINING_LINE_BYTES, DropReason.TOO_LONG)
            unfit = unfit | too_long
        sides.append(lines.normalized(_legible(side, unfit)))
    for side in sides if training else ():
        mark(_has_long_word(side), DropReason.TOO_LONG)
        mark(lines.lengths(side) == 0, DropReason.EMPTY)
    return NormalizedBlock(Block(block.line, sides[0], sides[1], drop_reason), undecodable)


class FaultCounter:
    """Counts a corpus's malformed and undecodable lines, to refuse it if they are many."""

    def __init__(self, reading: CorpusReader) -> None:
        self._reading = reading
        self._read = 0
        self._counts: Counter[tuple[File, DropReason]] = Counter()
        self._first: dict[tuple[File, DropReason], tuple[int, str]] = {}

    def add(self, normalized: NormalizedBlock) -> None:
        block, files = normalized.block, self._reading.files
        self._read += len(block)
        found = {
            (files[0], DropReason.BAD_ENCODING): normalized.undecodable[0],
            (files[0], DropReason.MALFORMED): block.drop_reason == DropReason.MALFORMED,
        }
        target = files[-1], DropReason.BAD_ENCODING
        found[target] = normalized.undecodable[1] | found.get(target, False)
        for key, rows in found.items():
            if rows.any():
                self._counts[key] += int(rows.sum())
                row = int(rows.argmax())
                text = block.source[row].as_py().decode()[:-1]
                self._first.setdefault(key, (int(block.line[row]), text[:80]))

    def check(self, share: float) -> None:
        """Raise an error if one kind of fault is on `share` of a file's lines or more."""
        for (file, drop_reason), count in self._counts.items():
            if count < share * self._read:
                continue
            line, text = self._first[file, drop_reason]
            where = f"line {line:,} ({count:,} of {self._read:,} lines)"
            if drop_reason == DropReason.BAD_ENCODING:
                raise UserError(
                    f"{file} is not valid {self._reading.options.encoding or 'UTF-8'} at {where}.\n"
                    "Save it as UTF-8, or give the `encoding` key: {path: ..., encoding: NAME}.\n"
                    "A wrong name garbles letters silently. Windows uses cp1250 for Central "
                    "European languages, cp1251 for Cyrillic, cp1252 for Western European, cp1253 "
                    "for Greek, cp1254 for Turkish and cp1257 for Baltic ones and Estonian."
                )
            raise UserError(
                f"{file} has too few or too many fields, or a broken record, at {where}"
                + (f":\n  {text}\n" if text else ": a quote is broken.\n")
                + "Mend those lines. In TSV no sentence may hold a tab; in CSV one that holds the "
                "separator needs quotes; in JSONL each line is one whole record."
            )
