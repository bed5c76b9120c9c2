"""The bytes and the size of a file, however it is compressed or archived."""

import bz2
import gzip
import io
import lzma
import os
import posixpath
import re
import shutil
import struct
import sys
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sized
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile, gettempdir
from typing import IO, Any, BinaryIO, cast

from isal import igzip, isal_zlib

from nmtflow.data.names import is_clutter
from nmtflow.data.options import MAX_GROWTH, MAX_LAYERS, MAX_LINE_BYTES
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import stamp

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

CHUNK_BYTES = 1 << 20

_WORKBOOK = "xl/workbook.xml"
# Once a file is unpacked, only a workbook still starts like a zip.
_BINARY = re.compile(
    rb"(?P<Parquet>PAR1\x15)|(?P<Arrow>ARROW1\0\0|\xff{4}(?s:..)[\0-\x0f]\0)|(?P<xlsx>PK\x03\x04)"
)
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

# For text whose packing does not record its size.
_USUAL_RATIO = {"gz": 3.5, "bz2": 5, "xz": 5.5, "zst": 4.5, "zip": 3.5, "Parquet": 2}
# A truncated file seems to record a random size, so a ratio above this one is not believed.
_CREDIBLE_RATIO = 200
_UNRECORDED: tuple[type[Exception], ...] = (*DAMAGE, struct.error, NotImplementedError)

_START_BYTES = 80 << 10
_MOST_KEPT_BYTES = 16 << 20
_MOST_IDLE_STREAMS = 4
_MANY_MEMBERS = 32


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


_COMPRESSORS: dict[str, Callable[[Any], Any]] = {
    ".gz": lambda file: gzip.GzipFile("", "wb", fileobj=file, mtime=0),
    ".bz2": lambda file: bz2.open(file, "wb"),  # noqa: SIM115
    ".xz": lambda file: lzma.open(file, "wb"),  # noqa: SIM115
    ".zst": lambda file: zstd.open(file, "wb"),
}


@contextmanager
def packed(path: Path) -> Iterator[BinaryIO]:
    """Open a file for writing, compressed as its name says, and see it onto the disk."""
    with path.open("wb") as file:
        with _COMPRESSORS.get(path.suffix.lower(), nullcontext)(file) as stream:
            yield stream
        file.flush()
        os.fsync(file.fileno())


def packing(stream: Any) -> str | None:
    """Return the format that `stream` is packed in, such as `gz` or `tar`, or None.

    The content decides, since browsers unpack files and leave their names as they were.
    """
    found = _PACKING.match(stream.peek(tarfile.BLOCKSIZE))
    return found.lastgroup if found else None


def _decompressed(path: Path) -> Any:
    with path.open("rb") as stored:
        decompressor = DECOMPRESSORS.get(packing(stored) or "")
    return decompressor(path) if decompressor else path.open("rb")


def _is_tar(path: Path) -> bool:
    with _decompressed(path) as stream:
        return packing(stream) == "tar"


