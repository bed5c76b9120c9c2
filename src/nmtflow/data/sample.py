"""This module takes a bounded sample of a corpus, and parses it with the usual readers."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nmtflow.data import decode, lines
from nmtflow.data.block import DropReason
from nmtflow.data.formats import po
from nmtflow.data.formats.detect import read_records
from nmtflow.data.names import Languages
from nmtflow.data.packing import packing
from nmtflow.data.read import CorpusReader
from nmtflow.data.size import unpacked_bytes
from nmtflow.data.unpack import File, binary_format, opened, stored_bytes
from nmtflow.runtime.errors import UserError

_PIECE_BYTES = 1 << 15
# A packed file cannot be read from its middle. This many times the sample is unpacked.
_REACH = 4


@dataclass(frozen=True)
class Excerpt:
    """An excerpt holds some of a file's bytes, with the size and the compression of the file."""

    data: bytes
    whole_bytes: float
    """This is the size of the whole file once it is unpacked."""
    packing: str | None

    @property
    def is_xml(self) -> bool:
        return self.data[:100].translate(None, b"\0\xef\xbb\xbf\xfe\xff").lstrip()[:1] == b"<"


def _pieces(stream: Any, count: int, stride: int, seeks: bool) -> Iterator[bytes]:
    """Yield whole lines from several places, since a large file often joins many corpora."""
    for number in range(count):
        piece = stream.read(_PIECE_BYTES)
        start = piece.find(b"\n") + 1 if number else 0
        yield piece[start : piece.rfind(b"\n") + 1]
        if seeks:
            stream.seek((number + 1) * stride)
        else:
            stream.read(stride - _PIECE_BYTES)


def rough_bytes(file: File) -> int:
    """Return a quick estimate of the file's unpacked size."""
    return stored_bytes(file) if file.member else unpacked_bytes(file.path)


def excerpt(file: File, share: float) -> Excerpt:
    """Return an excerpt that holds about this share of the file."""
    size = rough_bytes(file)
    count = 1 + int(share * size) // _PIECE_BYTES
    with opened(file) as (_, stream):
        head = Excerpt(stream.read(_PIECE_BYTES), 0, None)
    # UTF-16 and XML cannot be cut at any LF, nor can lines that outrun a piece.
    in_lines = not (head.is_xml or b"\0" in head.data or head.data.count(b"\n") < 4)
    with opened(file) as (stored, stream):
        seeks = stream is stored and not file.member
        if in_lines and share < 1 and count > 1:
            stride = size // count if seeks else min(size // count, _REACH * _PIECE_BYTES)
            data = b"".join(_pieces(stream, count, max(stride, _PIECE_BYTES), seeks))
        else:
            data = stream.read(count * _PIECE_BYTES)
        unpacked, taken = stream.tell(), stored.tell()
        if stream is stored:
            return Excerpt(data, size, "zip" if file.member else None)
        if not stream.read(1):
            whole: float = unpacked
        elif file.member:
            whole = size * unpacked / taken
        else:
            whole = unpacked_bytes(file.path, unpacked / taken)
        stored.seek(0)
        return Excerpt(data, whole, packing(stored))


def uncut_format(reading: CorpusReader) -> str | None:
    """Return the format of a corpus of which no excerpt can be read, or else None."""
    file = reading.files[0]
    found = binary_format(file)
    return found or ("po" if po.is_catalogue(decode.head(file, reading.options.encoding)) else None)


def of_all_pairs(
    reading: CorpusReader, share: float, languages: Languages
) -> tuple[list[list[str]], float]:
    """Read a whole corpus, and return that share of each side with how much more it all is."""
    found: list[list[str]] = [[], []]
    count = 0
    for block in reading.blocks(languages, training=True):
        usable = block.drop_reason == DropReason.NONE
        before, count = count, count + int(usable.sum())
        wanted = math.ceil(share * count) - math.ceil(share * before)
        for sample, side in zip(found, (block.source, block.target), strict=True):
            sample += lines.to_strings(side.filter(usable)[:wanted], "surrogateescape")
    return found, count / max(len(found[0]), 1)


def sentences(
    reading: CorpusReader, side: int, data: bytes, languages: Languages
) -> tuple[list[str], list[str]]:
    """Return the source and target sentences in `data`, an excerpt of `reading.files[side]`."""
    found: tuple[list[str], list[str]] = ([], [])
    # An excerpt ends anywhere, which a reader may refuse. What it gave until then stands.
    with TemporaryDirectory() as folder, suppress(UserError):
        file = File(Path(folder) / reading.files[side].name)
        file.path.write_bytes(data)
        if len(reading.files) == 2:
            found[side].extend(decode.text_lines(file, reading.options.encoding))
        else:
            for _, source, target, drop_reason in read_records(file, reading.options, languages):
                if drop_reason == DropReason.NONE:
                    found[0].append(source)
                    found[1].append(target)
    return found
