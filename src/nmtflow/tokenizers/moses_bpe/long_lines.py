"""This module cuts up a line that is too long for a model, which would skip much of it."""

from collections.abc import Iterator
from itertools import pairwise

from nmtflow.tokenizers import MAX_SUBWORDS

_SENTENCE_ENDS = {".", "!", "?", "…", "。", "！", "？", "।", "؟", "۔"}
_CLAUSE_ENDS = {",", ";", ":", "，", "；", "、", "،", "؛"}
_CLOSERS = _SENTENCE_ENDS | _CLAUSE_ENDS | {")", "&#93;", "”", "」", "』", "）"}


def _ends_with(subwords: list[str], end: int, marks: set[str]) -> bool:
    """Return whether the subword before `end` is one of `marks`, and a word of its own.

    The dot of an abbreviation does not count, since it is a part of its word: `Mr@@ .`
    """
    return subwords[end - 1] in marks and not (end > 1 and subwords[end - 2].endswith("@@"))


def _sentences(subwords: list[str]) -> Iterator[list[str]]:
    cuts, ended = [0], False
    for end in range(1, len(subwords)):
        ended = ended or _ends_with(subwords, end, _SENTENCE_ENDS)
        if ended and subwords[end] not in _CLOSERS:
            cuts.append(end)
            ended = False
    return (subwords[start:end] for start, end in pairwise([*cuts, len(subwords)]))


def _clauses(sentence: list[str]) -> Iterator[list[str]]:
    start = 0
    while len(sentence) - start > MAX_SUBWORDS:
        ends = range(start + MAX_SUBWORDS, start, -1)
        word = next((end for end in ends if not sentence[end - 1].endswith("@@")), ends[0])
        end = next((end for end in ends if _ends_with(sentence, end, _CLAUSE_ENDS)), word)
        yield sentence[start:end]
        start = end
    yield sentence[start:]


def segments(subwords: list[str]) -> list[list[str]]:
    """Return a line in pieces of at most `MAX_SUBWORDS`.

    A longer line is cut into its sentences, and those that are still too long at a comma or a word.
    """
    if len(subwords) <= MAX_SUBWORDS:
        return [subwords] if subwords else []
    return [segment for sentence in _sentences(subwords) for segment in _clauses(sentence)]
