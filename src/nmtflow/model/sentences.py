"""Cuts a line into the sentences that a model translates, and what is copied between them.

Each span of the line is first replaced by a *mark*, which is one unassigned character. So nothing
that works on the text can cut a span, or change it.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import regex
from sentencex import segment

from nmtflow.data.normalize import normalize
from nmtflow.data.spans import UNASSIGNED, Kind, find_spans

MARK = re.compile(f"[{UNASSIGNED}]")
FIRST_MARK, LATER_MARKS = 0x40000, 0xD0000
"""Where the marks of a line's spans start, and those of the spans found later in a sentence."""
MOST_CHARACTERS = LATER_MARKS - FIRST_MARK

# sentencex cuts after the number of an item, and where no space follows, as in www.Example.org.
_NO_END = re.compile(r"^\s*\d{1,2}\.\s*$|[.!?]$")
# It also cuts after most ordinals, in the languages that write them with a dot.
_ORDINAL = re.compile(r"(?<![\w.,:])\d{1,2}\.\s*$")
_WITH_ORDINAL_DOTS = re.compile("bs|cs|da|de|et|eu|fi|fo|hr|hu|is|lb|lv|n[bno]|pl|s[hklr]|tr")
_BEFORE_A_NUMBER = regex.compile(
    r"\b(?:\p{Lu}\p{Ll}{0,3}|\p{Ll}|approx|art|ca|ch|env|fig|incl|lk|max|min|n[or]|pp|vol|vs)\.\s*$"
)
# It never cuts inside these.
_QUOTED = re.compile(
    "|".join(
        rf"(?<![^\W\u3000-\u9fff]){left}[^{left}{right}]+{right}"
        for left, right in ('""', "“”", "„“", "„”", "«»", "»«", "「」", "（）", (r"\(", r"\)"))
    )
    + r"|\[[^\[\]]+\]|(?<!\w)['‘](?:[^'‘’]|(?<=\w)['’](?=\w))++['’]"
)
SEMICOLON, COMMA = re.compile(r"; |；"), re.compile(r"[,:،] | [–—] |[，、]")
ANYWHERE = SEMICOLON, COMMA, re.compile(" "), re.compile(".")
_ENTITIES = {"&quot;": '"', "&apos;": "'", "&#39;": "'", "&amp;": "&"}
_ESCAPES = {"&": "&amp;", "<": "&lt;"}


class Marked(NamedTuple):
    """What a mark stands for."""

    kind: Kind
    source: str
    target: str
    partner: str = ""
    """For a tag of a pair: the mark of the other tag."""


class Line(NamedTuple):
    """A line, or a part of one, with marks in the place of its spans."""

    text: str
    spans: Mapping[str, Marked]
    escapes: Mapping[int, str]
    """For markup: how to write the characters that would spoil it."""

    def written(self, text: str) -> str:
        """Return a text as the translation has it."""
        return MARK.sub(lambda mark: self.spans[mark[0]].target, text.translate(self.escapes))

    def kind(self, character: str) -> Kind | None:
        return self.spans[character].kind if character in self.spans else None


def marked(line: str, protect: Sequence[str]) -> Line:
    found, spans = find_spans(line, protect), {}
    edges = [0, *(at for span in found for at in (span.start, span.end)), len(line)]
    text = [line[: edges[1]]]
    for number, (kind, start, end, partner) in enumerate(found):
        mark, other = chr(FIRST_MARK + number), "" if partner is None else chr(FIRST_MARK + partner)
        spans[mark] = Marked(kind, line[start:end], line[start:end], other)
        text += [mark, line[end : edges[2 * number + 3]]]
    plain = normalize("".join(text))
    is_markup = "&amp;" in plain or any(each.source[-1] in ">;" for each in spans.values())
    bare = plain
    for entity, character in _ENTITIES.items() if "&" in plain else ():
        plain, bare = plain.replace(entity, character), bare.replace(entity, "")
    escapes = {ord(sign): each for sign, each in _ESCAPES.items() if is_markup and sign not in bare}
    return Line(plain, spans, escapes)


