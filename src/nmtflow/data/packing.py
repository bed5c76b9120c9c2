"""This module recognises compressed files and archives by their content, and decompresses."""

import bz2
import lzma
import re
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable
from typing import Any, cast

from isal import igzip, isal_zlib

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

__all__ = ["DAMAGE", "DECOMPRESSORS", "packing", "zstd"]

_PACKING = re.compile(
    rb"(?P<gz>\x1f\x8b)|(?P<bz2>BZh\d(1AY&SY|\x17rE8P\x90))|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<zst>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)|(?P<zip>PK\x03\x04|PK\x05\x06)"
    rb"|(?P<tar>(?s:.{257})ustar(\x0000|  \0))"
)
DAMAGE: tuple[type[Exception], ...] = (
    *(EOFError, ValueError, zipfile.BadZipFile, tarfile.TarError),
    *(zlib.error, cast(type[Exception], isal_zlib.error), lzma.LZMAError, zstd.ZstdError),
    OSError,
)


def _open_zstd(file: Any) -> Any:
    # `zstd --long=31` makes windows that the default limit refuses.
    return zstd.open(file, options={zstd.DecompressionParameter.window_log_max: 31})


# A tar archive is decompressed more than once, and ISA-L does that faster than zlib.
DECOMPRESSORS: dict[str, Callable[[Any], Any]] = {
    "gz": igzip.open,
    "bz2": bz2.open,
    "xz": lzma.open,
    "zst": _open_zstd,
}


def packing(stream: Any) -> str | None:
    """Return the format that `stream` is packed in, such as `gz` or `tar`, or None.

    The content decides, since browsers unpack files and leave their names as they were.
    """
    found = _PACKING.match(stream.peek(tarfile.BLOCKSIZE))
    return found.lastgroup if found else None
