"""Decides whether a quotation mark opens, closes, or is an apostrophe in a word.

Straight marks look the same whether they open or close.
Letting them open and close in turn fails on the many lines that start or end inside a quotation, or
that nest one. So each reading of the line is given a cost, from what stands beside its marks and
from what it leaves unpaired, and the cheapest is chosen.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from nmtflow.tokenizers.moses_bpe import SENTENCE_ENDS
from nmtflow.tokenizers.moses_bpe.detokenize.tokens import EDGE, is_word, kind, shape

OPEN, CLOSE, INSIDE = "open", "close", "inside"

_LEADING = frozenset([*"([{=", EDGE])
_TRAILING = frozenset([*".,;:!?)]}।،", EDGE])

_SLIGHT, _UNLIKELY, _ABSURD = 4, 12, 50
_NEVER_CLOSED, _NEVER_OPENED, _NESTED = 10, 13, 8
_MAX_DEPTH = 2
# Moses leaves a straight apostrophe on its word in these, so one that stands alone is not inside.
_KEEP_APOSTROPHES = frozenset({"en", "fr", "it"})
_DOUBLE = '["“”„«»]'
_WRITTEN = re.compile(
    rf"(?P<{OPEN}>(?<![^\s(\[]){_DOUBLE}(?=\w)|^{_DOUBLE})"
    rf"|(?P<{CLOSE}>(?<=\S){_DOUBLE}(?!\w)|{_DOUBLE}(?=[.,]|$))"
    rf"|{_DOUBLE}"
)


def _costs(before: str, mark: str, after: str, language: str) -> dict[str, int]:
    """Return the cost of each role for a mark, judged by its neighbours alone."""
    costs = {OPEN: 0, CLOSE: 0}
    if after in _TRAILING:
        costs[OPEN] += _ABSURD
    if before in _LEADING:
        costs[CLOSE] += _ABSURD
    if before == ":":
        costs[CLOSE] += 2 * _UNLIKELY
    if before in ("?", "!"):
        costs[OPEN] += _SLIGHT
    if before == "," and after[0].islower():
        costs[OPEN] += _SLIGHT
    if (before == "," or is_word(before)) and after[0].isupper():
        costs[CLOSE] += _SLIGHT
    between_words = EDGE not in (before, after) and is_word(before) and is_word(after)
    if mark == "'" and between_words and language not in _KEEP_APOSTROPHES:
        # An ending on a name or a number, or an elision: Google'i, 2012'de, d'Arc.
        ending = not before[0].islower() and after[0].islower()
        short = min(len(before), len(after)) <= 2
        costs[INSIDE] = -1 if ending or short else _SLIGHT
    return costs


def _written_roles(text: str) -> list[str]:
    """Return the role of each double quotation mark in raw text, as far as its spacing shows it."""
    return [match.lastgroup or "" for match in _WRITTEN.finditer(text)]


def _pair(tokens: list[str], mark: str, language: str, hints: Sequence[str] = ()) -> dict[int, str]:
    """Return the likeliest role of each `mark` in `tokens`, by index.

    `hints` are the roles in the source, and count if there is one for each mark.
    """
    words = [EDGE, *tokens, EDGE]
    places = [at for at, token in enumerate(tokens) if token == mark]
    # For each depth of quotation, the cheapest reading that leads to it.
    best: dict[int, tuple[int, tuple[str, ...]]] = {0: (0, ())}
    if len(hints) != len(places):
        hints = [""] * len(places)
    for at, hint in zip(places, hints, strict=True):
        before, after = words[at], words[at + 2]
        possessive = mark == "'" and language == "en" and before.endswith("s")
        readings = []
        for role, local in _costs(before, mark, after, language).items():
            if hint and role != hint:
                local += _UNLIKELY
            for depth, (cost, roles) in best.items():
                if before == mark and role != roles[-1]:
                    cost += _UNLIKELY
                if role == OPEN:
                    cost += _NESTED * depth
                    depth = min(depth + 1, _MAX_DEPTH)
                elif role == CLOSE and depth:
                    depth -= 1
                elif role == CLOSE:
                    cost += _SLIGHT if possessive else _NEVER_OPENED
                readings.append((cost + local, depth, (*roles, role)))
        best = {depth: (cost, roles) for cost, depth, roles in sorted(readings, reverse=True)}
    _, roles = min((cost + _NEVER_CLOSED * depth, roles) for depth, (cost, roles) in best.items())
    return dict(zip(places, roles, strict=True))


# Each mark that can close a quotation, with those that may have opened it.
_OPENERS = {'"': '"„“', "”": '“„”"', "“": "„", "'": "'‘", "’": "‘‚’", "‘": "‚"}
_LOW = frozenset("„‚")
_APOSTROPHES = frozenset("'’‘")
_ENGLISH_ENDINGS = frozenset({"s", "t", "d", "m", "re", "ve", "ll"})


class Quote(NamedTuple):
    """The context of a quotation mark: the mark itself and the token on each side."""

    mark: str
    # `open` if it has a quotation to close, else `none`.
    state: str
    left: str
    right: str
    left_shape: str
    right_shape: str
    left_word: str
    right_word: str


TEMPLATES = (
    "mark",
    "mark state",
    "mark left right",
    "mark state left right",
    "mark left_shape right_shape",
    "mark state left_shape right_shape",
    "mark left right_word",
    "mark left_word right",
)


def _guess_curly(quote: Quote, language: str) -> str:
    before, after, pending = quote.left_word, quote.right_word, quote.state == "open"
    if quote.mark in "’‘" and quote.left[-1] in "a0" and quote.right[0] == "a":
        if language == "en":
            likely = after.rstrip(".") in _ENGLISH_ENDINGS
            possible = len(before) == 1 or not (pending or before.endswith("s"))
        else:
            likely = after == "s"
            possible = not pending or min(len(before), len(after)) <= 2
        if likely or (possible and quote.mark == "’"):
            return INSIDE
    if quote.left in _LEADING:
        return OPEN
    if pending or quote.right in _TRAILING:
        return CLOSE
    return OPEN if quote.mark in "“‘" else CLOSE


def observed(tokens: list[str], spaced: list[bool], at: int) -> str | None:
    """Return the role that the writer's spacing shows for the mark at `at`, or None.

    `spaced[i]` says whether a space comes before token i.
    """
    before, after = spaced[at], spaced[at + 1]
    if before != after:
        return OPEN if before else CLOSE
    if before:
        return None
    left, right = is_word(tokens[at - 1]), is_word(tokens[at + 1])
    if left and right:
        return INSIDE if tokens[at] in _APOSTROPHES else None
    if tokens[at + 1] in _TRAILING:
        return CLOSE
    return OPEN if tokens[at - 1] in _LEADING else None


def kinds_with_roles(
    tokens: list[str], language: str, decide: Callable[[int, Quote, str], str], source: str = ""
) -> list[str]:
    """Return each token's kind, which for a quotation mark includes its role, as in `"open`.

    `decide` gets a mark's index, context and guessed role, and returns its role. `source` is the
    raw line that the tokens translate, if there is one.
    """
    words = [EDGE, *tokens, EDGE]
    kinds = [EDGE, *map(kind, tokens), EDGE]
    hints = _written_roles(source)
    straight = _pair(tokens, '"', language, hints) | _pair(tokens, "'", language)
    opened = {"double": "", "single": ""}
    for at, mark in enumerate(tokens, 1):
        family = "single" if mark in "'’‘‚" else "double"
        if mark in _LOW:
            opened[family] = mark
        if mark not in _OPENERS:
            continue
        pending = "open" if opened[family] and opened[family] in _OPENERS[mark] else "none"
        left, right = kinds[at - 1], kinds[at + 1]
        before, after = words[at - 1], words[at + 1]
        # After a sentence's end the truecaser has taken the capital away.
        case_is_lost = left in SENTENCE_ENDS or left == EDGE
        shapes = shape(before, left), "" if case_is_lost else shape(after, right)
        quote = Quote(mark, pending, left, right, *shapes, before.lower(), after.lower())
        role = decide(at - 1, quote, straight.get(at - 1) or _guess_curly(quote, language))
        kinds[at] = mark + role
        if role != INSIDE:
            opened[family] = mark if role == OPEN else ""
    return kinds[1:-1]
