"""How a language is named and laid out on the page."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Self

import pycld2
from markupsafe import Markup, escape

from nmtflow.languages import base_language

_DIRECTIONS = {"L": "ltr", "R": "rtl", "AL": "rtl"}
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 1000
_RTL = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
_RTL_WORDS = re.compile(f"[{_RTL}](?:[{_RTL} \u200c\u200d]*[{_RTL}])?")


def isolated(text: str) -> Markup:
    """For our own text, in which a right-to-left name would drag along the figures after it."""
    return Markup(_RTL_WORDS.sub(r"<bdi>\g<0></bdi>", str(escape(text))))


def _letters(text: str) -> Counter[str]:
    """How many run in each direction."""
    kinds = map(unicodedata.bidirectional, text[:_SAMPLE_CHARACTERS])
    return Counter(_DIRECTIONS[kind] for kind in kinds if kind in _DIRECTIONS)


def _name(code: str) -> str:
    known = {
        base_language(theirs): name
        for name, theirs in sorted(pycld2.LANGUAGES, key=lambda each: -len(each[1]))
        if not name.startswith("X_")
    }
    name = known.get(base_language(code), "").replace("_", " ").title()
    if not name:
        return code
    return name if code.isalpha() else f"{name} ({code})"


@dataclass(frozen=True)
class Language:
    tag: str
    name: str
    direction: str

    @classmethod
    def of(cls, code: str, lines: Iterable[str]) -> Self:
        """The text tells the direction, since a code may be the user's own or have two scripts."""
        letters = sum(map(_letters, islice(lines, _SAMPLE_LINES)), Counter())
        direction = "rtl" if letters["rtl"] > letters["ltr"] else "ltr"
        tag = base_language(code) if code.isalpha() else code.replace("_", "-")
        return cls(tag, _name(code), direction)

    def direction_of(self, text: str) -> str:
        """`auto` goes by the first letter, and would turn Arabic that starts with `iPhone`."""
        return self.direction if _letters(text)[self.direction] else "auto"
