"""Cuts the text of a document into segments, and writes their translations in their place.

A reader passes all of a document to a `Flow`, in order. What is no text comes out again as it
went in. Within a segment, markup becomes tags such as `<g1>bold</g1>` and `<x2/>`.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, groupby
from typing import NamedTuple

from nmtflow.data.normalize import normalize

Part = str | Callable[[], str]
"""Some of the document as it is written. A function is called when all is translated."""
Write = Callable[[str], str]
"""Spells text for the document: it escapes it, and in a docx gives it a style."""

_SPACE_BEFORE_CLOSING = re.compile(r"(\s++)((?:</g\d+>)+)")
_SPACE_AFTER_OPENING = re.compile(r"((?:<g\d+>)++)(\s+)")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\n]")
# In Markdown, a line that starts with a number or a sign may start a list.
_MAY_WRAP = re.compile(r""" (?=[^\W\d_]|[<"„“«(¿¡])""")
_TAG_OR_CHARACTER = re.compile(r"</?[gx]\d+/?>|.")
_WORTH_A_CLAUSE_END = 8  # A line may end so many characters off its place, to end with a clause.
_LONG_LINE = 50
ENDS_A_SENTENCE = re.compile(r"""[.!?:…。！？؟।♪]["'”“’»)\]」]*\s*$""")


class Text(NamedTuple):
    source: str
    text: str
    write: Write


class Wrap(NamedTuple):
    """The end of a line within a sentence. It goes to about the same place in the translation."""

    source: str
    is_needed: bool


class Code(NamedTuple):
    parts: list[Part]
    text: str = ""
    """What a reader of the document sees of it."""


class Pair(NamedTuple):
    opening: list[Part]
    inside: list["Piece"]
    closing: list[Part]


Piece = Text | Wrap | Code | Pair


def written(parts: Iterable[Part]) -> str:
    return "".join(part if isinstance(part, str) else part() for part in parts)


def _leaves(pieces: Iterable[Piece]) -> Iterator[Text | Wrap | Code]:
    for piece in pieces:
        yield from _leaves(piece.inside) if isinstance(piece, Pair) else [piece]


def _plain(*pieces: Piece) -> str:
    return "".join(" " if isinstance(each, Wrap) else each.text for each in _leaves(pieces))


def _has_words(*pieces: Piece) -> bool:
    return any(any(map(str.isalpha, x.text)) for x in _leaves(pieces) if isinstance(x, Text))


def _as_it_is(*pieces: Piece) -> Iterator[Part]:
    for piece in pieces:
        if isinstance(piece, Pair):
            yield from (*piece.opening, *_as_it_is(*piece.inside), *piece.closing)
        else:
            yield from piece.parts if isinstance(piece, Code) else [piece.source]


def _spaces_outside(tagged: str) -> str:
    return _SPACE_AFTER_OPENING.sub(r"\2\1", _SPACE_BEFORE_CLOSING.sub(r"\2\1", tagged))


def _is_nested(tags: Iterable[str]) -> bool:
    opened: list[str] = []
    for tag in tags:
        if tag.startswith("<g"):
            opened.append(f"</{tag[1:]}")
        elif tag.startswith("</") and (not opened or opened.pop() != tag):
            return False
    return True


class Segment:
    """A paragraph, a cell or a message. Called, it gives what stands for it in the document."""

    def __init__(self, pieces: list[Piece]) -> None:
        self._pieces, self.plain = pieces, _plain(*pieces)
        self._tags: dict[str, tuple[list[Part], Write | None]] = {}
        self._numbers = (n for n in count(1) if not re.search(f"[gx]{n}/?>", self.plain))
        tagged, self._write = self._tagged(pieces)
        self._spaced = " ".join(_spaces_outside(tagged + ".").splitlines())[:-1]
        self.text = self._spaced.strip()
        """What the model is given."""
        self.translation = ""
        self.flags: Sequence[str] = ()
        self.seconds: tuple[float, float] | None = None
        """When a subtitle appears and goes."""

    def _tagged(self, pieces: list[Piece]) -> tuple[str, Write]:
        """Return the pieces with tags, and their plainest style. Each other style gets a tag."""
        texts = [each for each in _leaves(pieces) if isinstance(each, Text)]
        plainest = min(texts, key=lambda x: (x.text.isspace(), len(x.write(""))), default=None)
        usual = plainest.write if plainest else str
        found: list[str] = []
        for style, run in groupby(pieces, lambda x: x.write if isinstance(x, Text) else None):
            own = list(run)
            if style in (None, usual) or _plain(*own).isspace():
                found += map(self._tagged_piece, own)
            else:
                found.append(self._tagged_piece(Pair([], own, [])))
        return "".join(found), usual

    def _tagged_piece(self, piece: Piece) -> str:
        if isinstance(piece, Text | Wrap):
            return _plain(piece)
        number = next(self._numbers)
        if isinstance(piece, Code):
            self._tags[f"<x{number}/>"] = piece.parts, None
            return f"<x{number}/>"
        self._tags[f"<g{number}>"] = [], None  # It comes before the tags that it holds.
        inside, write = self._tagged(piece.inside)
        self._tags[f"<g{number}>"] = piece.opening, write
        self._tags[f"</g{number}>"] = piece.closing, None
        return f"<g{number}>{inside}</g{number}>"

    @property
    def is_changed(self) -> bool:
        return normalize(self.translation) not in ("", normalize(self.text))

    def _wraps(self) -> Iterator[tuple[float, Wrap]]:
        passed = 0
        for each in _leaves(self._pieces):
            if isinstance(each, Wrap):
                yield passed / len(self.plain), each
            passed += len(_plain(each))

    def _lines(self, text: str) -> Iterator[tuple[str, str]]:
        """Yield the lines of a translation, each with the `Wrap` that ends it."""
        wraps, start = list(self._wraps()), 0
        places = [(each.start(), each.end()) for each in _MAY_WRAP.finditer(text)]
        if len(places) < len(wraps):
            wraps = [(share, wrap) for share, wrap in wraps if wrap.is_needed]
        if len(places) < len(wraps):  # It is very short, or its language has no spaces.
            places = [(each.end(), each.end()) for each in _TAG_OR_CHARACTER.finditer(text)]
            places[-1:] = [(len(text), len(text))] * max(0, len(wraps) - len(places) + 1)

        def distance(place: int, share: float) -> float:
            ends_a_clause = text[place - 1] in ",;:.!?、。，"
            return abs(place - share * len(text)) - _WORTH_A_CLAUSE_END * ends_a_clause

        taken = -1
        for left, (share, wrap) in zip(range(len(wraps) - 1, -1, -1), wraps, strict=True):
            free = range(taken + 1, len(places) - left)
            taken = min(free, key=lambda n: distance(places[n][0], share))
            yield text[start : places[taken][0]], wrap.source
            start = places[taken][1]
        yield text[start:], ""

    def _with_our_tags(self, text: str, tag: re.Pattern[str]) -> str:
        """Return a translation that cannot break the document, whatever has become of its tags."""
        if sorted(found := tag.findall(text)) == sorted(self._tags) and _is_nested(found):
            return text
        in_order = iter(self._tags)
        return tag.sub(lambda _: next(in_order, ""), text) + "".join(in_order)

    def __call__(self) -> str:
        if not self.is_changed:
            return written(_as_it_is(*self._pieces))
        tag = re.compile(f"({'|'.join(self._tags) or '(?!)'})")
        text = self._with_our_tags(_CONTROLS.sub(" ", self.translation), tag)
        if not re.search(r"</?\w|&#?\w+;", self.plain):  # Only our tags made it look like XML.
            text = text.replace("&amp;", "&")
        text = self._spaced.replace(self.text, _spaces_outside(text).strip(), 1)
        parts, styles = list[Part](), [self._write]
        for line, wrap in self._lines(text):
            for token in filter(None, tag.split(line)):
                own, style = self._tags.get(token) or ([styles[-1](token)], None)
                parts += own
                styles = styles[:-1] if tag.match(token) and token[1] == "/" else styles
                styles += [style] if style else []
            parts.append(wrap)
        return written(parts)


class Flow:
    """Gathers a document in `parts`, and adds its segments to a list that flows may share."""

    def __init__(self, segments: list[Segment]) -> None:
        self.segments, self.is_verbatim = segments, False
        self._parts: list[Part] = []
        self._open: list[tuple[str, list[Part], list[Piece]]] = [("", [], [])]

    def text(self, source: str, text: str, write: Write) -> None:
        if self.is_verbatim:
            self.code([source], text)
        elif source:
            self._open[-1][2].append(Text(source, text, write))

    def wrap(self, source: str, is_needed: bool = False) -> None:
        if self.is_verbatim:
            self.code([source], " ")
        else:
            self._open[-1][2].append(Wrap(source, is_needed))

    def lines(self, text: str, write: Write) -> None:
        """Add text in which the end of a line may well be the end of a segment."""
        lines = re.split(r"((?<!\s)\s*\n\s*)", text)
        for line, end, following in zip(lines[::2], lines[1::2], lines[2::2], strict=False):
            self.text(write(line), line, write)
            is_full = len(line) > _LONG_LINE and following[:1].isalpha()
            is_open = end.count("\n") == 1 and not ENDS_A_SENTENCE.search(line[-9:])
            (self.wrap if is_open and (is_full or following[:1].islower()) else self.keep)(
                write(end)
            )
        self.text(write(lines[-1]), lines[-1], write)

    def code(self, parts: list[Part], text: str = "") -> None:
        """Add something that stands within a sentence, and is not translated."""
        _, opening, pieces = self._open[-1]
        if pieces and isinstance(last := pieces[-1], Code):
            last.parts.extend(parts)
            pieces[-1] = Code(last.parts, last.text + text)
        elif opening and not (pieces or text):
            opening += parts
        else:
            pieces.append(Code(list(parts), text))

    def open(self, name: str, *parts: Part) -> None:
        self._open.append((name, list(parts), []))

    def close(self, name: str, *parts: Part) -> None:
        if self._open[-1][0] != name:
            return self.keep(*parts)
        _, opening, inside = self._open.pop()
        pair, text = Pair(opening, inside, list(parts)), _plain(*inside)
        if _has_words(pair) or text != text.strip():
            self._open[-1][2].append(pair)
        else:
            self.code(list(_as_it_is(pair)), text)

    def keep(self, *parts: Part) -> None:
        """Add something that ends a segment. Markup that is still open stays where it is."""
        for _, opening, pieces in self._open:
            self._parts += opening
            self._add(pieces)
        self._parts += parts
        self._open = [("", [], [])]

    def _add(self, pieces: list[Piece]) -> None:
        if not _has_words(*pieces):
            self._parts += _as_it_is(*pieces)
            return
        seen = [place for place, piece in enumerate(pieces) if _plain(piece).strip()]
        self._parts += _as_it_is(*pieces[: seen[0]])
        if len(seen) == 1 and isinstance(only := pieces[seen[0]], Pair):
            self._parts += only.opening
            self._add(only.inside)
            self._parts += only.closing
        else:
            self.segments.append(segment := Segment(pieces[seen[0] : seen[-1] + 1]))
            self._parts.append(segment)
        self._parts += _as_it_is(*pieces[seen[-1] + 1 :])

    def parts(self) -> list[Part]:
        self.keep()
        return self._parts
