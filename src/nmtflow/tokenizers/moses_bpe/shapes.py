"""This module tokenizes chunks by shape, so `(Tallinn),` and `(Tartu),` need one Moses call.

Of a run of two or more letters, the rules see only whether it starts with `s`, with another small
letter or with neither, and whether it is part of an abbreviation. Of digits they see only the
last of these. So each run gives way to a stand-in, and is put back into the tokens.
"""

import re
from functools import cache

import numpy as np
import pyarrow as pa

from nmtflow.tokenizers.moses_bpe import chunks, strings
from nmtflow.tokenizers.moses_bpe.store import Array
from nmtflow.tokenizers.moses_bpe.strings import Strings

_REMEMBERED_SHAPES = 200_000
_STAND_IN = re.compile("[sqQ]zq|00000")


def _character_class(characters: set[str]) -> str:
    """Return a regular expression that matches one of `characters`.

    It is written as ranges, since `re` compares with characters beyond U+FFFF one item at a time.
    """
    points = set(map(ord, characters))
    firsts = sorted(point for point in points if point - 1 not in points)
    lasts = sorted(point for point in points if point + 1 not in points)
    return f"[{''.join(f'{a:c}-{b:c}' for a, b in zip(firsts, lasts, strict=True))}]"


class _Shapes:
    """This tokenizes the chunks of one language, and remembers the result for each shape."""

    def __init__(self, language: str) -> None:
        moses = chunks.tokenizer(language)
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
            results = chunks.tokenized(self._language, text.split("\n")[:-1])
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
        for shape, tokens in zip(new, chunks.tokenized(self._language, new), strict=True):
            self._known[shape] = _STAND_IN.sub("%s", tokens.replace("%", "%%")), len(tokens.split())
        return list(map(self._known.__getitem__, shapes))


_shapes = cache(_Shapes)


def tokenize(language: str, text: str) -> tuple[Strings, Array]:
    """Return the tokens of all the chunks in `text`, and how many of them each chunk has.

    `text` has one chunk on each line.
    """
    tokens, counts = _shapes(language).tokenize(text)
    return pa.array(tokens.split(), strings.TYPE), np.array(counts, np.int32)
