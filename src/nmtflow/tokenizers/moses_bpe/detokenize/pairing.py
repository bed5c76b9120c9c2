"""This module pairs straight quotation marks, which look the same whether they open or close.

Letting them open and close in turn fails on the many lines that start or end inside a quotation, or
that nest one. So each reading of the line is given a cost, from what stands beside its marks and
from what it leaves unpaired, and the cheapest is chosen.
"""

import re
from collections.abc import Sequence

from nmtflow.tokenizers.moses_bpe.detokenize.tokens import EDGE, is_word

OPEN, CLOSE, INSIDE = "open", "close", "inside"

LEADING = frozenset([*"([{=", EDGE])
TRAILING = frozenset([*".,;:!?)]}।،", EDGE])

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
    if after in TRAILING:
        costs[OPEN] += _ABSURD
    if before in LEADING:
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


def written_roles(text: str) -> list[str]:
    """Return the role of each double quotation mark in raw text, as far as its spacing shows it."""
    return [match.lastgroup or "" for match in _WRITTEN.finditer(text)]


def pair(tokens: list[str], mark: str, language: str, hints: Sequence[str] = ()) -> dict[int, str]:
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
