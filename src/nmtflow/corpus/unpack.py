"""This module reads the bytes of a file, however it is packed, without unpacking it to the disk."""

import bz2
import gzip
import lzma
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO, Any

from backports import zstd

from nmtflow.corpus.limits import MAX_LAYERS
from nmtflow.corpus.names import is_clutter
from nmtflow.errors import UserError

CHUNK_BYTES = 1 << 20

_PACKING = re.compile(
    rb"(?P<gz>\x1f\x8b)|(?P<bz2>BZh\d(1AY&SY|\x17rE8P\x90))|(?P<xz>\xfd7zXZ\0)"
    rb"|(?P<zst>\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18)|(?P<zip>PK\x03\x04|PK\x05\x06)"
)
DAMAGE = (EOFError, ValueError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, zstd.ZstdError)


@dataclass(frozen=True)
class File:
    """This names a file on the disk, or a member of a zip."""

    path: Path
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name if self.member else self.path.name


def packing(stream: Any) -> str | None:
    """Return the format that `stream` is packed in, such as `gz`, or None.

    The content decides, since browsers unpack files and leave their names as they were.
    """
    found = _PACKING.match(stream.peek(10))
    return found.lastgroup if found else None


def unreadable(file: object, error: OSError) -> UserError:
    """Return the error for a file that the system does not let us read."""
    return UserError(f"cannot read {file}: {error.strerror}.\nCheck its path and its permissions.")


@contextmanager
def _explained(file: File) -> Iterator[None]:
    """Turn the errors of reading and unpacking `file` into messages that say what to do."""
    try:
        yield
    except (*DAMAGE, OSError) as error:
        if isinstance(error, OSError) and error.filename:
            raise unreadable(file, error) from None
        raise UserError(
            f"{file} is truncated or damaged ({error}).\nDownload or copy it again."
        ) from None
    except RuntimeError as error:  # zipfile's way to say "encrypted" or "unknown method".
        raise UserError(
            f"cannot unpack {file} ({error}).\nUnpack it yourself, and name the files in it."
        ) from None


def _contents(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    return {
        info.filename: info
        for info in archive.infolist()
        if info.filename[-1:] not in ("", "/") and not is_clutter(info.filename)
    }


def members(path: Path) -> list[File] | None:
    """Return the files in a zip, or None if `path` is not a zip."""
    with _explained(File(path)), path.open("rb") as stream:
        if packing(stream) != "zip":
            return None
        with zipfile.ZipFile(stream) as archive:
            return [File(path, name) for name in sorted(_contents(archive))]


def check_zip(path: Path) -> None:
    """Raise an error if a member of the zip is damaged."""
    with _explained(File(path)), zipfile.ZipFile(path) as archive:
        if member := archive.testzip():
            raise zipfile.BadZipFile(f"wrong checksum of {member}")


@lru_cache(maxsize=1)
def _archive(path: Path, _changed: int) -> zipfile.ZipFile:
    """Open a zip, and keep it open for the next call.

    A zip may hold thousands of corpora, and opening it reads the list of them all.
    """
    return zipfile.ZipFile(path)


def _archive_of(file: File) -> zipfile.ZipFile:
    return _archive(file.path.absolute(), file.path.stat().st_mtime_ns)


def _open(file: File) -> IO[bytes]:
    return _archive_of(file).open(file.member) if file.member else file.path.open("rb")


def _open_only_member(file: File, archive: zipfile.ZipFile) -> IO[bytes]:
    contents = _contents(archive)
    if len(contents) != 1:
        raise UserError(
            f"{file} is a zip of {len(contents)} files, where one is needed.\n"
            "Name the zip alone as a corpus, or unpack it and name the files in it."
        )
    return archive.open(next(iter(contents)))


def _open_zstd(stream: IO[bytes]) -> Any:
    # `zstd --long=31` makes windows that the default limit refuses.
    return zstd.open(stream, options={zstd.DecompressionParameter.window_log_max: 31})


@contextmanager
def opened(file: File) -> Iterator[tuple[Any, Any]]:
    """Open a file, and provide both the stored stream and the unpacked one.

    They are the same stream if the file is not packed.
    """
    openers: dict[str, Any] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open, "zst": _open_zstd}
    with _explained(file), ExitStack() as stack:
        stream: Any = stack.enter_context(_open(file))
        stored = stream
        layers = 1 if file.member else 0
        while kind := packing(stream):
            if layers == MAX_LAYERS:
                raise UserError(
                    f"{file} is packed more than {MAX_LAYERS} times over.\nUnpack it yourself."
                )
            if kind == "zip":
                stream = _open_only_member(file, stack.enter_context(zipfile.ZipFile(stream)))
            else:
                stream = openers[kind](stream)
            stack.enter_context(stream)
            layers += 1
        yield stored, stream


def stored_bytes(file: File) -> int:
    """Return the file's size on the disk, or for a member of a zip its size once extracted."""
    if file.member:
        return _archive_of(file).getinfo(file.member).file_size
    return file.path.stat().st_size


def chunks(file: File, size: int = CHUNK_BYTES) -> Iterator[bytes]:
    """Yield the file's unpacked bytes in chunks, of which all but the last are `size` long."""
    with opened(file) as (_, stream):
        while chunk := stream.read(size):
            yield chunk