class _TarHeader(tarfile.TarInfo):
    """tarfile takes a damaged or missing header for the archive's end. This one reports it."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined] # The true end.
            raise
        except tarfile.HeaderError as error:
            raise tarfile.ReadError(str(error)) from None


class _Tar:
    """The files in a tar archive. A link stands for the file that it leads to.

    A compressed tar can be read only from its start. So the pass that lists it keeps the start of
    each member, by which formats are recognised, and a stream that has served one member serves a
    later one. If many members are out of order, it is unpacked once into a temporary file.
    """

    def __init__(self, path: Path) -> None:
        self._path, self._idle, self._lock = path, list[Any](), threading.Lock()
        self._passes = 0
        self._unpacked: IO[bytes] | None = None
        self.files: dict[str, tarfile.TarInfo] = {}
        self._starts: dict[int, bytes] = {}
        links, room = {}, _MOST_KEPT_BYTES
        with (
            _decompressed(path) as stream,
            tarfile.TarFile(fileobj=stream, tarinfo=_TarHeader, errors="replace") as archive,
        ):
            for info in archive:
                name = posixpath.normpath(info.name).lstrip("/")
                if info.issparse():
                    raise RuntimeError(f"{name} is stored as a sparse file")
                if info.islnk() or info.issym():
                    folder = posixpath.dirname(name) if info.issym() else ""
                    links[name] = posixpath.normpath(posixpath.join(folder, info.linkname))
                elif info.isfile():
                    start = stream.read(min(info.size, _START_BYTES, room))
                    self.files[name], self._starts[info.offset_data] = info, start
                    room -= len(start)
            while rest := stream.read(CHUNK_BYTES):  # Only the end has gzip's checksum.
                if rest.strip(b"\0"):
                    raise tarfile.ReadError("it goes on after its end")
        self.files |= {name: self.files[to] for name, to in links.items() if to in self.files}

    def open(self, name: str) -> io.BufferedReader:
        info = self.files[name]
        return io.BufferedReader(_TarMember(self, info, self._starts[info.offset_data]))

    def _unpack(self) -> IO[bytes]:
        with _decompressed(self._path) as stream:
            if isinstance(getattr(stream, "raw", None), io.FileIO):
                return self._path.open("rb")
            try:
                shutil.copyfileobj(stream, copy := TemporaryFile())  # noqa: SIM115
                copy.flush()
            except OSError as error:
                raise UserError(
                    f"cannot unpack {self._path} in {gettempdir()}: {error.strerror}.\n"
                    "Set TMPDIR to a folder with more room, or unpack it yourself."
                ) from None
        return copy

    def _stream_before(self, offset: int) -> Any:
        """Take the idle stream that is nearest before `offset`, or start another pass."""
        if usable := [each for each in self._idle if each.tell() <= offset]:
            self._idle.remove(nearest := max(usable, key=lambda each: each.tell()))
            return nearest
        self._passes += 1
        if self._passes > 2 and len(self.files) > _MANY_MEMBERS:  # One pass is for each side.
            self._unpacked = self._unpack()
        return _decompressed(self._path)

    def read(self, offset: int, size: int) -> bytes:
        if self._unpacked:
            return os.pread(self._unpacked.fileno(), size, offset)
        with self._lock:
            stream = self._stream_before(offset)
        stream.seek(offset)
        data: bytes = stream.read(size)
        with self._lock:
            self._idle.append(stream)
            if len(self._idle) > _MOST_IDLE_STREAMS:
                self._idle.pop(0).close()
        return data


class _TarMember(io.RawIOBase):
    """The bytes of one member. The archive is touched only for those after `start`."""

    def __init__(self, archive: _Tar, info: tarfile.TarInfo, start: bytes) -> None:
        self._archive, self._info, self._start = archive, info, start
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, (0, self._position, self._info.size)[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        size = max(0, min(len(buffer), self._info.size - self._position))
        data = self._start[self._position : self._position + size]
        if size and not data:
            data = self._archive.read(self._info.offset_data + self._position, size)
            if not data:
                raise EOFError("it has become shorter")
        buffer[: len(data)] = data
        self._position += len(data)
        return len(data)


@dataclass(frozen=True)
class File:
    """A file on the disk, or a member of an archive, which is a zip or a tar."""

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
def _opened_archive(path: Path, _version: object) -> zipfile.ZipFile | _Tar:
    """Open an archive, and keep it open for the next calls.

    It may hold thousands of corpora, and opening it reads the list of them all.
    """
    with path.open("rb") as stream:
        return zipfile.ZipFile(path) if packing(stream) == "zip" else _Tar(path)


def _archive(path: Path) -> zipfile.ZipFile | _Tar:
    return _opened_archive(path.absolute(), str(stamp(path)))


def _contents(archive: zipfile.ZipFile | _Tar) -> list[str]:
    names = archive.files if isinstance(archive, _Tar) else archive.namelist()
    return sorted({name for name in names if name[-1:] not in ("", "/") and not is_clutter(name)})


def is_tar(path: Path) -> bool:
    with _explained(File(path)):
        return _is_tar(path)


def members(path: Path) -> list[File] | None:
    """Return the files in an archive, or None if `path` is none. A tar is read whole for this."""
    with _explained(File(path)), path.open("rb") as stream:
        if packing(stream) != "zip" and not _is_tar(path):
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
    if not _is_tar(file.path):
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
    if isinstance(archive := _archive(file.path), _Tar):
        return archive.files[file.member].size
    return archive.getinfo(file.member).file_size


def check_growth(file: File, size: int) -> None:
    """Refuse a file that has given `size` bytes, if that is far more than real text would."""
    if size > MAX_LINE_BYTES and size > MAX_GROWTH * stored_bytes(file):
        raise UserError(
            f"{file} grows beyond the limit of {MAX_GROWTH} times its size when it is read.\n"
            "Sentences do not pack so tightly: check that this is the right file, or export it as "
            "TSV."
        )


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
