"""This module reads the members of a tar archive, without unpacking it to the disk.

A compressed archive has no index, and can be read only from its start. So the one pass that lists
it also keeps the start of each member, by which formats are recognised, and a stream that has
served one member is kept for a later one.
"""

import io
import posixpath
import tarfile
import threading
from pathlib import Path
from typing import Any

from nmtflow.data.packing import DECOMPRESSORS, packing

_START_BYTES = 80 << 10
_MOST_KEPT_BYTES = 16 << 20
_MOST_IDLE_STREAMS = 4
_CHUNK_BYTES = 1 << 20


def _stream(path: Path) -> Any:
    with path.open("rb") as stored:
        decompressor = DECOMPRESSORS.get(packing(stored) or "")
    return decompressor(path) if decompressor else path.open("rb")


def is_tar(path: Path) -> bool:
    with _stream(path) as stream:
        return packing(stream) == "tar"


class _Header(tarfile.TarInfo):
    """tarfile takes a damaged or missing header for the archive's end. This one reports it."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Any:
        try:
            return super().fromtarfile(archive)
        except tarfile.EOFHeaderError:  # type: ignore[attr-defined] # The true end.
            raise
        except tarfile.HeaderError as error:
            raise tarfile.ReadError(str(error)) from None


class Archive:
    """The files in a tar archive. A link stands for the file that it leads to."""

    def __init__(self, path: Path) -> None:
        self._path, self._idle, self._lock = path, list[Any](), threading.Lock()
        self.files: dict[str, tarfile.TarInfo] = {}
        self._starts: dict[int, bytes] = {}
        links, room = {}, _MOST_KEPT_BYTES
        with (
            _stream(path) as stream,
            tarfile.TarFile(fileobj=stream, tarinfo=_Header, errors="replace") as archive,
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
            while rest := stream.read(_CHUNK_BYTES):  # Only the end has gzip's checksum.
                if rest.strip(b"\0"):
                    raise tarfile.ReadError("it goes on after its end")
        self.files |= {name: self.files[to] for name, to in links.items() if to in self.files}

    def open(self, name: str) -> io.BufferedReader:
        info = self.files[name]
        return io.BufferedReader(_Member(self, info, self._starts[info.offset_data]))

    def borrow(self, offset: int) -> Any:
        """Return the stream that is nearest before `offset`."""
        with self._lock:
            if usable := [each for each in self._idle if each.tell() <= offset]:
                self._idle.remove(nearest := max(usable, key=lambda each: each.tell()))
                return nearest
        return _stream(self._path)

    def give_back(self, stream: Any) -> None:
        with self._lock:
            self._idle.append(stream)
            if len(self._idle) > _MOST_IDLE_STREAMS:
                self._idle.pop(0).close()


class _Member(io.RawIOBase):
    """The bytes of one member. The archive is touched only for those after `start`."""

    def __init__(self, archive: Archive, info: tarfile.TarInfo, start: bytes) -> None:
        self._archive, self._info, self._start = archive, info, start
        self._position = 0
        self._stream: Any = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = max(0, (0, self._position, self._info.size)[whence] + offset)
        return self._position

    def readinto(self, buffer: Any) -> int:
        wanted = memoryview(buffer)[: max(0, self._info.size - self._position)]
        if known := self._start[self._position : self._position + len(wanted)]:
            wanted[: (count := len(known))] = known
        elif count := len(wanted):
            offset = self._info.offset_data + self._position
            self._stream = self._stream or self._archive.borrow(offset)
            self._stream.seek(offset)
            if not (count := self._stream.readinto(wanted)):
                raise EOFError("it has become shorter")
        self._position += count
        return count

    def close(self) -> None:
        if self._stream:
            self._archive.give_back(self._stream)
            self._stream = None
        super().close()
