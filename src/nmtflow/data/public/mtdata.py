"""Looks corpora up in the catalogue of mtdata (Gowda et al. 2021), with no network."""

import json
import os
import shlex
import subprocess
import zipfile
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from nmtflow.config.corpus import MTDATA
from nmtflow.data.names import Languages
from nmtflow.data.public.nearest import unknown_name
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest
from nmtflow.runtime.languages import base_language
from nmtflow.runtime.locations import python_module, user_cache

_FORMAT = 1


class Listing(NamedTuple):
    """One corpus as the catalogue has it."""

    name: str
    languages: list[str]
    """The one or two that it has, in the order of its files or columns."""
    urls: list[str]
    members: list[str]
    """Globs for its files inside an archive."""
    kind: str
    """`text` has a file for each side. The others are `tsv`, `table`, `xml` and `unread`."""
    columns: list[int]

    def first_side(self, languages: Languages) -> int | None:
        """Return our side of its first language, or None if it is not in our languages."""
        sides = list(map(languages.side_of, self.languages))
        if len(sides) == 1 or set(sides) == {0, 1}:
            return sides[0]
        # Of `zho` and `zho_TW`, only the second says which of two varieties it is.
        is_one_language = len({*map(base_language, [*self.languages, *languages])}) == 1
        if is_one_language and sides.count(None) == 1:
            return sides[0] if sides[1] is None else 1 - sides[1]
        return None


def part_for(codes: Iterable[str]) -> str:
    """Return which part of the stored catalogue has these languages, so that little is read."""
    return digest(sorted(map(base_language, codes)))[:2]


def _write_catalogue(path: Path) -> None:
    console.tell("Indexing mtdata's catalogue. This happens once, and takes up to half a minute.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent) as scratch:
            command = shlex.split(python_module("nmtflow.data.public.index", path.name))
            variables = os.environ | {"MTDATA": scratch}
            done = subprocess.run(command, cwd=scratch, env=variables, capture_output=True)
            if done.returncode:
                said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
                raise OSError(said if done.returncode > 0 else "it was killed")
            Path(scratch, path.name).replace(path)
    except OSError as error:
        raise UserError(
            f"cannot index mtdata's catalogue: {error}.\nThat needs 1 GB of memory, and 200 MB "
            f"in {path.parent}, which XDG_CACHE_HOME moves."
        ) from None


@cache
def _part(name: str) -> list[Listing]:
    path = user_cache() / f"mtdata-{version('mtdata')}-{_FORMAT}.zip"
    if not zipfile.is_zipfile(path):
        _write_catalogue(path)
    with zipfile.ZipFile(path) as archive:
        listed = json.loads(archive.read(name)) if name in archive.namelist() else []
    return [Listing(*each) for each in listed]


def listings(languages: Languages, side: int | None = None) -> list[Listing]:
    """Return the parallel corpora that can be read, or with `side` the text in that language."""
    codes = languages if side is None else [languages[side]]
    sides = (0, 1) if side is None else (side,)
    return [
        each
        for each in _part(part_for(codes))
        if len(each.languages) == len(codes) and each.first_side(languages) in sides
        if each.kind != "unread"
    ]


def _reversed(name: str) -> str:
    start, *codes = name.rsplit("-", 2)
    return "-".join([start, *reversed(codes)])


def look_up(name: str, languages: Languages, side: int | None) -> Listing:
    """Return the corpus of this id. With `side`, it may also be text in that one language."""
    usable = listings(languages) + ([] if side is None else listings(languages, side))
    for written in (name.lower(), _reversed(name).lower()):
        if found := [each for each in usable if each.name.lower() == written]:
            return found[0]
    why = ""
    for each in (each for each in _part(part_for(name.split("-")[3:])) if each.name == name):
        if each.kind == "unread":
            raise UserError(
                f"{MTDATA}{name} is a data set of the Hugging Face Hub.\n"
                f"Download its Parquet files from {each.urls[0]}, and name those."
            )
        wanted = "` and `".join(languages if side is None else [languages[side]])
        why = f"is in `{'` and `'.join(each.languages)}`, where `{wanted}` must be"
    raise unknown_name(MTDATA, name, why, [each.name for each in usable], languages)
