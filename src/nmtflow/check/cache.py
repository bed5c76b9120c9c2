"""What earlier checks found to be in order. Losing a note costs time, never a right result."""

import json
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from typing import Any

from nmtflow.locations import PROJECT_STATE
from nmtflow.runtime.files import digest, read_json, write_note

FORMAT = 1


@cache
def _release() -> str:
    return version("nmtflow")


class CheckCache:
    """Named by all that its content depends on."""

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
