"""This module remembers what was slow to find out about a file, until that file changes."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from nmtflow.runtime.files import digest, stamp, write_note
from nmtflow.runtime.locations import PROJECT_STATE


def remembered(folder: str, path: Path, find_out: Callable[[], str], *question: object) -> str:
    """Return what `find_out` says of the file. The answer is kept in `folder` of the project."""
    cached = PROJECT_STATE / folder / digest([stamp(path), *question] if question else stamp(path))
    with suppress(OSError):
        if known := cached.read_text():
            return known
    found = find_out()
    with suppress(OSError):
        write_note(cached, found)
    return found
