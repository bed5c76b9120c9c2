"""This module cuts text into chunks that can be tokenized alone, each distinct one only once.

A chunk is what stands between spaces. Moses' rules reach across a space in only a few ways, and a
chunk's last byte, in place of the space, says which of them apply:

- a final dot stays on its word, or not, by the next character: lower case, a digit or another;
- `,` and `'` behave differently at the start of a line, and `'` at its end;
- in `' '` both apostrophes compete for the space, so the two sides are one chunk.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache
from itertools import count

import numpy as np

from nmtflow.tokenizers.moses_bpe import strings
from nmtflow.tokenizers.moses_bpe.moses import WordTokenizer
from nmtflow.tokenizers.moses_bpe.store import Array
from nmtflow.tokenizers.moses_bpe.strings import Strings

_BEFORE_OTHER, _BEFORE_LOWER, _BEFORE_DIGIT, _LAST = range(4)
_FIRST = 4  # Added to one of the above.
_NEXT_WORD = {_BEFORE_OTHER: "Q", _BEFORE_LOWER: "q", _BEFORE_DIGIT: "0"}

_NEWLINE, _SPACE, _APOSTROPHE, _COMMA, _DOT = b"\n ',."

tokenizer = cache(WordTokenizer)


@cache
def _context_of_next(language: str) -> Array:
    """Return, by code point, the context that a character gives to a dot in the chunk before it."""
    table = np.full(0x110000, _BEFORE_OTHER, np.uint8)
    table[list(map(ord, tokenizer(language).lower_case))] = _BEFORE_LOWER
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


def cut(language: str, data: Array) -> tuple[Strings, Array]:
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


def tokenized(language: str, chunks: Sequence[str]) -> list[str]:
    """Return each chunk's tokens, joined by spaces."""
    by_context = defaultdict(list)
    for index, chunk in enumerate(chunks):
        by_context[ord(chunk[-1])].append(index)
    results = [""] * len(chunks)
    for context, indices in by_context.items():
        texts = _in_context(tokenizer(language), [chunks[index][:-1] for index in indices], context)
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
