"""HTML, as a page, as a fragment, or within Markdown."""

import html
import re
from collections.abc import Iterator
from functools import partial
from html.parser import HTMLParser
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

from nmtflow.data.documents.flow import Flow, Part
from nmtflow.data.names import Languages
from nmtflow.runtime.languages import base_language

_CODE = {"code", "kbd", "samp", "tt", "var", "svg", "math", "rt", "rp"}
_NO_TEXT = _CODE | {"script", "style", "pre", "textarea"}
_ALONE = {"img", "input", "wbr"}
_VOID = _ALONE | {"area", "base", "br", "col", "embed", "hr", "link", "meta", "source", "track"}
_INLINE = _CODE | _ALONE | {"a", "abbr", "b", "bdi", "bdo", "big", "cite", "data", "del", "dfn"}
_INLINE |= {"em", "font", "i", "ins", "mark", "nobr", "q", "ruby", "s", "small", "span", "strike"}
_INLINE |= {"strong", "sub", "sup", "time", "u"}
_ENDED_BY_THE_NEXT = {"p", "li", "dt", "dd", "td", "th", "tr", "option"}
_SHOWN = {"alt", "title", "placeholder", "aria-label"}
_ATTRIBUTE = re.compile(r"""(\s([\w:-]+)\s*=\s*)(?:"([^"]*)"|'([^']*)'|[^\s>]+)""")
_LINE_END = re.compile(r"((?<![ \t\r\n])[ \t\r]*\n[ \t\r\n]*)")

_in_text = partial(html.escape, quote=False)


class _Token(NamedTuple):
    kind: str
    name: str
    attributes: dict[str, str | None]


class _Parser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.found: list[tuple[tuple[int, int], _Token]] = []

    def _note(self, kind: str, name: str = "", attributes: Any = ()) -> None:
        self.found.append((self.getpos(), _Token(kind, name, dict(attributes))))

    def handle_starttag(self, tag: str, attrs: Any) -> None:
        self._note("alone" if tag in _VOID else "start", tag, attrs)

    def handle_startendtag(self, tag: str, attrs: Any) -> None:
        self._note("alone", tag, attrs)

    def handle_endtag(self, tag: str) -> None:
        self._note("end", tag)

    def handle_data(self, data: str) -> None:
        self._note("text")

    def handle_comment(self, data: str) -> None:
        self._note("comment")

    handle_decl = handle_pi = unknown_decl = handle_comment  # type: ignore[assignment]


def _tokens(text: str) -> Iterator[tuple[str, _Token]]:
    """Yield each token as it is written, which the parser alone does not tell."""
    (parser := _Parser()).feed(text)
    parser.close()
    lines = [0, *accumulate(len(line) + 1 for line in text.split("\n"))]
    starts = [0, *(lines[line - 1] + column for (line, column), _ in parser.found), len(text)]
    tokens = [_Token("comment", "", {}), *(token for _, token in parser.found)]
    for (start, end), token in zip(pairwise(starts), tokens, strict=True):
        if start < end:
            yield text[start:end], token


class Html:
    def __init__(self, flow: Flow, languages: Languages) -> None:
        self._flow, self._languages = flow, languages
        self._verbatim: list[str] = []
        """The open elements from the first that is not to be translated."""

    def _start_tag(self, source: str, token: _Token) -> list[Part]:
        """Return a tag, with the values that a reader sees as segments of their own."""
        is_summary = token.name == "meta" and token.attributes.get("name") == "description"
        is_button = token.name == "input" and token.attributes.get("type") in ("submit", "button")
        shown = _SHOWN | ({"content"} if is_summary else {"value"} if is_button else set())
        flow, done = Flow(self._flow.segments), 0
        for found in _ATTRIBUTE.finditer(source):
            name, value = found[2].lower(), found[3] or found[4] or ""
            is_ours = base_language(value) == base_language(self._languages.source)
            if value and (name in shown or (name in ("lang", "xml:lang") and is_ours)):
                flow.keep(source[done : found.end(1) + 1])
                if name in shown:
                    flow.text(value, html.unescape(value), html.escape)
                else:
                    flow.keep(self._languages.target.replace("_", "-"))
                done = found.end() - 1
        flow.keep(source[done:])
        return flow.parts()

    def _is_verbatim(self, token: _Token) -> bool:
        """Follow the elements that are not to be translated, whose end tags HTML lets one omit."""
        opened, (kind, name, attributes) = self._verbatim, token
        if kind == "end":
            was_inside = name in opened
            while opened and opened.pop() != name:
                pass
            return was_inside
        if kind == "start" and opened == [name] and name in _ENDED_BY_THE_NEXT:
            opened.clear()
        is_marked = "notranslate" in (attributes.get("class") or "").split()
        is_marked |= attributes.get("translate") == "no"
        if kind == "start" and (opened or is_marked or name in _NO_TEXT):
            opened.append(name)
        return bool(opened) or is_marked

    def feed(self, text: str) -> None:
        flow = self._flow
        for source, token in _tokens(text):
            is_within_a_line = self._verbatim and self._verbatim[0] in _INLINE
            is_verbatim, (kind, name, _) = self._is_verbatim(token), token
            flow.is_verbatim = bool(self._verbatim)
            is_own = kind in ("start", "alone") and (not is_verbatim or name == "html")
            parts: list[Part] = self._start_tag(source, token) if is_own else [source]
            if kind == "text":
                for place, piece in enumerate(_LINE_END.split(source)):
                    if place % 2:
                        flow.wrap(piece)
                    else:
                        flow.text(piece, html.unescape(piece), _in_text)
            elif name and name not in _INLINE and not (is_verbatim and is_within_a_line):
                flow.keep(*parts)
            elif is_verbatim or kind in ("alone", "comment"):
                flow.code(parts)
            else:
                (flow.open if kind == "start" else flow.close)(name, *parts)


def read(text: str, flow: Flow, languages: Languages) -> None:
    Html(flow, languages).feed(text)
