"""Documents as segments of text, which aligning reads and translating replaces."""

import codecs
import re
from collections.abc import Callable
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

import webencodings

from nmtflow.data.archives import File, chunks
from nmtflow.data.documents.flow import Flow, Segment, written
from nmtflow.data.names import PACKINGS, XLIFF, Languages
from nmtflow.data.options import MAX_DOCUMENT_BYTES
from nmtflow.runtime.errors import UserError


class Kind(NamedTuple):
    name: str
    reader: str
    """It is imported when a document needs it."""
    suffixes: tuple[str, ...]
    start: bytes = b"(?!)"
    """How a file of this kind starts, whatever its name."""


_PROLOGUE = rb"(?is)(\s|<\?[^>]*>|<!--.*?-->)*+"
TEXT = Kind("plain text", "lines:read_text", ("txt",))
HTML = Kind("HTML", "html:read", ("html", "htm", "xhtml"), _PROLOGUE + rb"<(!doctype )?html\b")
DOCX = Kind("docx", "docx:read", ("docx", "docm", "dotx"))
CATALOGUES = (
    Kind("XLIFF", "catalogues:read_xliff", XLIFF, _PROLOGUE + rb"(<!doctype[^>]*>\s*)?<xliff\b"),
    Kind("a .po file", "catalogues:read_po", ("po", "pot"), rb'(#.*\n|\s)*+msgid "'),
)
KINDS = (
    *(TEXT, HTML, DOCX, *CATALOGUES),
    Kind("Markdown", "markdown:read", ("md", "markdown")),
    Kind("SRT", "lines:read_subtitles", ("srt",), rb"\s*\d+\s+[\d:,]+ --> "),
    Kind("WebVTT", "lines:read_subtitles", ("vtt",), rb"WEBVTT\b"),
)
WHICH = "nmtflow takes " + ", ".join(f".{kind.suffixes[0]}" for kind in KINDS)
_UNWRITTEN = re.compile(
    "pdf|doc|rtf|f?od[tsp]|pptx?|xlsx?|epub|idml|tmx|tbx|xml|sgml?|jsonl?|ya?ml|csv|tsv|tex|rst"
    "|adoc|mdx|ipynb|ass|ssa|ttml|properties|strings|resx|arb|ftl|mo|parquet"
)
_UNWRITTEN_START = re.compile(rb"%PDF-\d|\xd0\xcf\x11\xe0|\{\\rtf|\s*<\?xml ")
_MARKS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le"}
_MARKS |= {codecs.BOM_UTF16_BE: "utf-16-be"}
_DECLARED = re.compile(
    rb"""(?i)(?:<\?xml[^>]*encoding|(?:<meta[^>]*|"Content-Type:.*)charset)\s*=\s*["']?([\w-]+)"""
)
_HEAD_BYTES = 1 << 14


class Document(NamedTuple):
    segments: list[Segment]
    write: Callable[[], bytes]
    """Returns the document with the translations that its segments have been given."""


def suffix_of(path: Path) -> str:
    """Return the ending that names a file's format: `md` for `notes.MD.gz`."""
    endings = [each[1:].lower() for each in path.suffixes if each[1:].lower() not in PACKINGS]
    return endings[-1] if endings else ""


def kind_by_name(path: Path) -> Kind | None:
    return next((kind for kind in KINDS if suffix_of(path) in kind.suffixes), None)


def is_unwritten(path: Path, languages: Languages) -> bool:
    """Return whether a name is that of a format that is known, but is none of `KINDS`."""
    return bool(_UNWRITTEN.fullmatch(suffix := suffix_of(path))) and not languages.match(suffix)


def kind_of(path: Path, languages: Languages) -> Kind | None:
    """Return a file's kind, or None if neither its name nor its start names a format."""
    if (named := kind_by_name(path)) not in (None, TEXT):
        return named
    is_refused = is_unwritten(path, languages)
    is_text = not is_refused or suffix_of(path) == "xml"
    head = next(chunks(File(path), _HEAD_BYTES), b"") if is_text else b""
    head = head.removeprefix(codecs.BOM_UTF8)
    if found := next((kind for kind in KINDS if re.match(kind.start, head)), None):
        return found
    if is_refused or _UNWRITTEN_START.match(head):
        raise UserError(
            f"{path} is in a format that nmtflow cannot take as a document.\n{WHICH}. "
            "To translate it line for line after all, give it as standard input."
        )
    return named


def files_in(folder: Path) -> list[Path]:
    """Return the files below a folder, without hidden ones and Word's lock files."""
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    hidden = re.compile(r"(^|/)(\.|~\$|__MACOSX/)")
    return sorted(folder / name for name in names if not hidden.search(str(name)))


def parse(text: str, kind: Kind, languages: Languages) -> tuple[list[Segment], Callable[[], str]]:
    """Return the segments of a document that is text, and what writes it."""
    end = "\r" if "\r" in text and "\n" not in text else "\n"
    resolve_name(f"{__name__}.{kind.reader}")(text.replace(end, "\n"), flow := Flow([]), languages)
    parts = flow.parts()
    return flow.segments, lambda: written(parts).replace("\n", end)


def _read(path: Path, kind: Kind, languages: Languages, encoding: str | None) -> Document:
    data = bytearray()
    for chunk in [path.read_bytes()] if kind is DOCX else chunks(File(path)):
        data += chunk
        if len(data) > MAX_DOCUMENT_BYTES:
            raise ValueError(f"it is over the limit of {MAX_DOCUMENT_BYTES >> 20} MB")
    if kind is DOCX:
        segments: list[Segment] = []
        return Document(
            segments, resolve_name(f"{__name__}.{kind.reader}")(data, segments, languages)
        )
    declared = _DECLARED.search(data[:_HEAD_BYTES]) if kind in (HTML, *CATALOGUES) else None
    known = declared and webencodings.lookup(declared[1].decode())
    encoding = encoding or (known.codec_info.name if known and "16" not in known.name else "utf-8")
    mark, encoding = next(
        ((m, e) for m, e in _MARKS.items() if data.startswith(m)), (b"", encoding)
    )
    try:
        text = data[len(mark) :].decode(encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line:,} is not {encoding.upper()}; save it as UTF-8") from None
    segments, write = parse(text, kind, languages)
    if "po" in kind.suffixes:  # gettext knows no byte-order mark, and no character references.
        mark, encoding = b"", "utf-8"
    return Document(segments, lambda: mark + write().encode(encoding, "xmlcharrefreplace"))


def read(path: Path, kind: Kind, languages: Languages, encoding: str | None = None) -> Document:
    try:
        return _read(path, kind, languages, encoding)
    except (ValueError, RecursionError) as error:
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else error
        raise UserError(
            f"cannot use {path} as {kind.name}: {cause}.\nMend that, or export the file again."
        ) from None
