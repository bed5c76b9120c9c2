"""Markdown, with GitHub's extensions. pulldown-cmark tells where each element is written."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import pyromark
from pyromark import Options

from nmtflow.data.documents.flow import Flow, Part, Write
from nmtflow.data.documents.html import Html
from nmtflow.data.names import Languages

_OPTIONS = Options.ENABLE_TABLES | Options.ENABLE_FOOTNOTES | Options.ENABLE_STRIKETHROUGH
_OPTIONS |= Options.ENABLE_TASKLISTS | Options.ENABLE_GFM | Options.ENABLE_HEADING_ATTRIBUTES
_OPTIONS |= Options.ENABLE_YAML_STYLE_METADATA_BLOCKS | Options.ENABLE_MATH
_OPTIONS |= Options.ENABLE_PLUSES_DELIMITED_METADATA_BLOCKS
_PAIRS = ("Emphasis", "Strong", "Strikethrough", "Link", "Image")
_CODES = ("Code", "InlineMath", "DisplayMath", "FootnoteReference")
_FENCE = re.compile(rb"(?<!\S):::[^\r\n]*")  # Docusaurus and Pandoc put notes between such lines.
# Escaping every sign would also escape the syntax of site generators, such as `{{ page_title }}`.
_SYNTAX = (
    r"[\\`]|(?<! )\*|\*(?! )|(?<![^\W_])_|_(?![^\W_])|<(?=[A-Za-z/!?])|&(?=#?\w+;)|(?<=\])\("
    r"|(?<=^\d)[.)](?= )|(?<=^\d\d)[.)](?= )|^[-+*>#](?= )"
)


class _Event(NamedTuple):
    kind: str
    name: str
    """What starts or ends, or else the event's text."""
    link: str
    start: int
    end: int


def _only(value: Any) -> tuple[Any, Any]:
    return next(iter(value.items())) if isinstance(value, dict) else (value, None)


def _events(data: bytes) -> Iterator[_Event]:
    last = 0
    for event, place in pyromark.events_with_range(data.decode(), options=_OPTIONS):
        (kind, value), start = _only(event), place["start"]
        name, details = _only(value)
        link = details["link_type"] if kind == "Start" and name in ("Link", "Image") else ""
        start -= kind == "Text" and start > last and data[start - 1 : start] == b"\\"
        last = place["end"] if kind == "Text" else last
        yield _Event(kind, name, link, start, place["end"])


def _escaping(text: str) -> Write:
    """Return what escapes Markdown's syntax, and the further signs that this document escapes."""
    own = "".join(f"|\\{sign}" for sign in set(re.findall(r"\\([$~|\[\]])", text)))
    signs = re.compile(rf"(\w+://\S+)|{_SYNTAX}{own}")
    return lambda plain: signs.sub(lambda found: found[1] or f"\\{found[0]}", plain)


def read(text: str, flow: Flow, languages: Languages) -> None:
    data, html, write = text.encode(), Html(flow, languages), _escaping(text)
    events, done, whole, labels = list(_events(data)), 0, range(0), list[str]()

    def take(end: int) -> str:
        nonlocal done
        start, done = done, max(done, end)
        return data[start:done].decode()

    def closing(source: str, label: str) -> Part:
        """A link such as `[text]` finds its address by its text, which is about to change."""
        return lambda: f"]{label}" if any(each.is_changed for each in flow.segments) else source

    for (kind, name, link, start, end), following in zip(events, [*events[1:], None], strict=False):
        if start in whole and end <= whole.stop:
            continue
        if kind not in ("End", "SoftBreak") and (between := take(start)):
            flow.keep(between)
        if link in ("Autolink", "Email") or kind in _CODES:
            whole = range(start, end)
            flow.code([source := take(end)], name if kind == "Code" else source.strip("<>"))
        elif kind == "Text" and (fence := _FENCE.match(data, start)):
            whole = range(start, fence.end())
            flow.keep(take(fence.end()))
        elif kind == "Text":
            flow.text(take(end), name, write)
        elif kind == "InlineHtml":
            html.feed(take(end))
        elif kind == "SoftBreak" and following:
            flow.wrap(take(max(end, following.start)))
        elif kind == "Start" and name in _PAIRS and following:
            is_by_text = link in ("Shortcut", "Collapsed")
            labels.append(data[start:end].decode().lstrip("!") * is_by_text)
            flow.open(name, take(following.start))
        elif kind == "End" and name in _PAIRS:
            source = take(end + 2 * bool(labels[-1] and data.startswith(b"[]", end)))
            flow.close(name, closing(source, label) if (label := labels.pop()) else source)
        elif kind == "Start" and name in ("CodeBlock", "MetadataBlock", "HtmlBlock"):
            whole, source = range(start, end), take(end)
            is_html = name == "HtmlBlock" and not re.search(r"\n *>", source)  # Not in a quotation.
            (html.feed if is_html else flow.keep)(source)
            flow.keep()
        else:
            flow.keep("" if kind == "Start" else take(end))
    flow.keep(take(len(data)))
