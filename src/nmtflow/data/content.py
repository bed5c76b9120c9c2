"""Knows a corpus file by its content, so that a job can tell whether it has changed."""

import hashlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from xxhash import xxh3_128

from nmtflow.data.corpora import Corpus, Source
from nmtflow.data.remember import remembered
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import stamp

_WORTH_REMEMBERING_BYTES = 2**16


def _hashed(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, xxh3_128).hexdigest()


def content_digest(path: Path) -> str | None:
    """Hash a file, or return None if it is missing. A large one is read only if it has changed."""
    if not path.exists():
        return None
    if path.stat().st_size < _WORTH_REMEMBERING_BYTES:
        return xxh3_128(path.read_bytes()).hexdigest()
    return remembered("contents", path, lambda: _hashed(path))


def content_of(file: Source) -> str | None:
    """Return what stands for the content of a corpus file, even before a job has made it.

    The first answer is kept in `file`, so the digests and the jobs agree on it.
    """
    if file.made:
        return file.made
    file.content = file.content or content_digest(file.path)
    return file.content


@contextmanager
def as_submitted(corpora: Iterable[Corpus]) -> Iterator[None]:
    """Raise an error unless the files have their submitted content all through the block."""
    files = [file for corpus in corpora for file in corpus.files if file.content]
    stamps = [stamp(file.path) for file in files]
    changed = next((f for f in files if content_digest(f.path) != f.content), None)
    if not changed:
        yield
        changed = next((f for f, s in zip(files, stamps, strict=True) if stamp(f.path) != s), None)
    if changed:
        raise UserError(
            f"{changed.path} has changed or gone since this job was submitted.\n"
            "Run again. That takes the file as it is then, and repeats what depends on it."
        )
