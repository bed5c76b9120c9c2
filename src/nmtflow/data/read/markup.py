"""This module streams the units of an XML file. Nothing outside the file is ever loaded."""

import re
from collections.abc import Container, Iterable, Iterator
from html.entities import html5
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from nmtflow.data.archives import File
from nmtflow.data.encoding import UNDECODABLE, decode
from nmtflow.data.names import Languages
from nmtflow.data.options import MAX_DEPTH, MAX_LINE_BYTES, too_deep, too_long
from nmtflow.runtime.errors import UserError

# The parser refuses surrogates, so this stands in for `UNDECODABLE` there. Unicode reserves it for
# such private use.
_STAND_IN = "\ufdd0"
_MAX_ENTITY_CHARACTERS = 100
# XML forbids controls even as references, but translation tools write them.
_CONTROL = re.compile(
    r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]"
    r"|&#(?:x0*([0-8bcef]|1[0-9a-f])|0*([0-8]|1[124-9]|2\d|3[01]));",
    re.IGNORECASE,
)
_BREAK = re.compile(r"(?i)<br\s*/?>|\\n|\s+")
_ROOT = re.compile(
    r"(?:\s|<\?.*?\?>|<!--.*?-->|<!(?!--)[^>]*>|\]\s*>)*+<(?:\w+:)?([\w.-]+)", re.DOTALL
)


def root_of(head: str) -> str:
    """Return the name of the first element in `head`, or "" if `head` is not markup."""
    found = _ROOT.match(head)
    return found[1].lower() if found else ""


def _space_or_nothing(match: re.Match[str]) -> str:
    code = int(match[1], 16) if match[1] else int(match[2]) if match[2] else ord(match[0])
    return " " if chr(code).isspace() else ""


def _parsable(chunks: Iterable[bytes]) -> Iterator[str]:
    """Yield the text of UTF-8 chunks without the controls and leading spaces that XML forbids."""
    rest, started = "", False
    for chunk in decode(chunks):
        text = rest + chunk.replace(UNDECODABLE, _STAND_IN)
        if not started:
            text = text.lstrip()
            started = bool(text)
        cut = text.rfind("&", -12)  # A reference may go on in the next chunk.
        text, rest = (text, "") if cut < 0 else (text[:cut], text[cut:])
        yield _CONTROL.sub(_space_or_nothing, text)
    yield _CONTROL.sub(_space_or_nothing, rest)


class _Collector:
    """This parses XML, and gathers in `found` a tree for each element that is called `unit`."""

    def __init__(self, file: File, unit: str, inherited: Container[str]) -> None:
        self.found: list[Element] = []
        self._file, self._unit = file, unit
        self._depth = self._unit_depth = 0
        self._inherited, self._above = inherited, [dict[str, str]()]
        self._builder: TreeBuilder | None = None
        self.parser = parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler = self._start
        parser.EndElementHandler = self._end
        parser.CharacterDataHandler = self._text
        parser.EntityDeclHandler = self._declared
        parser.SkippedEntityHandler = self._undeclared

    def _start(self, name: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        if self._depth > MAX_DEPTH:
            raise too_deep(self._file, self.parser.CurrentLineNumber)
        name = name.rpartition(":")[2].lower()
        if name == self._unit and not self._builder:
            self._builder, self._unit_depth = TreeBuilder(), self._depth
            attributes = self._above[-1] | attributes
        if self._builder:
            attributes["line"] = str(self.parser.CurrentLineNumber)
            self._builder.start(name, attributes)
        else:
            own = {key: value for key, value in attributes.items() if key in self._inherited}
            self._above.append(self._above[-1] | own)

    def _end(self, name: str) -> None:
        if self._builder:
            element = self._builder.end(name.rpartition(":")[2].lower())
            if self._depth == self._unit_depth:
                self.found.append(element)
                self._builder = None
        else:
            self._above.pop()
        self._depth -= 1

    def _text(self, text: str) -> None:
        if self._builder:
            self._builder.data(text.replace(_STAND_IN, UNDECODABLE))

    def _declared(self, name: str, _: bool, value: str | None, *rest: str | None) -> None:
        if value is None or len(value) > _MAX_ENTITY_CHARACTERS or re.search("[&<]", value):
            raise self._entity(name, "is not a short, plain text")

    def _undeclared(self, name: str, _: bool) -> None:
        if f"{name};" not in html5:
            raise self._entity(name, "is not declared in the file")
        self._text(html5[f"{name};"])

    def _entity(self, name: str, problem: str) -> UserError:
        return UserError(
            f"{self._file}, line {self.parser.CurrentLineNumber:,}: the entity `{name}` {problem}, "
            "and nmtflow expands no other kind.\nWrite its text in its place."
        )


def units(
    file: File, chunks: Iterable[bytes], unit: str, inherited: Container[str] = ()
) -> Iterator[Element]:
    """Yield each element that is called `unit`, with lower-case tags and the attribute `line`.

    It also gets those attributes of the elements around it that are in `inherited`.
    """
    collector, since_last = _Collector(file, unit, inherited), 0
    try:
        for text in _parsable(chunks):
            collector.parser.Parse(text)
            since_last = 0 if collector.found else since_last + len(text)
            if since_last > MAX_LINE_BYTES:
                raise too_long(file, f"an element at line {collector.parser.CurrentLineNumber:,}")
            yield from collector.found
            collector.found.clear()
        collector.parser.Parse("", True)
    except expat.ExpatError as error:
        raise UserError(
            f"{file} is not well-formed XML at line {error.lineno:,}, column {error.offset + 1:,}: "
            f"{expat.ErrorString(error.code)}.\n"
            "If it was cut short, download or export it again; otherwise mend that line."
        ) from None
    yield from collector.found


def language_of(element: Element) -> str:
    return element.get("xml:lang") or element.get("lang") or ""


def by_side(elements: Iterable[Element], languages: Languages) -> list[list[Element]]:
    """Return, for each side, the elements in its language, with the best match first."""
    matches = [(languages.match(language_of(element)), element) for element in elements]
    ranked = sorted(((m, element) for m, element in matches if m), key=lambda item: item[0])
    return [[element for (side, _), element in ranked if side == wanted] for wanted in (0, 1)]


def _stands_for_a_break(element: Element) -> bool:
    kinds = (element.get(name, "") for name in ("ctype", "type", "subType"))
    code = element.get("equiv-text") or element.get("equiv") or element.text or ""
    return any(kind in ("lb", "xlf:lb") for kind in kinds) or bool(_BREAK.fullmatch(code))


def text_without(element: Element | None, codes: Container[str]) -> str:
    """Return an element's text without the `codes` inside it. One for a line break is a space."""
    if element is None:
        return ""
    if element.tag in codes:
        return " " * _stands_for_a_break(element)
    inner = (text_without(child, codes) + (child.tail or "") for child in element)
    return "".join([element.text or "", *inner])
