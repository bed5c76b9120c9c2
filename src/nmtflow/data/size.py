"""This module estimates how large a file is once unpacked, without unpacking it."""

import struct
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from nmtflow.data.packing import DAMAGE, packing, zstd
from nmtflow.data.unpack import binary_format_of

# For text whose packing does not record its size.
_USUAL_RATIO = {"gz": 3.5, "bz2": 5, "xz": 5.5, "zst": 4.5, "zip": 3.5, "Parquet": 2}
# A truncated file seems to record a random size, so a ratio above this one is not believed.
_CREDIBLE_RATIO = 200
_UNRECORDED: tuple[type[Exception], ...] = (*DAMAGE, struct.error, NotImplementedError)


def _numbers(data: bytes) -> Iterator[int]:
    """Yield the variable-length integers of an xz index."""
    value = shift = 0
    for byte in data:
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80 or shift > 63:
            yield value
            value = shift = 0


def _recorded(kind: str, stream: BinaryIO, size: int, ratio: float) -> int:
    """Return the unpacked size that a packed file records, or 0 if it records none."""
    if kind == "zip":
        with zipfile.ZipFile(stream) as archive:
            return sum(info.file_size for info in archive.infolist())
    if kind == "gz":
        stream.seek(size - 4)
        low = int.from_bytes(stream.read(4), "little")  # The size modulo 4 GiB.
        return low + (max(0, round((size * ratio - low) / 2**32)) << 32)
    if kind == "xz":
        stream.seek(size - 12)
        _, words, _, mark = struct.unpack("<IIH2s", stream.read(12))
        if mark == b"YZ":
            stream.seek(size - 12 - 4 * (words + 1))
            _, blocks, *sizes = _numbers(stream.read(4 * words))
            return sum(sizes[1 : 2 * blocks : 2])
    if kind == "zst":
        return zstd.get_frame_info(stream.read(18)).decompressed_size or 0
    return 0


def unpacked_bytes(path: Path, ratio: float | None = None) -> int:
    """Return about how many bytes the file holds once it is unpacked.

    `ratio` is how much the start of the file grew when it was unpacked, if that is known.
    """
    size = path.stat().st_size
    with path.open("rb") as stream:
        kind = packing(stream) or binary_format_of(stream.peek(8)) or ""
        if kind not in _USUAL_RATIO:
            return size
        ratio = ratio or _USUAL_RATIO[kind]
        try:
            recorded = _recorded(kind, stream, size, ratio)
        except _UNRECORDED:
            recorded = 0  # Reading the file will say what is wrong with it.
    # A file of several streams records the size of one, which is too small to believe.
    credible = size <= recorded <= size * _CREDIBLE_RATIO
    return recorded if credible else round(size * ratio)
