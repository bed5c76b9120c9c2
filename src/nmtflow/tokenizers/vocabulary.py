"""A model's vocabulary: its files for the trainer, and how words are spelt in its subwords.

It needs none of the tokenizers' libraries, so the trainer can use it too.
"""

import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from nmtflow.runtime import console
from nmtflow.runtime.files import read_lines, write_text
from nmtflow.tokenizers import Piece, Tokenizer

# OpenNMT counts its special tokens against the vocabulary's size, and options can add to them.
_ROOM_FOR_SPECIALS = 100

_LONGEST_SUBWORD = 24
_UNKNOWN_COST = 1000
_REMEMBERED = 100_000


def write_for_trainer(
    counts: Counter[str],
    train: list[Path],
    dev: list[Path],
    vocab: Path,
    config: Path,
    parent: dict[str, Any] | None = None,
) -> None:
    """Write the vocabulary, and the part of OpenNMT's config that names the data and the parent."""
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    write_text(vocab, "".join(f"{subword}\t{count}\n" for subword, count in ranked))
    data = {
        name: {"path_src": str(source), "path_tgt": str(target)}
        for name, (source, target) in {"corpus_1": train, "valid": dev}.items()
    }
    size = len(ranked) + _ROOM_FOR_SPECIALS
    settings = {
        "data": data,
        "src_vocab": str(vocab),
        "share_vocab": True,
        "src_vocab_size": size,
        "tgt_vocab_size": size,
    } | ({"parent": parent} if parent else {})
    write_text(config, yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))
    console.log(f"{len(ranked):,} distinct subwords, {counts.total():,} in all")


def read_vocabulary(vocab: Path) -> list[str]:
    """Return the subwords in the file that `write_for_trainer` wrote."""
    return [line.rpartition("\t")[0] for line in read_lines(vocab)]


class Word(NamedTuple):
    """A run of letters and digits, or of other signs, with the subwords that spell it."""

    piece: Piece
    subwords: list[str]


@lru_cache(_REMEMBERED)
def _is_word(text: str) -> bool:
    return any(unicodedata.category(each)[0] in "LMN" for each in text)


class Segmenter:
    """Reads and respells text that is in a tokenizer's subwords."""

    def __init__(self, tokenizer: type[Tokenizer], vocabulary: Collection[str]) -> None:
        self.tokenizer, self._known = tokenizer, frozenset(vocabulary)
        self._read = lru_cache(_REMEMBERED)(tokenizer.read)

    def knows(self, subwords: Iterable[str]) -> bool:
        return self._known.issuperset(subwords)

    def segment(self, piece: Piece) -> list[str]:
        """Return the fewest known subwords that spell a piece. An unknown character stays alone."""
        text, starts, ends = piece
        best: list[tuple[int, list[str]]] = [(0, [])]
        for end in range(1, len(text) + 1):
            ways = []
            for start in range(max(0, end - _LONGEST_SUBWORD), end):
                part = Piece(text[start:end], starts and not start, ends and end == len(text))
                subword, (cost, before) = self.tokenizer.marked(part), best[start]
                if subword in self._known or end - start == 1:
                    cost += 1 if subword in self._known else _UNKNOWN_COST
                    ways.append((cost, [*before, subword]))
            best.append(min(ways, key=lambda way: way[0]))
        alone = self.tokenizer.marked(Piece("", True, False))
        if starts and text and best[-1][1][0] not in self._known and alone in self._known:
            return [alone, *self.segment(Piece(text, False, ends))]
        return best[-1][1]

    def known(self, subwords: list[str]) -> list[str]:
        """Return the subwords with each unknown one split into known ones."""
        if self.knows(subwords):
            return subwords
        split = (
            [s] if s in self._known else self.segment(self.tokenizer.read(s)) for s in subwords
        )
        return [each for parts in split for each in parts]

    def halves(self, subword: str) -> list[tuple[str, str]]:
        """Return each way to write a subword as two known ones."""
        (text, starts, ends), marked = self.tokenizer.read(subword), self.tokenizer.marked
        ways = (
            (marked(Piece(text[:at], starts, False)), marked(Piece(text[at:], False, ends)))
            for at in range(1, len(text))
        )
        return list(filter(self.knows, ways))

    def words(self, subwords: list[str]) -> list[Word]:
        """Group subwords into words. Punctuation makes a word of its own."""
        found: list[Word] = []
        for subword in subwords:
            piece = self._read(subword)
            last = found[-1].piece if found else None
            joins = last and not (last.ends or piece.starts)
            if last and joins and (not last.text or _is_word(last.text) == _is_word(piece.text)):
                whole = Piece(last.text + piece.text, last.starts, piece.ends)
                found[-1] = Word(whole, [*found[-1].subwords, subword])
            else:
                found.append(Word(piece, [subword]))
        return found
