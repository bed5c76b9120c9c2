"""Learns where a guess is wrong, as layers of rules from general to particular.

A context is a named tuple of strings without spaces. A layer looks at some of its fields, and holds
the values for which the answer so far should become another.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import sqrt
from typing import TypedDict

# By how many standard deviations a rule must be better than chance. Three examples that agree are
# just enough, so that a corpus's typos and mixed conventions teach nothing.
_MIN_EVIDENCE = 1.7
_SLIGHT_LEAD = 1.5
_CAP_PER_WORDING = 3

Context = tuple[str, ...]
# How often each context came with each guess and each right answer.
Examples = Counter[tuple[Context, str, str]]


class Layer(TypedDict):
    """A layer holds the rules that look at the same fields of a context."""

    fields: list[str]
    # "ANSWER_SO_FAR VALUE VALUE ..." to the new answer.
    rules: dict[str, str]


def _key(answer: str, context: Context, fields: Sequence[str]) -> str:
    """Return the key under which a layer looks up its rule for this answer and context.

    If one of the fields does not apply to the context, the key is empty, and no rule has that key.
    """
    values = [getattr(context, field) for field in fields]
    return " ".join([answer, *values]) if all(values) else ""


def correct(guess: str, context: Context, layers: Iterable[Layer]) -> str:
    """Return the answer after each layer in turn has had its chance to change the guess."""
    for layer in layers:
        guess = layer["rules"].get(_key(guess, context, layer["fields"]), guess)
    return guess


def _capped_per_wording(examples: Examples, wording: Sequence[str]) -> list[float]:
    """Return weights by which all examples with the same words and answer count as only a few."""
    groups = [_key(truth, context, wording) for context, _, truth in examples]
    totals: Counter[str] = Counter()
    for group, count in zip(groups, examples.values(), strict=True):
        totals[group] += count
    return [
        count * min(1, _CAP_PER_WORDING / totals[group])
        for group, count in zip(groups, examples.values(), strict=True)
    ]


def _rules(cases: Iterable[tuple[str, str, str, str, float]]) -> dict[str, str]:
    """Return the rules for which there is enough evidence.

    Each case has an example's key, first guess, answer so far, right answer and weight.
    """
    right: defaultdict[str, float] = defaultdict(float)
    wrong: defaultdict[tuple[str, str], float] = defaultdict(float)
    novel = set()
    for key, guess, answer, truth, weight in cases:
        if answer == truth:
            right[key] += weight
        elif key:
            wrong[key, truth] += weight
            if truth != guess:
                novel.add((key, truth))
    rules = {}
    for (key, truth), weight in sorted(wrong.items(), key=lambda item: item[1]):
        # To undo a more general rule and return to the first guess, a slight lead is enough.
        lead = _MIN_EVIDENCE * sqrt(weight + right[key]) if (key, truth) in novel else _SLIGHT_LEAD
        if weight - right[key] >= lead:
            rules[key] = truth
    return dict(sorted(rules.items()))


def learn_layers(
    examples: Examples, templates: Iterable[str], wording: Sequence[str] = ()
) -> list[Layer]:
    """Return a layer for each template, a string of field names, that has something to correct.

    A template that lacks a field in `wording` learns from variety and not from frequency, so that
    one common oddity, such as `n:o`, does not pass for the way to write a colon.
    """
    answers = guesses = [guess for _, guess, _ in examples]
    contexts, truths = [row[0] for row in examples], [row[2] for row in examples]
    counts = list(map(float, examples.values()))
    varied = _capped_per_wording(examples, wording) if wording else counts
    layers = []
    for fields in map(str.split, templates):
        keys = [_key(*pair, fields) for pair in zip(answers, contexts, strict=True)]
        weights = counts if set(wording) <= set(fields) else varied
        if rules := _rules(zip(keys, guesses, answers, truths, weights, strict=True)):
            layers.append(Layer(fields=fields, rules=rules))
            answers = list(map(rules.get, keys, answers))
    return layers
