"""Puts a source's pairs of tags around the right words of its translation.

A model that has learnt tags says where they go. Any other model scores its translation twice, with
and without the tagged words in the source: the words that then become unlikely translate them.
That asks nothing of a model's attention, which aligns badly unless it was trained to.
"""

import html
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from difflib import SequenceMatcher
from typing import NamedTuple

import regex

from nmtflow.data.spans import UNASSIGNED
from nmtflow.model.glossary import WORD
from nmtflow.tokenizers import Tokenizer

_UNIT = regex.compile(rf"\d+(?:[.,:\xa0\u202f]\d+)+|{WORD.pattern}|[{UNASSIGNED}]")
_SIGN = regex.compile(r"[\p{P}\p{S}]")
# A word counts against a run if its evidence is under this share of the surest word's.
_LEAST_SHARE = 0.2
_LENGTH_WEIGHT = 0.5  # A run is expected to be as long as the source's words.
_DISTANCE_WEIGHT = 0.3  # And to stand at about their place.
_BREAK, _BREAK_COST = regex.compile(r"[,;:] | [–—(]|[，、]"), 1


class Pair(NamedTuple):
    """A pair of tags, by their marks."""

    opening: str
    closing: str
    parent: str
    """The opening mark of the pair around it, if any."""
    inside: str
    """The source's text between the two."""
    is_in_a_word: bool
    place: float
    """Where it starts in the source, from 0 to 1."""


def subwords_at(text: str, subwords: Sequence[str], tokenizer: Tokenizer) -> list[tuple[int, ...]]:
    """Return the indexes of the subwords that each character of a text comes from.

    A subword that is only the space before a word counts for the word's first letter.
    """
    pieces = [
        " " * each.starts + html.unescape(each.text) + " " * each.ends
        for each in map(tokenizer.read, subwords)
    ]
    owners = [
        (n - 1, n) if n and pieces[n - 1] == " " else (n,)
        for n, piece in enumerate(pieces)
        for _ in piece
    ]
    ours, theirs = ([each.lower() for each in side] for side in (text, "".join(pieces)))
    found: list[tuple[int, ...]] = [()] * len(text)
    for _, start, end, first, last in SequenceMatcher(None, ours, theirs, False).get_opcodes():
        others = [
            at for at in range(first, last) if theirs[at] != " " or end - start == last - first
        ]
        for at in range(start, end) if others else ():
            found[at] = owners[others[(at - start) * len(others) // (end - start)]]
    return found


def copied(pair: Pair, text: str) -> tuple[int, int] | None:
    """Return where a translation has the pair's very text, if it has that once."""
    edge = "" if pair.is_in_a_word else r"[\p{Latin}\p{Cyrillic}\p{Greek}\d]"
    inside = regex.escape(pair.inside)
    found = list(regex.finditer(rf"(?<!{edge}){inside}(?!{edge})" if edge else inside, text))
    return found[0].span() if pair.inside and len(found) == 1 else None


def word_spans(text: str) -> list[tuple[int, int]]:
    return [each.span() for each in _UNIT.finditer(text)]


def _best_run(pair: Pair, text: str, gains: list[float | None]) -> range:
    """Return the neighbouring words with the highest gain. A word whose gain is None is taken."""
    best, most, words = range(0), -math.inf, word_spans(text)
    is_one_phrase = not _BREAK.search(pair.inside)
    for first in range(len(words)):
        total = 0.0
        for last in range(first, len(words)):
            if (gain := gains[last]) is None:
                break
            run = range(words[first][0], words[last][1])
            if is_one_phrase and last > first and _BREAK.search(text, words[last - 1][1], run.stop):
                total -= _BREAK_COST
            total += gain
            merit = total - _LENGTH_WEIGHT * math.log(len(run) / len(pair.inside)) ** 2
            merit -= _DISTANCE_WEIGHT * abs(run.start / len(text) - pair.place)
            if merit > most:
                best, most = run, merit
    return best


def with_pairs(text: str, pairs: Iterable[Pair], evidence: dict[str, list[float]]) -> str:
    """Return the text with the marks of the pairs in it, well nested. Outer pairs come first.

    `evidence` says for some pairs how surely each of the text's `word_spans` belongs inside.
    """
    words, owners = word_spans(text), [""] * len(text)
    opening, closing = defaultdict[int, str](str), defaultdict[int, str](str)
    for pair in pairs:
        free = [each == pair.parent for each in owners]
        run = range(*copied(pair, text) or (0, 0))
        if not (run and all(free[run.start : run.stop])):
            found = evidence.get(pair.opening) or [0.0] * len(words)
            top = max([*found, 1e-6])
            gains = [
                max(0, each / top) - _LEAST_SHARE if all(free[start:end]) else None
                for each, (start, end) in zip(found, words, strict=True)
            ]
            run = _best_run(pair, text, gains) if pair.inside else range(0)
            if run and _SIGN.match(pair.inside[0]) and _SIGN.match(text[: run.start][-1:]):
                run = range(run.start - free[run.start - 1], run.stop)
            if run and _SIGN.match(pair.inside[-1]) and _SIGN.match(text[run.stop :][:1]):
                run = range(run.start, run.stop + free[run.stop])
        if run and all(free[run.start : run.stop]):
            owners[run.start : run.stop] = [pair.opening] * len(run)
            opening[run.start] += pair.opening
            closing[run.stop] = pair.closing + closing[run.stop]
        elif starts := [start for start, _ in words if free[start]]:
            at = min(starts, key=lambda start: abs(start / len(text) - pair.place))
            opening[at] += pair.opening + pair.closing
        else:
            closing[len(text)] += pair.opening + pair.closing
    return "".join(closing[at] + opening[at] + each for at, each in enumerate([*text, ""]))
