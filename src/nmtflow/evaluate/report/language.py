"""This module finds the name and the writing direction with which the page shows a language."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Self

from markupsafe import Markup, escape

from nmtflow.runtime.languages import base_language, english_name

_DIRECTIONS = {"L": "ltr", "R": "rtl", "AL": "rtl"}
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 1000
_RTL = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
_RTL_WORDS = re.compile(f"[{_RTL}](?:[{_RTL} \u200c\u200d]*[{_RTL}])?")


def isolated(text: str) -> Markup:
    """Escape one of our own messages, and wrap its right-to-left words in `<bdi>`.

    Otherwise a right-to-left name would reorder the figures that follow it.
    """
    return Markup(_RTL_WORDS.sub(r"<bdi>\g<0></bdi>", str(escape(text))))


def _letters(text: str) -> Counter[str]:
    """Count the letters of each writing direction at the start of the text."""
    kinds = map(unicodedata.bidirectional, text[:_SAMPLE_CHARACTERS])
    return Counter(_DIRECTIONS[kind] for kind in kinds if kind in _DIRECTIONS)


def _name(code: str) -> str:
    if not (name := english_name(code)):
        return code
    return name if code.isalpha() else f"{name} ({code})"


@dataclass(frozen=True)
class Language:
    tag: str
    name: str
    direction: str

    @classmethod
    def of(cls, code: str, lines: Iterable[str]) -> Self:
        """Return the language of this code, with the writing direction of these lines.

        The code cannot decide the direction, since it may be the user's own or have two scripts.
        """
        letters = sum(map(_letters, islice(lines, _SAMPLE_LINES)), Counter())
        direction = "rtl" if letters["rtl"] > letters["ltr"] else "ltr"
        tag = base_language(code) if code.isalpha() else code.replace("_", "-")
        return cls(tag, _name(code), direction)

    def direction_of(self, text: str) -> str:
        """Return the HTML `dir` of a line: the language's, if any of its letters run that way.

        `auto` alone goes by the first letter, and would reverse Arabic that starts with `iPhone`.
        """
        return self.direction if _letters(text)[self.direction] else "auto"
