"""Keeps a user's text as it is in Markdown, LaTeX and a spreadsheet, and its direction in HTML."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Self

from markupsafe import Markup, escape

from nmtflow.runtime.languages import base_language, english_name

_LATEX = str.maketrans(
    {sign: "\\" + sign for sign in "&%$#_{}"}
    # After the end of a row, LaTeX would take `[` or `*` for an option of that. `--` is a dash.
    | {sign: f"{{{sign}}}" for sign in "[]*-`"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "±": r"$\pm$"}
    | {"†": r"\dag{}", "‡": r"\ddag{}"}
)

_DIRECTIONS = {"L": "ltr", "R": "rtl", "AL": "rtl"}
_SAMPLE_LINES = 200
_SAMPLE_CHARACTERS = 1000
_RTL = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
_RTL_WORDS = re.compile(f"[{_RTL}](?:[{_RTL} \u200c\u200d]*[{_RTL}])?")


def latex(text: str) -> str:
    return re.sub(r"\{-\}(?!\{-)", "-", text.translate(_LATEX))


def markdown(text: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|&~$#]", r"\\\g<0>", " ".join(text.split()))


def spreadsheet(text: str) -> str:
    """Return a cell that no spreadsheet takes for a formula."""
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text


def fenced(text: str, language: str) -> str:
    """Return a block of code in Markdown, which no line of the text can end."""
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence}{language}\n{text}{fence}"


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
