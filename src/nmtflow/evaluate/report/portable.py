"""This module rewrites a config for others to read, without the folders of the user's machine.

A path inside the project becomes relative. Any other keeps only its last part, as if the corpora
had been copied into the project.
"""

import getpass
import glob
import os
import re
import shlex
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from nmtflow.runtime.locations import expanded

_BETWEEN = re.compile(r"""[\s=<>|;&:,'"()]"""), re.compile("[=<>|;&:,]")
_SECRET = re.compile(r"""([\w-]*(?:token|key|secret|password))=(?:'[^']*'|"[^"]*"|\S+)""", re.I)


def _absolute(written: str | Path) -> Path:
    return Path(os.path.abspath(expanded(str(written))))  # noqa: PTH100 (it must not follow links)


def _leaves_the_project(text: str) -> bool:
    return bool(re.match(r"/|~[^/]*/|(\./)?\.\./", text)) and not text.startswith("/dev/")


class Portable:
    """This gives each path its portable name, and remembers it for the files below that path."""

    def __init__(self) -> None:
        self._homes: dict[Path, Path] = {Path.cwd(): Path()}
        """This has what stands for each folder that is left out."""
        self._owners: dict[str, Path] = {}

    def path(self, written: str) -> str:
        if not _leaves_the_project(written):
            return written
        if (path := _absolute(written)).is_relative_to(Path.cwd()):
            return str(path.relative_to(Path.cwd()))
        if path.name == getpass.getuser():
            return str(self._homes.setdefault(path, Path("home")))
        folder = next(
            each for each in path.parents if each.exists() or not glob.has_magic(str(each))
        )
        kept = path.relative_to(folder)
        is_taken = self._owners.setdefault(kept.parts[0].partition(".")[0], folder) != folder
        home = self._homes.setdefault(folder, Path(f"other-{len(self._homes)}" * is_taken))
        return str(home / kept)

    def file(self, path: str | Path) -> str:
        """Return the name of a file that lies at or below a path which has been named."""
        if not _leaves_the_project(str(path)):
            return str(path)
        whole = _absolute(path)
        folder = next((each for each in whole.parents if each in self._homes), whole.parent)
        return str(self._homes.get(folder, Path()) / whole.relative_to(folder))

    def _command(self, command: str) -> str:
        words = [command]
        with suppress(ValueError):
            words += shlex.split(command)  # For a quoted path with a space in it.
        parts = {part for word in words for between in _BETWEEN for part in between.split(word)}
        for part in sorted(filter(_leaves_the_project, parts), key=lambda p: (-len(p), p)):
            # A pattern of sed or awk may look like a path, but is in no folder.
            folder = _absolute(part).parent
            if part in command and len(folder.parts) > 1 and folder.is_dir():
                command = command.replace(part, self.path(part))
        return _SECRET.sub(r"\1=...", command)

    def config(self, value: Any, pinned: Mapping[str, str], key: str = "") -> Any:
        """Return settings with portable paths, and with the exact name of each model."""
        if isinstance(value, dict):
            return {name: self.config(each, pinned, name) for name, each in value.items()}
        if isinstance(value, list):
            return [self.config(each, pinned, key) for each in value]
        if not isinstance(value, str) or key in ("prefix", "columns"):
            return value
        value = pinned.get(f"{key} {value}", value)
        return self._command(value) if key == "command" else self.path(value)
