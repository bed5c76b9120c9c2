"""Finds the best few translations of a line, from the hypotheses for each of its segments.

A line's score is the sum of its segments' scores. Hypotheses that differ only in their subwords,
or in what is mended after the model, count as one translation.
"""

from collections.abc import Iterable, Mapping, Sequence
from heapq import nlargest
from operator import itemgetter
from typing import TypeVar

from nmtflow.model.decoder import Hypothesis
from nmtflow.model.text import Sentence, Subwords, TextProcessor

_T = TypeVar("_T")
Candidate = tuple[str, float]
Found = Mapping[Subwords, list[Hypothesis]]


def best_sums(
    choices: Iterable[Sequence[tuple[_T, float]]], most: int
) -> list[tuple[list[_T], float]]:
    """Return the ways to take one item from each list that have the highest sums of scores."""
    best: list[tuple[list[_T], float]] = [([], 0.0)]
    for items in choices:
        longer = ((taken, item, total + score) for taken, total in best for item, score in items)
        kept = nlargest(most, longer, key=itemgetter(2))
        best = [([*taken, item], total) for taken, item, total in kept]
    return best


def _distinct(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Keep the first, and so the best, of the candidates that have the same text."""
    scores: dict[str, float] = {}
    for text, score in candidates:
        scores.setdefault(text, score)
    return list(scores.items())


def _of_sentence(text: TextProcessor, sentence: Sentence, found: Found) -> list[Candidate]:
    if sentence.masked and sentence.unmasked:
        whole = _of_sentence(text, sentence.unmasked, found)
        if sentence.masked.is_copied_in(whole[0][0]):
            return [each for each in whole if sentence.masked.is_copied_in(each[0])]
        sentence = sentence._replace(unmasked=None)
    segments = list(dict.fromkeys(sentence.segments))  # A repeated one has one translation.
    choices = [
        [(subwords, score * sentence.segments.count(each)) for subwords, score in found[each]]
        for each in segments
    ]
    return _distinct(
        (text.line([sentence], dict(zip(segments, taken, strict=True))), score)
        for taken, score in best_sums(choices, max(map(len, choices), default=1))
    )


def best_of_line(
    text: TextProcessor, sentences: list[Sentence], found: Found, most: int
) -> list[Candidate]:
    """Return from one to `most` different translations of a line, the best first."""
    ways = best_sums((_of_sentence(text, each, found) for each in sentences), most)
    # A sentence without segments is copied, so this only joins them as the language does.
    return _distinct(
        (text.line([Sentence(each, []) for each in taken], {}), score) for taken, score in ways
    )
