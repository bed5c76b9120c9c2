"""This module decides whether a quotation mark opens, closes, or is an apostrophe in a word."""

from collections.abc import Callable
from typing import NamedTuple

from nmtflow.tokenizers.moses_bpe.detokenize import pairing
from nmtflow.tokenizers.moses_bpe.detokenize.pairing import CLOSE, INSIDE, LEADING, OPEN, TRAILING
from nmtflow.tokenizers.moses_bpe.detokenize.tokens import EDGE, is_word, kind, shape
from nmtflow.tokenizers.moses_bpe.sentences import SENTENCE_ENDS

# Each mark that can close a quotation, with those that may have opened it.
_OPENERS = {'"': '"„“', "”": '“„”"', "“": "„", "'": "'‘", "’": "‘‚’", "‘": "‚"}
_LOW = frozenset("„‚")
_APOSTROPHES = frozenset("'’‘")
_ENGLISH_ENDINGS = frozenset({"s", "t", "d", "m", "re", "ve", "ll"})


class Quote(NamedTuple):
    """This is the context of a quotation mark: the mark itself and the token on each side."""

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
    if quote.left in LEADING:
        return OPEN
    if pending or quote.right in TRAILING:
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
    if tokens[at + 1] in TRAILING:
        return CLOSE
    return OPEN if tokens[at - 1] in LEADING else None


def kinds_with_roles(
    tokens: list[str], language: str, decide: Callable[[int, Quote, str], str], source: str = ""
) -> list[str]:
    """Return each token's kind, which for a quotation mark includes its role, as in `"open`.

    `decide` gets a mark's index, context and guessed role, and returns its role. `source` is the
    raw line that the tokens translate, if there is one.
    """
    words = [EDGE, *tokens, EDGE]
    kinds = [EDGE, *map(kind, tokens), EDGE]
    hints = pairing.written_roles(source)
    straight = pairing.pair(tokens, '"', language, hints) | pairing.pair(tokens, "'", language)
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
