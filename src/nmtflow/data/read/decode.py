"""This module reads a corpus file as UTF-8 with LF line ends, however it was saved."""

import codecs
import re
from collections.abc import Iterator
from itertools import chain

from nmtflow.data.archives import CHUNK_BYTES, File, binary_format_of, chunks
from nmtflow.data.encoding import decode, encode
from nmtflow.data.options import MAX_LINE_BYTES, too_long
from nmtflow.runtime.errors import UserError

HEAD_BYTES = 1 << 16

# webencodings does not know UTF-32, and takes the first of these marks for that of UTF-16.
_UTF32_MARKS = {codecs.BOM_UTF32_LE: "utf-32-le", codecs.BOM_UTF32_BE: "utf-32-be"}
_DECLARED = re.compile(
    rb"""(?:\s*<\?xml[^>]*encoding=["']"""
    rb"""|(?:(?:[#"m].*|\r?)\n)*?"Content-Type: .*charset=)([\w.-]+)"""  # In gettext's header.
)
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


def _plainly_utf8(head: bytes) -> bool:
    """Return whether `head` is valid UTF-8 and has a character beyond ASCII."""
    try:
        return not codecs.getincrementaldecoder("utf-8")().decode(head).isascii()
    except UnicodeDecodeError:
        return False


def _are_utf16_high_bytes(data: bytes) -> bool:
    """Return whether `data`, which is every other byte of a file, looks like UTF-16's high bytes.

    These are 0 for ASCII, and one small number for another alphabet.
    """
    if len(data) < 3 or 0 not in data:
        return False
    return data.count(0) + max(map(data.count, range(1, 0x20))) > 0.6 * len(data)


def _unmarked_encoding(head: bytes, given: str | None) -> str:
    """Return the encoding of a file that starts with `head`, if it has no byte-order mark.

    This is not left to a detector, because both that were measured misread files silently.
    charset_normalizer 3.5 took valid UTF-8 for the `given` encoding in 2 of 110 samples, and takes
    a short file with stray NULs for UTF-16. chardet 7.8 takes a short Arabic text in UTF-16 for
    UTF-8, and adds 34 MB and 0.25 s to a job.
    """
    if given and given.startswith(("utf-16-", "utf-32-")):
        return given
    for encoding, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if b"\0\0\0" not in head and _are_utf16_high_bytes(high_bytes):
            return encoding
    if _plainly_utf8(head):  # `encoding` may be meant for the other side alone.
        return "utf-8"
    if given:
        unmarked = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le", "utf-32": "utf-32-le"}
        return unmarked.get(given, given)
    if declared := _DECLARED.match(head):
        try:
            if b"<?xml".decode(encoding := declared[1].decode()) == "<?xml":
                return codecs.lookup(encoding).name
        except (LookupError, ValueError):
            pass  # UTF-8 is tried, and an error then asks for `encoding`.
    return "utf-8"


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
    if first[:4] in _UTF32_MARKS:
        encoding, first = _UTF32_MARKS[first[:4]], first[4:]
    encoding = _unmarked_encoding(first[:HEAD_BYTES], encoding)
    parts = chain([first], parts)
    if encoding != "utf-8" or first[:2] in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE):
        parts = map(encode, decode(parts, encoding))
    first = next(parts, b"").removeprefix(codecs.BOM_UTF8)
    for pattern, what in _NOT_CORPORA.items():
        if re.match(pattern, first[:HEAD_BYTES]):
            raise UserError(f"{file} is not a corpus but {what}.")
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
