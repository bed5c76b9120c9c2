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
_STOPS = frozenset('.!?:;…"“”„«»()[]<>|•。「」।॥؟؛۔։።။។！？：；（）')
_THAI_FIRST_BYTE = 0xE0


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


def _beyond_ascii(lines: Lines) -> tuple[NDArray[np.intp], NDArray[np.integer]]:
    """Return the offset and the code of each character beyond ASCII, which is 0 beyond U+FFFF.

    The lines must be valid UTF-8.
    """
    data = np.frombuffer(to_bytes(lines), np.uint8)
    places = np.flatnonzero(data >= 0xC0)
    # The LF at the end makes it safe to look two bytes on.
    first, second, third = (data[step:].take(places).astype(np.uint16) for step in range(3))
    codes = (first & 0x1F) << 6 | second & 0x3F
    codes = np.where(first < 0xE0, codes, codes << 6 | third & 0x3F)
    codes[first >= 0xF0] = 0
    return places, codes


def _holding(lines: Lines, is_odd: Callable[[str], object]) -> Mask:
    """Return a mask of the lines that hold a character beyond ASCII for which `is_odd` is true.

    Every character beyond U+FFFF counts as odd.
    """
    places, codes = _beyond_ascii(lines)
    odd = np.bincount(codes) > 0
    odd[odd] = [not code or bool(is_odd(chr(code))) for code in np.flatnonzero(odd).tolist()]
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


@cache
def _patch(code: int, fold: Callable[[str], str]) -> bytes | None:
    """Return the bytes that take a character's place, or None if they do not fit there."""
    room, new = len(chr(code).encode()), fold(chr(code)).encode()
    return new.ljust(room, b"\0") if code and len(new) <= room else None


def _translated(lines: Lines, fold: Callable[[str], str]) -> Lines:
    """Return the lines without entities, and with `fold` of each character."""
    data = np.frombuffer(to_bytes(lines), np.uint8).copy()
    places, codes = _beyond_ascii(lines)
    # Characters beyond ASCII are patched in place, and the few other lines go through Python.
    patches = np.zeros((int(codes.max(initial=0)) + 1, 3), np.uint8)
    sizes, misfits = np.zeros(len(patches), np.uint8), np.zeros(len(patches), bool)
    for code in np.flatnonzero(np.bincount(codes)).tolist():
        if (patch := _patch(code, fold)) is None:
            misfits[code] = True
        elif patch != chr(code).encode():
            patches[code, : len(patch)], sizes[code] = list(patch), len(patch)
    for step in range(3):
        changed = np.flatnonzero((sizes > step)[codes])
        data[places[changed] + step] = patches[codes[changed], step]
    table = bytearray(ord(fold(chr(code)) or "\0") if code < 0x80 else code for code in range(256))
    table[ord("\n")] = ord("\n")
    text = data.tobytes().translate(table, bytes(code for code in range(256) if not table[code]))
    odd = _at(lines, places[misfits[codes]])
    odd |= holding_byte(lines, ord("&")) & holding_byte(lines, ord(";"))
    odd |= holding_byte(lines, ord("<"))
    return _rewritten(
        from_bytes(text), odd, lines, lambda line: "".join(map(fold, words.unescaped(line)))
    )


def letters(lines: Lines) -> Lines:
    """Return `words.letters` of each of these normalised lines."""
    found = _translated(lines, words.folded)
    return _rewritten(found, (lengths(found) == 0) & (lengths(lines) > 0), lines, words.letters)


def _letter_or_stop(character: str) -> str:
    return "." if character in _STOPS else words.folded(character)


def clauses(lines: Lines) -> tuple[bytes, NDArray[np.intp], NDArray[np.intp]]:
    """Return the letters of all lines as one text, the bounds of its clauses, and the row of each.

    A clause ends at any mark that can set a sentence off, and in Thai at a space.
    """
    if holding_byte(lines, _THAI_FIRST_BYTE).any():
        marked = pc.replace_substring_regex(lines.view(pa.string()), r"(\p{Thai}) ", r"\1.")
        lines = marked.view(pa.binary())
    text = bytes(to_bytes(_translated(lines, _letter_or_stop)))
    data = np.frombuffer(text, np.uint8)
    stops = np.flatnonzero(data <= ord("."))  # Only LF is lower.
    ends_line = data[stops] == ord("\n")
    rows, bounds = ends_line.cumsum() - ends_line, np.append(0, stops - np.arange(len(stops)))
    has_letters = np.diff(bounds) > 0
    return text.translate(None, b".\n"), bounds[np.append(True, has_letters)], rows[has_letters]


def count_words(lines: Lines) -> NDArray[np.int64]:
    """Return `words.count_words` of each of these normalised lines."""
    spaces = np.flatnonzero(np.frombuffer(to_bytes(lines), np.uint8) == ord(" "))
    bounds = offsets(lines)
    found: NDArray[np.int64] = np.diff(spaces.searchsorted(bounds - bounds[0]))
    found += lengths(lines) > 0
    unspaced = _holding(lines, words.UNSPACED.match)
    found[unspaced] = list(map(words.count_words, to_strings(lines.filter(unspaced))))
    return found


def count_tokens(lines: Lines) -> NDArray[np.int64]:
    """Count each line's words and other marks. Moses' tokenizer finds as many, or a few less."""
    marks = pc.count_substring_regex(lines.view(pa.string()), r"[\pL\pM\pN]+|[^ \n]")
    found: NDArray[np.int64] = np.maximum(marks.to_numpy(), count_words(lines))
    return found
