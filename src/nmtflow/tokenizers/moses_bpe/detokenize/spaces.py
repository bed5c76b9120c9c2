"""Decides whether a space stands between two tokens."""

import unicodedata
from collections.abc import Iterator
from typing import NamedTuple

from nmtflow.tokenizers.moses_bpe.detokenize.quotes import CLOSE, INSIDE, OPEN
from nmtflow.tokenizers.moses_bpe.detokenize.tokens import (
    CLOSING_TAG,
    EDGE,
    OPENING_TAG,
    is_word,
    shape,
)

SPACE, JOIN = "space", "join"

_JOINS_BOTH = frozenset([*"/\\_\u2010\u2011", "&apos;", "&#39;"])
_JOINS_LEFT = frozenset([*".,;:!?%‰…°™®»›،؛؟।॥։׳", "...", CLOSING_TAG])
_JOINS_RIGHT = frozenset([*"¿¡#@«‹", OPENING_TAG])
# Marks that have a kind of their own between digits, as in 10:30 and 1990–95.
_BETWEEN_DIGITS = frozenset(":–×^")
_JOINED = "digits"  # This ends the kind of a mark with no space on either side. Models store it.
# By Unicode category: brackets, combining accents, joiners, superscripts and skin tones.
_CATEGORY_JOINS_LEFT = frozenset({"Pe", "Mn", "Mc", "Me", "Cf", "No", "Sk"})
_CATEGORY_JOINS_RIGHT = frozenset({"Ps", "Mn", "Mc", "Cf"})
_EMOJI_STYLE = "\ufe0f"
_PLAIN = frozenset({"a", "0"})


class Gap(NamedTuple):
    """The context of a gap: two tokens on each side, by kind, shape and lower-case text."""

    far_left: str
    left: str
    right: str
    far_right: str
    far_left_shape: str
    left_shape: str
    right_shape: str
    far_right_shape: str
    far_left_word: str
    left_word: str
    right_word: str
    far_right_word: str
    # The kind again, but empty for a word.
    left_mark: str
    right_mark: str


TEMPLATES = (
    "right_mark",
    "left_mark",
    "left right",
    "far_left left right",
    "left right far_right",
    "far_left left right far_right",
    "far_left_shape left_mark right_shape",
    "left_shape right_mark far_right_shape",
    "left_word right",
    "left right_word",
    "far_left_word left_mark right",
    "left right_mark far_right_word",
    "left_word right_word",
    "far_left_word left_word right_word",
    "left_word right_word far_right_word",
)
WORDING = ("left_word", "right_word")


def _category(token_kind: str) -> str:
    return unicodedata.category(token_kind) if len(token_kind) == 1 else ""


def _is_wide(character: str) -> bool:
    return unicodedata.east_asian_width(character) in ("W", "F") and _category(character) != "So"


def _is_wide_mark(token_kind: str) -> bool:
    return _category(token_kind).startswith("P") and _is_wide(token_kind)


def _in_number(before: str, mark: str, after: str) -> bool:
    if mark not in _BETWEEN_DIGITS or not (before[-1].isdecimal() and after[0].isdecimal()):
        return False
    # After a year, a colon is more often that of a sentence.
    return mark != ":" or not (len(before) == 4 and before.isdecimal())


def _geresh(before: str, mark: str, after: str) -> str | None:
    """Return the kind of a mark that is Hebrew's geresh, which ends a word or stands inside it."""
    if mark not in ("'", "׳") or not "א" <= before[-1] <= "ת":
        return None
    changes_sound = before[-1] in "גזצ" or before in ("ת", "ד", "ח")
    if changes_sound and "א" <= after[0] <= "ת":
        return "׳" + _JOINED
    return "׳" if mark == "׳" or changes_sound or before[-1] == "ץ" else None


def _guess(gap: Gap) -> str:
    left, right = gap.left, gap.right
    joined = (
        left in _JOINS_BOTH
        or right in _JOINS_BOTH
        or left in _JOINS_RIGHT
        or right in _JOINS_LEFT
        # Moses splits a word at a straight apostrophe: it 's, l' eau.
        or left.endswith("'")
        or (right[0] == "'" and not gap.right_mark)
        or left.endswith((OPEN, INSIDE))
        or right.endswith((CLOSE, INSIDE))
        or (_category(left) in _CATEGORY_JOINS_RIGHT and left != _EMOJI_STYLE)
        or (_category(right) in _CATEGORY_JOINS_LEFT and right not in "`½¼¾")
        or _is_wide_mark(left)
        or _is_wide_mark(right)
        or (_is_wide(left[-1]) and (_is_wide(right[0]) or right.endswith(OPEN)))
        or (left.endswith(CLOSE) and _is_wide(right[0]))
        or (_category(left) == "Sc" and right[0] == "0" and gap.far_left != "0")
        or left.endswith(_JOINED)
        or right.endswith(_JOINED)
        # R&D
        or (gap.far_left_shape, left, gap.right_shape) == ("A", "&", "A")
        or (gap.left_shape, right, gap.far_right_shape) == ("A", "&", "A")
    )
    return JOIN if joined else SPACE


def gaps(tokens: list[str], kinds: list[str]) -> Iterator[tuple[int, Gap, str]]:
    """Yield, for each gap that might have no space, the next token's index, context and guess."""
    words = [EDGE, *map(str.lower, tokens), EDGE]
    kinds = [
        kind + _JOINED if _in_number(*words[at : at + 3]) else _geresh(*words[at : at + 3]) or kind
        for at, kind in enumerate(kinds)
    ]
    shapes = [EDGE, *map(shape, tokens, kinds), EDGE]
    marks = ["" if is_word(token) else kind for token, kind in zip(tokens, kinds, strict=True)]
    padded = [EDGE, *kinds, EDGE]
    for at in range(1, len(tokens)):
        if kinds[at - 1] not in _PLAIN or kinds[at] not in _PLAIN:
            near = slice(at - 1, at + 3)
            gap = Gap._make(padded[near] + shapes[near] + words[near] + marks[at - 1 : at + 1])
            yield at, gap, _guess(gap)
