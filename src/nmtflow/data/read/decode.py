"""Reads a corpus file as UTF-8 with LF line ends.

A byte-order mark says how the file was saved, or else `encoding` does, or else it is UTF-8.
"""

import codecs
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain

from nmtflow.data.archives import CHUNK_BYTES, File, binary_format_of, chunks
from nmtflow.data.encoding import decode, encode
from nmtflow.data.options import MAX_LINE_BYTES, too_long
from nmtflow.runtime.errors import UserError

HEAD_BYTES = 1 << 16

# webencodings does not know UTF-32, and takes the first of these marks for that of UTF-16.
_UTF32_MARKS = {codecs.BOM_UTF32_LE: "utf-32-le", codecs.BOM_UTF32_BE: "utf-32-be"}
_WITHOUT_MARK = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}
_CONTROLS = bytes(range(0x20)).translate(None, b"\t\n\r")
_MOST_CONTROLS = 0.04
_NOT_CORPORA = {
    rb"(?is)\s*(<\?xml[^>]*>\s*)?(<!--[^>]*>\s*)?"
    rb"(<!doctype html[^>]*>\s*<|<html\b[^>]*>\s*<|<html\b.*</html>\s*\Z)": (
        "an HTML page, such as a failed download leaves.\nDownload the corpus again"
    ),
    rb"version https://git-lfs": "a Git LFS pointer.\nFetch the file itself with `git lfs pull`",
    rb"\xde\x12\x04\x95": "a compiled gettext catalogue.\n`msgunfmt` makes a .po file of it",
    rb"%PDF-\d|\xd0\xcf\x11\xe0|7z\xbc\xaf|Rar!\x1a": (
        "in a binary format that nmtflow does not read.\n"
        "Export it as text, TSV, CSV, TMX, or xlsx without a password"
    ),
}


def usable(declared: str | None) -> str | None:
    """Return an encoding that a file declares in ASCII, unless the file cannot be in it.

    Editors leave `UTF-16` in the first line of a file that they save as UTF-8.
    """
    with suppress(LookupError, ValueError):
        if declared and b"<?xml".decode(declared) == "<?xml":
            return codecs.lookup(declared).name
    return None


def _check_is_text(file: File, start: bytes, encoding: str | None) -> None:
    for pattern, what in _NOT_CORPORA.items():
        if re.match(pattern, start):
            raise UserError(f"{file} is not a corpus but {what}.")
    # UTF-16 is often valid as UTF-8 too, and would then be garbage.
    start = start.rstrip(b"\0")
    controls = len(start) - len(start.translate(None, _CONTROLS))
    if encoding != "utf-8" and b"\0" in start and controls > _MOST_CONTROLS * len(start):
        raise UserError(
            f"{file} is not {encoding or 'UTF-8'} text: it is full of control bytes, as UTF-16 "
            "without a byte-order mark is.\nSave it as UTF-8, or give the `encoding` key: "
            "{path: ..., encoding: utf-16-le}. With `utf-8`, such bytes are removed."
        )


def utf8_chunks(file: File, encoding: str | None, size: int = CHUNK_BYTES) -> Iterator[bytes]:
    """Yield the file as UTF-8, in chunks that may end anywhere, with its line ends unchanged.

    A file that is UTF-8 already is not decoded, which saves time and keeps its invalid bytes for
    the examples in `stats.json`. A file that is plainly not a corpus is refused.
    """
    parts = chunks(file, size)
    first = next(parts, b"")
    if binary := binary_format_of(first):
        raise UserError(
            f"{file} is a table in {binary}, where text is needed.\n"
            "If it has both languages, name it alone, as `path`. Otherwise export it as text."
        )
    name = _WITHOUT_MARK.get(encoding or "", encoding or "utf-8")
    if first[:4] in _UTF32_MARKS:
        name, first = _UTF32_MARKS[first[:4]], first[4:]
    parts = chain([first], parts)
    if name != "utf-8" or first[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        parts = map(encode, decode(parts, name))
    first = next(parts, b"").removeprefix(codecs.BOM_UTF8)
    _check_is_text(file, first[:HEAD_BYTES], encoding)
    yield first
    yield from parts


def head(file: File, encoding: str | None) -> str:
    """Return the start of the file's text, from which its format is recognised."""
    return next(utf8_chunks(file, encoding, HEAD_BYTES)).decode(errors="replace")


def text_blocks(file: File, encoding: str | None) -> Iterator[bytes]:
    """Yield blocks of whole lines, each ending in LF. CR ends a line only in a file with no LF."""
    parts = utf8_chunks(file, encoding)
    first = next(parts)
    parts = chain([first], parts)
    may_lack_lf = b"\r" in first and b"\n" not in first
    if may_lack_lf and not any(b"\n" in part for part in utf8_chunks(file, encoding)):
        parts = (part.replace(b"\r", b"\n") for part in parts)
    unfinished: list[bytes] = []
    done = 0
    for part in parts:
        end = part.rfind(b"\n") + 1
        if sum(map(len, unfinished)) + (part.find(b"\n") if end else len(part)) > MAX_LINE_BYTES:
            raise too_long(file, f"a line at byte {done:,}")
        if end:
            block = b"".join([*unfinished, memoryview(part)[:end]])
            unfinished = []
            done += len(block)
            yield block.replace(b"\r\n", b"\n") if b"\r" in block else block
        unfinished.append(part[end:])
    if any(unfinished):
        yield b"".join([*unfinished, b"\n"])


def text_lines(file: File, encoding: str | None) -> Iterator[str]:
    """Yield the file's lines without their LF, and with a surrogate for each undecodable byte."""
    for block in text_blocks(file, encoding):
        yield from block.decode(errors="surrogateescape").split("\n")[:-1]
