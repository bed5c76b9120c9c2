"""What nmtflow notes beside Snakemake's own records. Losing it costs time, never a right result."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from xxhash import xxh3_128

from nmtflow.locations import PROJECT_STATE
from nmtflow.runtime.files import digest, stamp, write_note


def content_digest(path: Path) -> str | None:
    """Reads an unchanged file only once. None for a download that a dry run has not fetched."""
    if not path.exists():
        return None
    note = PROJECT_STATE / "contents" / digest(stamp(path))
    if not note.exists():
        with path.open("rb") as file:
            found = hashlib.file_digest(file, xxh3_128).hexdigest()
        write_note(note, found)
    return note.read_text()


def first_seen(output: str) -> str:
    """A file as old as Snakemake's records of `output`, for the first rule to take as an input.

    Snakemake passes a result of which it has no record as current, whatever the settings. When
    `.snakemake` is lost or `output` is renamed, this file is newer than such results.
    """
    path = PROJECT_STATE / "outputs" / digest(output)
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    return str(path)


def same_choice(question: object, answers: Sequence[str]) -> str:
    """The first of `answers`, unless another of them was chosen before."""
    note = PROJECT_STATE / "choices" / digest(question)
    if note.exists() and (before := note.read_text()) in answers:
        return before
    write_note(note, answers[0])
    return answers[0]
