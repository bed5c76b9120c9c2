"""Reads, hashes and locks files, and writes them atomically, so that nobody sees half of one."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from filelock import BaseFileLock

_LEASE_SECONDS = 60


@contextmanager
def publish(path: Path) -> Iterator[Path]:
    """Yield a path to write, and rename it to `path` if the block succeeds.

    The draft's name is fixed, so the next try overwrites what a killed one left.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.partial")
    try:
        yield draft
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    with publish(path) as draft:
        draft.write_text(text, encoding="utf-8", newline="\n")


def write_note(path: Path, text: str) -> None:
    """Write a file atomically even if two processes write it at once: each has its own draft."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_suffix(f".{os.getpid()}")
    try:
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def stamp(path: Path) -> object:
    """Return a value that changes whenever the file may have, or None if there is no such file."""
    try:
        status = path.stat()
    except OSError:
        return None
    return [path.resolve(), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns]


def write_json(path: Path, value: object) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def read_lines(path: Path) -> Iterator[str]:
    """Yield the lines of one of our own text files, in which only LF ends a line."""
    with path.open(encoding="utf-8", newline="\n") as file:
        for line in file:
            yield line.removesuffix("\n")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest(value: object) -> str:
    """Return a short hash of a JSON-like value, which is equal for equal values."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def lock(path: Path) -> "BaseFileLock":
    """Return a lock that needs no `flock`, which Lustre and NFS may refuse or keep to one node.

    The lock is a file that its holder renews. If the holder is killed, the lock is free at once on
    the same machine, and after a minute on any other.
    """
    from filelock import SoftFileLease  # Slow to import, and most steps need no lock.

    path.parent.mkdir(parents=True, exist_ok=True)
    return SoftFileLease(f"{path}.lease", lease_duration=_LEASE_SECONDS, poll_interval=0.2)
