"""This module reads the bytes of a file, however it is packed, without unpacking it to the disk."""

import re
import zipfile
from collections.abc import Iterator, Sized
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import IO, Any

from nmtflow.data import tar
from nmtflow.data.limits import MAX_LAYERS
from nmtflow.data.names import is_clutter
from nmtflow.data.packing import DAMAGE, DECOMPRESSORS, packing
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import stamp

CHUNK_BYTES = 1 << 20

_WORKBOOK = "xl/workbook.xml"
# Once a file is unpacked, only a workbook still starts like a zip.
_BINARY = re.compile(
    rb"(?P<Parquet>PAR1\x15)|(?P<Arrow>ARROW1\0\0|\xff{4}(?s:..)[\0-\x0f]\0)|(?P<xlsx>PK\x03\x04)"
)


@dataclass(frozen=True)
class File:
    """This names a file on the disk, or a member of an archive, which is a zip or a tar."""

    path: Path
    member: str | None = None

    def __str__(self) -> str:
        return f"{self.path}/{self.member}" if self.member else str(self.path)

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name if self.member else self.path.name


def unreadable(file: object, error: OSError) -> UserError:
    """Return the error for a file that the system does not let us read."""
    return UserError(f"cannot read {file}: {error.strerror}.\nCheck its path and its permissions.")


def damaged(file: object, cause: object) -> UserError:
    said = str(cause).strip().partition("\n")[0].removesuffix(".")
    return UserError(f"{file} is truncated or damaged ({said}).\nDownload or copy it again.")


@contextmanager
def _explained(file: File) -> Iterator[None]:
    """Turn the errors of reading and unpacking `file` into messages that say what to do."""
    try:
        yield
    except DAMAGE as error:
        if isinstance(error, OSError) and error.filename:
            raise unreadable(file, error) from None
        raise damaged(file, error) from None
    except RuntimeError as error:  # zipfile's way to say "encrypted" or "unknown method".
        raise UserError(
            f"cannot unpack {file} ({error}).\nUnpack it yourself, and name the files in it."
        ) from None


@lru_cache(maxsize=4)
def _opened_archive(path: Path, _version: object) -> zipfile.ZipFile | tar.Archive:
    """Open an archive, and keep it open for the next calls.

    It may hold thousands of corpora, and opening it reads the list of them all.
    """
    with path.open("rb") as stream:
        return zipfile.ZipFile(path) if packing(stream) == "zip" else tar.Archive(path)


def _archive(path: Path) -> zipfile.ZipFile | tar.Archive:
    return _opened_archive(path.absolute(), str(stamp(path)))


def _contents(archive: zipfile.ZipFile | tar.Archive) -> list[str]:
    names = archive.files if isinstance(archive, tar.Archive) else archive.namelist()
    return sorted({name for name in names if name[-1:] not in ("", "/") and not is_clutter(name)})


def is_tar(path: Path) -> bool:
    with _explained(File(path)):
        return tar.is_tar(path)


def members(path: Path) -> list[File] | None:
    """Return the files in an archive, or None if `path` is none. A tar is read whole for this."""
    with _explained(File(path)), path.open("rb") as stream:
        if packing(stream) != "zip" and not tar.is_tar(path):
            return None
        names = _contents(_archive(path))
        return None if _WORKBOOK in names else [File(path, name) for name in names]


def member_like(path: Path, pattern: str) -> File:
    """Return the one file in an archive whose whole name fits a glob."""
    inside = members(path) or []
    found = [each for each in inside if each.member == pattern]
    found = found or [each for each in inside if fnmatchcase(str(each.member), pattern)]
    if len(found) != 1:
        raise UserError(
            f"{path} has {len(found)} files like `{pattern}`, where its catalogue expects one.\n"
            "Unpack it, and name the right files in the config."
        )
    return found[0]


def check_whole(path: Path) -> None:
    """Read a file or an archive to its end, and raise an error if it is damaged."""
    if members(path) is None:
        for _ in chunks(File(path)):
            pass
    elif isinstance(archive := _archive(path), zipfile.ZipFile):
        with _explained(File(path)):
            if member := archive.testzip():
                raise zipfile.BadZipFile(f"wrong checksum of {member}")


def _refuse_several(file: File, kind: str, contents: Sized) -> None:
    if len(contents) != 1:
        raise UserError(
            f"{file} is a {kind} of {len(contents)} files, where one is needed.\n"
            f"Name the {kind} alone as a corpus, or unpack it and name the files in it."
        )


def _open(file: File) -> IO[bytes]:
    if file.member:
        return _archive(file.path).open(file.member)
    if not tar.is_tar(file.path):
        return file.path.open("rb")
    _refuse_several(file, "tar", contents := _contents(_archive(file.path)))
    return _archive(file.path).open(contents[0])


@contextmanager
def opened(file: File) -> Iterator[tuple[Any, Any]]:
    """Open a file, and provide both the stored stream and the unpacked one.

    They are the same stream if the file is not packed.
    """
    with _explained(file), ExitStack() as stack:
        stream: Any = stack.enter_context(_open(file))
        stored = stream
        layers = 1 if file.member else 0
        while kind := packing(stream):
            if layers == MAX_LAYERS:
                raise UserError(
                    f"{file} is packed more than {MAX_LAYERS} times over.\nUnpack it yourself."
                )
            if kind == "tar":
                raise UserError(
                    f"{file} holds a tar archive inside another archive.\n"
                    "Unpack the outer one, and name the tar."
                )
            if kind == "zip":
                archive = stack.enter_context(zipfile.ZipFile(stream))
                if _WORKBOOK in (contents := _contents(archive)):
                    stream.seek(0)
                    break
                _refuse_several(file, "zip", contents)
                stream = archive.open(contents[0])
            else:
                stream = DECOMPRESSORS[kind](stream)
            stack.enter_context(stream)
            layers += 1
        yield stored, stream


def stored_bytes(file: File) -> int:
    """Return the file's size on the disk, or for a member of an archive its size once extracted."""
    if not file.member:
        return file.path.stat().st_size
    if isinstance(archive := _archive(file.path), tar.Archive):
        return archive.files[file.member].size
    return archive.getinfo(file.member).file_size


def chunks(file: File, size: int = CHUNK_BYTES) -> Iterator[bytes]:
    """Yield the file's unpacked bytes in chunks, of which all but the last are `size` long."""
    with opened(file) as (_, stream):
        while chunk := stream.read(size):
            yield chunk


def binary_format_of(start: bytes) -> str | None:
    """Return `Parquet`, `Arrow` or `xlsx` if unpacked bytes start like such a file."""
    found = _BINARY.match(start)
    return found.lastgroup if found else None


def binary_format(file: File) -> str | None:
    return binary_format_of(next(chunks(file, 8), b""))
