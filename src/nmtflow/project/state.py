"""What nmtflow remembers of a project beside Snakemake's records. Losing it only costs time."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from xxhash import xxh3_128

from nmtflow.corpus.find import Source
from nmtflow.locations import PROJECT_STATE
from nmtflow.runtime.files import digest, stamp, write_note


def content_digest(path: Path) -> str | None:
    """Hash a file, reading it only if it has changed. None for a download not yet fetched."""
    if not path.exists():
        return None
    cached = PROJECT_STATE / "contents" / digest(stamp(path))
    if not cached.exists():
        with path.open("rb") as file:
            found = hashlib.file_digest(file, xxh3_128).hexdigest()
        write_note(cached, found)
    return cached.read_text()


def content_of(file: Source) -> str | None:
    """Return what stands for the content of a corpus file, even before a job has made it."""
    return file.made.digest if file.made else content_digest(file.path)


def first_seen(output: str) -> str:
    """Return a file as old as Snakemake's records of `output`, as an input for the first rule.

    Snakemake passes a result of which it has no record as current, whatever the settings. When
    `.snakemake` is lost or `output` is renamed, this file is newer than such results.
    """
    path = PROJECT_STATE / "outputs" / digest(output)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return str(path)


def same_choice(question: object, answers: Sequence[str]) -> str:
    """Return the first of `answers`, unless another of them was chosen before."""
    cached = PROJECT_STATE / "choices" / digest(question)
    if cached.exists() and (before := cached.read_text()) in answers:
        return before
    write_note(cached, answers[0])
    return answers[0]
