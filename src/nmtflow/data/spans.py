"""Finds the parts of a text that are not words: codes, pairs of tags, and the text's structure.

The readers, the trainer and the translator all take this module's word for what a code is.
"""

from collections import Counter
from collections.abc import Sequence
from enum import Enum, auto
from functools import cache
from typing import NamedTuple

import regex

from nmtflow.data.words import HAN_AND_KANA


class Kind(Enum):
    CODE = auto()
    """It stands in the place of a word and is copied, as `%s` and a URL are."""
    GAP = auto()
    """It stands between words and is copied, as `<br>` and the accelerator mark of `_File` are."""
    WALL = auto()
    """No sentence goes on across it, as across a tab or `</td>`."""
    OPEN = auto()
    CLOSE = auto()
    # Only a translator finds these two, since they depend on the languages.
    NUMBER = auto()
    TERM = auto()


class Span(NamedTuple):
    kind: Kind
    start: int
    end: int
    partner: int | None = None
    """For a tag of a pair: the index of the other tag."""


UNASSIGNED = "\U00040000-\U000dffff"
"""Unicode has no characters here, so a translator uses one of these for each span."""

_OGHAM = "\u1681-\u169a"  # A model takes these letters for its marks.
_IN_URL = rf"""[^\s<>"()\[\]«»“”„‘’。，、！？；：（）「」{HAN_AND_KANA}]"""
_IN_NAME = rf"(?:(?![{HAN_AND_KANA}])[\w.+-])"
_PATH = rf"(?:{_IN_URL}|(?<=[/=#_])[{HAN_AND_KANA}]++|\({_IN_URL}*\))+(?<![.,;:!?'])"
_ADDRESS = rf"""(?i:(?<![A-Za-z0-9])(?:
      (?:[a-z]{{2,8}}://|www\.|[a-z]:\\){_PATH}
    | (?<!{_IN_NAME}){_IN_NAME}++@{_IN_NAME}+\.{_IN_NAME}+(?<![.+-])
    | (?<![.-])(?:[a-z0-9-]++\.)+(?:(?:com|org|net|edu|gov)\b(?:/{_PATH})?|[a-z]{{2}}/{_PATH})
    | (?:\+\d{{1,3}}(?:\ \(\d{{1,4}}\))?(?:[\ -]\d+)+ | [a-z]{{1,8}}\d{{4,}}[a-z0-9]*)
))"""
_VARIABLE = r"""
      \{%[^{}]{1,500}%\} | \{\{[<%][^{}]{1,500}[>%]\}\} | \{\{[^{}|]{1,80}\|[^{}]{1,200}\}\}
    | [$%]?(?: \{\{[\w.:!$\ -]{0,40}\}\}
        | \{[\w.:!$\ -]{0,40}(?:,\ ?(?:number|date|time)[^{}]{0,40})?\})
    | (?<!\d)%(?: [A-Z][A-Z_\d]{2,40}%? | [1-9](?![\d$]|\.\d|[sd]\b)
        | (?:\d\$|\(\w+\))?[-+\#0]?\d{0,3}(?:\.\d+)?l{0,2}[sdifuxcSX@](?![a-z]) )
    | \$(?: [A-Za-z_]\w{0,40}\$? | \(\w{1,40}\) | [1-9](?![.,]?\d) )
    | &(?!amp;|quot;|apos;|\#39;)(?:[A-Za-z][\w.]{0,40}|\#\d{1,7}|\#x[0-9A-Fa-f]{1,6});
    | (?<![^\s("']):[a-z_]{2}\w*
"""
_VERBATIM = r"""(?<![\w`])(?P<ticks>`{1,3})[^`]{1,500}(?P=ticks)(?![\w`])
    | <(?P<element>code|kbd|samp)>[^<>]*</(?P=element)>"""
_EMOJI = r"(?:(?=\p{Emoji_Presentation}|\p{Emoji}\ufe0f)\X)++"
# The last two are how Phrase writes a pair.
_TAG = r"""<(?P<closes>/)?(?P<name>[A-Za-z][\w:.-]*+|\d++)
      (?:\s+(?=[\w:.-]+=)(?:"[^"<]*"|'[^'<]*'|[^<>"'])++)?\s*/?>
    | \{(?P<name>[biu_^]{1,4}|\d+)> | <(?P<closes>)(?P<name>[biu_^]{1,4}|\d+)\}"""
_BLOCKS = regex.compile(r"(?i)p|div|li|[uod]l|d[td]|t[dhr]|table|h[1-6r]|title|option|blockquote")
# ICU's messages choose a text by a number or a gender.
_CHOICE = r"\{\s*\w+\s*,\s*(?:plural|select|selectordinal)\s*,(?:\s*offset:\d+)?\s*=?\w+\s*\{"
_HAS_CHOICE = regex.compile(_CHOICE)
# Every span has one of these, and most sentences have none.
_SIGN = regex.compile(rf"[<{{%$&_~:`@\\\t\d{_OGHAM}{UNASSIGNED}\p{{Emoji}}]|\.\w")


@cache
def _pattern(protect: tuple[str, ...], has_choice: bool) -> regex.Pattern[str]:
    walls = rf"| {_CHOICE} | \}}(?:\s*=?\w+\s*\{{|\s*\}})" * has_choice
    own = "".join(f"(?:{each})|" for each in protect)
    return regex.compile(
        rf"""{own}(?x: (?P<WALL> \t++ {walls})
        | (?P<GAP> <!--.{{0,2000}}?--> | <(?i:br)\ ?/?> | (?:\\[nrt])++
            | (?<!\S)[_~&](?=\p{{Lu}}\p{{Ll}}*+(?![\w;])[^_~&]{{0,60}}$)
            | ^{_EMOJI} | {_EMOJI}(?!\ ?[\p{{Ll}}\p{{Lo}}]) )
        | {_ADDRESS} | {_VERBATIM} | {_TAG} | {_VARIABLE} | {_EMOJI} | [{_OGHAM}{UNASSIGNED}]
        {"| [#]" * has_choice})"""
    )


def _kind(match: regex.Match[str]) -> Kind:
    """Return what a match is, unless it turns out to be a tag of a pair."""
    if match["WALL"] or _BLOCKS.fullmatch(match["name"] or ""):
        return Kind.WALL
    start, end = match.span()
    beside = match.string[max(0, start - 1) : start] + match.string[end : end + 1]
    is_no_word = match["closes"] is not None or any(c.isalnum() or c in "<>" for c in beside)
    return Kind.GAP if match["GAP"] or (match["name"] and is_no_word) else Kind.CODE


def find_spans(text: str, protect: Sequence[str] = ()) -> list[Span]:
    """Return the spans of a text in their order. `protect` has regular expressions for codes."""
    if not (protect or _SIGN.search(text)):
        return []
    spans, opened, names = list[Span](), list[tuple[str, int]](), Counter[str]()
    for match in _pattern(tuple(protect), bool(_HAS_CHOICE.search(text))).finditer(text):
        if not match[0]:
            continue
        spans.append(span := Span(_kind(match), *match.span()))
        if not (name := match["name"]) or span.kind is Kind.WALL or match[0].endswith("/>"):
            continue
        if match["closes"] is None:
            opened.append((name, len(spans) - 1))
            names[name] += 1
        while match["closes"] is not None and names[name]:
            other, at = opened.pop()  # A tag that is not closed in time stands alone.
            names[other] -= 1
            if other == name:
                spans[at] = spans[at]._replace(kind=Kind.OPEN, partner=len(spans) - 1)
                spans[-1] = span._replace(kind=Kind.CLOSE, partner=at)
                break
    return spans