def without_bullet(line: str, language: str) -> str:
    """Return an item of a list without its bullet or number, which a model may leave out."""
    ends = ")" if _WITH_ORDINAL_DOTS.fullmatch(language) else ".)"
    return re.sub(rf"^(?:[-*•◦▪]|\(?\d{{1,2}}[{ends}]) +", "", line)


def sentence_starts(text: str, language: str) -> list[int]:
    """Return where each sentence but the first starts, outside of quotation marks and brackets."""
    starts, at, end, has_capitals = [], 0, "", not text.islower()
    for each in filter(None, map(str.strip, segment(language, text))):
        start = max(at, text.find(each, at))
        end += text[at:start]
        # Georgian's letters count as lower case, but never start a sentence with a capital.
        goes_on = each[0].title() != each[0] and has_capitals
        goes_on |= each[0].isdigit() and bool(_BEFORE_A_NUMBER.search(end))
        is_ordinal = _WITH_ORDINAL_DOTS.fullmatch(language) and _ORDINAL.search(end)
        if at and not (goes_on or is_ordinal or _NO_END.search(end)):
            starts.append(start)
            end = ""
        at, end = start + len(each), (end + each)[-12:]
    return starts


def _sentence_cuts(text: str, language: str) -> Iterator[int]:
    yield from sentence_starts(text, language)
    for quoted in _QUOTED.finditer(text):
        start, end = quoted.span()
        if inside := [start + 1 + at for at in _sentence_cuts(quoted[0][1:-1], language)]:
            yield from (start, start + 1, *inside, end - 1, end)


def _whole(line: Line) -> Iterator[str | Line]:
    """Yield a part without the space, the gaps and the pairs of tags around it, and those apart."""
    text, start, end = line.text, 0, len(line.text)
    while start < end:
        if text[start] in " ,;" or line.kind(text[start]) is Kind.GAP:
            start += 1
        elif text[end - 1] == " " or line.kind(text[end - 1]) is Kind.GAP:
            end -= 1
        elif text[start] in line.spans and line.spans[text[start]].partner == text[end - 1]:
            start, end = start + 1, end - 1
        else:
            break
    if any(map(str.isalpha, text)):
        yield from (line.written(text[:start]), line._replace(text=text[start:end]))
    yield line.written(text[end:] if any(map(str.isalpha, text)) else text)


def cut(line: Line, cuts: Iterable[int]) -> list[str | Line]:
    """Cut a line at these places and at its walls, into text to copy and parts to translate.

    A tag whose partner is in another part is a wall too, so the tags of a line stay well nested.
    """
    text, places = line.text, {0, len(line.text)}
    for at in cuts:
        while at and line.kind(text[at - 1]) is Kind.OPEN:
            at -= 1
        places.add(at)
    marks = {mark[0]: mark.start() for mark in MARK.finditer(text) if mark[0] in line.spans}
    places |= {at + n for m, at in marks.items() if line.kind(m) is Kind.WALL for n in (0, 1)}
    part_of = {
        mark: start
        for start, end in pairwise(sorted(places))
        for mark in MARK.findall(text, start, end)
    }
    for mark, at in marks.items():
        if (partner := line.spans[mark].partner) and part_of.get(partner) != part_of[mark]:
            places |= {at, at + 1}
    pieces = (line._replace(text=text[start:end]) for start, end in pairwise(sorted(places)))
    return [part for piece in pieces for part in _whole(piece) if part]


def sentences(line: Line, language: str) -> list[str | Line]:
    """Cut a line into its sentences, since a model drops or merges all but the first."""
    shown = MARK.sub(lambda mark: "X" if line.kind(mark[0]) is Kind.CODE else " ", line.text)
    return cut(line, _sentence_cuts(shown, language))


def clauses(line: Line, breaks: Iterable[re.Pattern[str]]) -> list[str | Line]:
    """Cut a sentence at its semicolons, or else in two, at the first kind of break that it has."""
    text = line.text
    for pattern in breaks:
        places = [each.end() for each in pattern.finditer(text) if each.end() < len(text)]
        if pattern is not SEMICOLON:
            middle = (at for at in places if abs(2 * at - len(text)) < 0.7 * len(text))
            places = sorted(middle, key=lambda at: abs(2 * at - len(text)))[:1]
        if places:
            return cut(line, places)
    return [line]
