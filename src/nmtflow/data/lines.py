"""Works on many lines at once, which it holds as an Arrow array.

Each value keeps its LF, so that an array's buffer is the text of a file, with nothing to join.
"""

import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cache
from io import BytesIO
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from nmtflow.data import words
from nmtflow.data.encoding import encode
from nmtflow.data.normalize import normalize

Lines: TypeAlias = pa.Array
Mask: TypeAlias = NDArray[np.bool_]
Hashes: TypeAlias = NDArray[np.uint64]

_BLANK = b" \t\r\n\0\x1a"  # DOS ends a file with Ctrl-Z.


def from_bytes(data: bytes) -> Lines:
    """Return the lines of `data`, which must be empty or end in LF."""
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    offsets = np.zeros(len(ends) + 1, np.int32)
    offsets[1:] = ends + 1
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(data)]
    return pa.Array.from_buffers(pa.binary(), len(ends), buffers)


def from_strings(texts: Iterable[str]) -> Lines:
    """Return one line for each text. A line break inside a text becomes a space."""
    return from_bytes(encode("".join([text.replace("\n", " ") + "\n" for text in texts])))


def offsets(lines: Lines) -> NDArray[np.int32]:
    return np.frombuffer(lines.buffers()[1], np.int32, len(lines) + 1, 4 * lines.offset)


def lengths(lines: Lines) -> NDArray[np.int32]:
    """Return each line's length in bytes, without the LF."""
    return np.diff(offsets(lines)) - np.int32(1)


def to_bytes(lines: Lines) -> memoryview:
    """Return the lines as a file would hold them, without copying."""
    if not len(lines):
        return memoryview(b"")
    bounds = offsets(lines)
    return memoryview(lines.buffers()[2])[bounds[0] : bounds[-1]]


def to_strings(lines: Lines, errors: str = "strict") -> list[str]:
    """Return the lines as strings, without their LF."""
    return str(to_bytes(lines), "utf-8", errors).split("\n")[:-1]


def invalid(lines: Lines) -> Mask:
    """Return a mask of the lines that are not valid UTF-8."""
    try:
        lines.cast(pa.string())
    except pa.ArrowInvalid:
        search = re.compile("[\udc80-\udcff]").search
        return np.array([bool(search(line)) for line in to_strings(lines, "surrogateescape")])
    return np.zeros(len(lines), bool)


def count_to_last_text(lines: Lines) -> int:
    """Return the number of lines, not counting the blank ones at the end."""
    if len(lines) and lines[-1].as_py().strip(_BLANK):
        return len(lines)
    text = bytes(to_bytes(lines)).rstrip(_BLANK)
    return text.count(b"\n") + 1 if text else 0


def _at(lines: Lines, places: NDArray[np.intp]) -> Mask:
    """Return a mask of the lines that hold the bytes at the offsets `places`."""
    bounds = offsets(lines)
    found = np.zeros(len(lines), bool)
    found[np.searchsorted(bounds[1:] - bounds[0], places, side="right")] = True
    return found


def holding_byte(lines: Lines, byte: int) -> Mask:
    """Return a mask of the lines that hold `byte`."""
    return _at(lines, np.flatnonzero(np.frombuffer(to_bytes(lines), np.uint8) == byte))


def _holding(lines: Lines, is_odd: Callable[[str], bool]) -> Mask:
    """Return a mask of the lines that hold a character beyond ASCII for which `is_odd` is true.

    The lines must be valid UTF-8. Every character beyond U+FFFF counts as odd.
    """
    data = np.frombuffer(to_bytes(lines), np.uint8)
    places = np.flatnonzero(data >= 0xC0)
    # The LF at the end makes it safe to look two bytes on.
    first, second, third = (data[step:].take(places).astype(np.uint16) for step in range(3))
    codes = (first & 0x1F) << 6 | second & 0x3F
    codes = np.where(first < 0xE0, codes, codes << 6 | third & 0x3F)
    codes[first >= 0xF0] = 0
    odd = np.bincount(codes) > 0
    odd[odd] = [not code or is_odd(chr(code)) for code in np.flatnonzero(odd).tolist()]
    return _at(lines, places[odd[codes]] if odd.any() else places[:0])


def _rewritten(lines: Lines, rows: Mask, originals: Lines, rewrite: Callable[[str], str]) -> Lines:
    """Return `lines`, with each of the masked `rows` replaced by `rewrite` of its original."""
    if not rows.any():
        return lines
    rewritten = from_strings(map(rewrite, to_strings(originals.filter(rows))))
    return pc.replace_with_mask(lines, pa.array(rows), rewritten)


@cache
def _may_change(character: str) -> bool:
    hangul_part = "\u1161" <= character <= "\u11c2"
    composes = hangul_part or unicodedata.category(character).startswith("M")
    return composes or normalize(character) != character


def normalized(lines: Lines) -> Lines:
    """Return these valid lines normalised. Only the few that may change go through `normalize`."""
    data = np.frombuffer(to_bytes(lines), np.uint8)
    blank = data <= ord(" ")
    odd = ((data < ord(" ")) & (data != ord("\n"))) | (data == 0x7F)
    odd[:1] |= blank[:1]
    odd[1:] |= blank[1:] & blank[:-1]
    suspect = _at(lines, np.flatnonzero(odd)) | _holding(lines, _may_change)
    return _rewritten(lines, suspect & (lengths(lines) > 0), lines, normalize)


def hashes(lines: Lines) -> Hashes:
    """Return a 64-bit hash of each line."""
    each = BytesIO(to_bytes(lines))
    return np.fromiter(map(xxh3_64_intdigest, each), np.uint64, len(lines))


def _folded(text: str, fold: Callable[[str], str]) -> str:
    """Return `text` with `fold` of each character beyond ASCII, which it asks once about each."""
    codes = np.frombuffer(text.encode("utf-32-le"), np.uint32)
    table, longer = np.arange(codes.max() + 1, dtype=np.uint32), {}
    for code in np.flatnonzero(np.bincount(codes[codes >= 0x80])).tolist():
        if len(new := fold(chr(code))) > 1:
            longer[chr(code)] = new
        else:
            table[code] = ord(new or "\0")
    text = str(table[codes].data, "utf-32-le")
    for old, new in longer.items():
        text = text.replace(old, new)
    return text


def _translated(lines: Lines, fold: Callable[[str], str]) -> Lines:
    """Return the lines without entities, and with `fold` of each character."""
    escaped = holding_byte(lines, ord("&")) & holding_byte(lines, ord(";"))
    data = bytes(to_bytes(_rewritten(lines, escaped, lines, words.unescaped)))
    if not data.isascii():
        data = _folded(data.decode(), fold).encode()
    table = bytearray(ord(fold(chr(code)) or "\0") if code < 0x80 else code for code in range(256))
    table[ord("\n")] = ord("\n")
    return from_bytes(data.translate(table, bytes(code for code in range(256) if not table[code])))


def letters(lines: Lines) -> Lines:
    """Return `words.letters` of each of these normalised lines."""
    found = _translated(lines, words.folded)
    return _rewritten(found, lengths(found) == 0, lines, words.letters)
