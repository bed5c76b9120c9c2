"""Remembers on disk what was slow to find out. Losing it, or a full disk, only costs time."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

from nmtflow.runtime.files import digest, read_json, write_note
from nmtflow.runtime.locations import PROJECT_STATE

FORMAT = 2

_T = TypeVar("_T")


class Cache:
    """One answer, in a file of `folder` that is named by a digest of all that it depends on."""

    def __init__(self, folder: str, *about: object) -> None:
        self.name = digest([FORMAT, about])
        self._path = PROJECT_STATE / folder / f"{self.name}.json"

    def read(self) -> Any:
        """Return the answer, or None if there is none or its file is damaged."""
        with suppress(OSError, ValueError, TypeError, KeyError, RecursionError):
            return read_json(self._path)["answer"]
        return None

    def write(self, answer: object = True) -> None:
        with suppress(OSError):
            write_note(self._path, json.dumps({"answer": answer}))

    def answer(self, find_out: Callable[[], _T]) -> _T:
        """Return the answer, calling `find_out` only if it is not known. It must be plain JSON."""
        if (found := self.read()) is None:
            self.write(found := find_out())
        return cast(_T, found)
