"""Decides whether a word that the truecaser left in lower case takes a capital."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from nmtflow.tokenizers.moses_bpe.detokenize.quotes import CLOSE, OPEN
from nmtflow.tokenizers.moses_bpe.detokenize.tokens import EDGE, LINK, OPENING_TAG, is_word

# The last is for the likes of `US`, which the truecaser makes `us` at the start of a sentence.
KEEP, CAPITAL, ALL_CAPITALS = "keep", "capital", "all"

_ENDS = frozenset(".!?")
_OPENING = frozenset([*"([„‚«‹¿¡", OPENING_TAG])
_BREAKS = frozenset([*".!?:;…¿¡։", "..."])
_DASHES = frozenset("-–—•")
_TRUECASED = re.compile(r"""[\^.:?!](?:[][(]|["'](?:open|close))*$""")
_DOTTED_I = frozenset({"tr", "az", "crh", "gag"})


class Start(NamedTuple):
    """The context of a word that stands at the start of a line or after punctuation."""

    # The kinds of those marks, the last three at most.
    marks: str
    # The kind and the text of the word before them.
    left: str
    left_word: str
    word: str
    right: str
    # The kind of the line's last token, by which a fragment differs from a sentence.
    last: str
    # Whether the marks come early in the line, as after a label: `Note: ...`.
    early: str


TEMPLATES = (
    "marks",
    "marks left",
    "marks early",
    "marks last",
    "marks right",
    "marks left_word",
    "marks word",
)


def _leads(mark: str) -> bool:
    return mark in _OPENING or mark in _DASHES or mark.endswith(OPEN)


def _guess(marks: list[str], first: bool) -> str:
    rest = [mark for mark in marks if not _leads(mark)]
    if first:
        return KEEP if rest else CAPITAL
    if rest and rest[-1] in _ENDS and marks[-1] not in _DASHES:
        return CAPITAL
    if len(rest) > 1 and rest[-2] == "." and (rest[-1].endswith(CLOSE) or rest[-1] in ")»"):
        return CAPITAL
    return KEEP


def case_was_lost(start: Start) -> bool:
    """Return whether Moses' truecaser saw a sentence start here, and so changed the case.

    Elsewhere the translation model has learnt the case itself.
    """
    return _TRUECASED.search(start.marks) is not None


def starts(tokens: list[str], kinds: list[str]) -> Iterator[tuple[int, Start, str]]:
    """Yield the index, the context and the guess for each word that may start a sentence."""
    previous = -1
    for at, token in enumerate(tokens):
        if not is_word(token):
            continue
        first, marks = previous < 0, kinds[previous + 1 : at]
        quoted = len(marks) > 1 and _leads(marks[-1])
        if (first or quoted or not _BREAKS.isdisjoint(marks)) and kinds[at] != LINK:
            start = Start(
                "^" * first + "".join(marks[-3:]),
                EDGE if first else kinds[previous],
                EDGE if first else tokens[previous].lower(),
                token.lower(),
                kinds[at + 1] if at + 1 < len(kinds) else EDGE,
                kinds[-1],
                "yes" if previous < 3 else "no",
            )
            yield at, start, _guess(marks, first)
        previous = at


def recase(word: str, answer: str, language: str) -> str:
    """Return `word` in the case that `answer` names, by the rules of its language."""
    # `iPhone` stays as it is, unlike `anti-NATO`.
    if answer == KEEP or not word.partition("-")[0].islower():
        return word
    if answer == ALL_CAPITALS:
        return (word.replace("i", "İ") if language in _DOTTED_I else word).upper()
    if language in _DOTTED_I and word[0] == "i":
        # Python's lower case of `İ` is `i` and a combining dot.
        return "İ" + word[1:].removeprefix("\u0307")
    if language == "nl" and word.startswith("ij"):
        return "IJ" + word[2:]
    return word[0].title() + word[1:]
