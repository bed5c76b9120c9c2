"""Remembers the checks that passed, so that they are not repeated. Losing it only costs time."""

import json
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from typing import Any

from nmtflow.runtime.files import digest, read_json, write_note
from nmtflow.runtime.locations import PROJECT_STATE

FORMAT = 1


@cache
def _release() -> str:
    return version("nmtflow")


class CheckCache:
    """The result of one check. Its name is a digest of all that the check depends on."""

    def __init__(self, *about: object) -> None:
        self.name = digest([FORMAT, _release(), about])
        self._path = PROJECT_STATE / "checked" / f"{self.name}.json"

    def read(self) -> dict[str, Any] | None:
        with suppress(OSError, ValueError):
            if isinstance(found := read_json(self._path), dict) and found.get("format") == FORMAT:
                return found
        return None

    def write(self, **content: object) -> None:
        with suppress(OSError):
            write_note(self._path, json.dumps({"format": FORMAT, **content}))
