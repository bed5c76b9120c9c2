"""A file as UTF-8 with LF, however it was saved."""

import codecs
import re
from collections.abc import Iterable, Iterator
from itertools import chain

from nmtflow.corpus.limits import MAX_LINE_BYTES, too_long
from nmtflow.corpus.unpack import CHUNK_BYTES, File, chunks
from nmtflow.errors import UserError

HEAD_BYTES = 1 << 16

_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32-le",  # Before UTF-16's mark, with which it starts.
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding=["']([\w.-]+)""")
_NOT_CORPORA = {
    rb"(?is)\s*(<\?xml[^>]*>\s*)?(<!--[^>]*>\s*)?"
    rb"(<!doctype html[^>]*>\s*<|<html\b[^>]*>\s*<|<html\b.*</html>\s*\Z)": (
        "an HTML page, such as a failed download leaves.\nDownload the corpus again"
    ),
    rb"version https://git-lfs": "a Git LFS pointer.\nFetch the file itself with `git lfs pull`",
    rb"(?s).{257}ustar(\x0000|  \0)": "a tar archive.\nUnpack it, and name the folder",
    rb"%PDF-\d|PAR1\x15|\xd0\xcf\x11\xe0|7z\xbc\xaf|Rar!\x1a": (
        "in a binary format that nmtflow does not read.\nExport it as text, TSV, CSV or TMX"
    ),
}

# Undecodable bytes stay invalid in UTF-8, so that all encodings have their faults found alike.
codecs.register_error("nmtflow.keep", lambda error: ("\udcff", error.end))


def encode(text: str) -> bytes:
    """A surrogate, which stands for an undecodable byte or half a character, stays invalid."""
    try:
        return text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        return text.encode(errors="surrogatepass")


def _plainly_utf8(head: bytes) -> bool:
    try:
        return not codecs.getincrementaldecoder("utf-8")().decode(head).isascii()
    except UnicodeDecodeError:
        return False


def _are_high_bytes(data: bytes) -> bool:
    """In UTF-16, every other byte is 0 for ASCII, or one small number for another alphabet."""
    if len(data) < 3 or 0 not in data:
        return False
    return data.count(0) + max(map(data.count, range(1, 0x20))) > 0.6 * len(data)


def _encoding(head: bytes, given: str | None) -> str:
    for mark, encoding in _MARKS.items():
        if head.startswith(mark):
            return encoding
    if given and given.startswith(("utf-16-", "utf-32-")):
        return given
    for encoding, high_bytes in (("utf-16-le", head[1::2]), ("utf-16-be", head[::2])):
        if b"\0\0\0" not in head and _are_high_bytes(high_bytes):
            return encoding
    if _plainly_utf8(head):  # `encoding` may be meant for the other side alone.
        return "utf-8"
    if given:
        return {"utf-16": "utf-16-le", "utf-32": "utf-32-le"}.get(given, given)
    if declared := _DECLARED.match(head):
        try:
            if b"<?xml".decode(encoding := declared[1].decode()) == "<?xml":
                return codecs.lookup(encoding).name
        except (LookupError, ValueError):
            pass  # UTF-8 is tried, and an error then asks for `encoding`.
    return "utf-8"


def _transcoded(parts: Iterable[bytes], encoding: str) -> Iterator[bytes]:
    decoder = codecs.getincrementaldecoder(encoding)("nmtflow.keep")
    for part in parts:
        yield encode(decoder.decode(part))
    yield encode(decoder.decode(b"", final=True))


def utf8_chunks(file: File, encoding: str | None, size: int = CHUNK_BYTES) -> Iterator[bytes]:
    """Cut anywhere, and with line ends as they were."""
    parts = chunks(file, size)
    first = next(parts, b"")
    encoding = _encoding(first[:HEAD_BYTES], encoding)
    parts = chain([first], parts)
    if encoding not in ("utf-8", "utf-8-sig"):
        parts = _transcoded(parts, encoding)
    first = next(parts).removeprefix(codecs.BOM_UTF8)
    for pattern, what in _NOT_CORPORA.items():
        if re.match(pattern, first[:HEAD_BYTES]):
            raise UserError(f"{file} is not a corpus but {what}.")
    yield first
    yield from parts


def head(file: File, encoding: str | None) -> str:
    """The start of the text, from which its format is told."""
    return next(utf8_chunks(file, encoding, HEAD_BYTES)).decode(errors="replace")


def text_blocks(file: File, encoding: str | None) -> Iterator[bytes]:
    """Whole lines, each ending in LF. CR ends a line only in a file that has no LF."""
    parts = utf8_chunks(file, encoding)
    first = next(parts)
    parts = chain([first], parts)
    if b"\r" in first and not any(b"\n" in part for part in utf8_chunks(file, encoding)):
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
    """Without their LF, and with a surrogate for each undecodable byte."""
    for block in text_blocks(file, encoding):
        yield from block.decode(errors="surrogateescape").split("\n")[:-1]
