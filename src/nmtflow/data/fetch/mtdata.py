"""Looks corpora up in the catalogue of mtdata (Gowda et al. 2021), with no network.

Run as a program, it writes that catalogue to the zip that its argument names.
"""

import gc
import json
import os
import shlex
import subprocess
import sys
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from nmtflow.config.corpus import MTDATA
from nmtflow.data.corpora import Corpus
from nmtflow.data.fetch.remote import at_urls, unknown_name
from nmtflow.data.names import PACKINGS, Languages
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest
from nmtflow.runtime.languages import base_language, english_name
from nmtflow.runtime.locations import python_module, user_cache
from nmtflow.runtime.paths import Output

_FORMAT = 2

_KINDS = {"tsv": "tsv", "csvwithheader": "table", "xlsx": "table", "tmx": "xml", "wmt21xml": "xml"}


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


def _part_for(codes: Iterable[str]) -> str:
    """Return which part of the stored catalogue has these languages, so that little is read."""
    return digest(sorted(map(base_language, codes)))[:2]


def _write_catalogue(path: Path) -> None:
    console.tell("Indexing mtdata's catalogue. This happens once, and takes up to half a minute.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent) as scratch:
            command = shlex.split(python_module("nmtflow.data.fetch.mtdata", path.name))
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
        for each in _part(_part_for(codes))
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
    for each in (each for each in _part(_part_for(name.split("-")[3:])) if each.name == name):
        if each.kind == "unread":
            raise UserError(
                f"{MTDATA}{name} is a data set of the Hugging Face Hub.\n"
                f"Download its Parquet files from {each.urls[0]}, and name those."
            )
        wanted = "` and `".join(languages if side is None else [languages[side]])
        why = f"is in `{'` and `'.join(each.languages)}`, where `{wanted}` must be"
    raise unknown_name(MTDATA, name, why, [each.name for each in usable], languages)


def corpora(
    name: str, sha256: Sequence[str], languages: Languages, output: Output, side: int | None
) -> list[Corpus]:
    """Return the corpora of `mtdata:ID`. With `side`, only the text of that side is wanted."""
    listing = look_up(name.removeprefix(MTDATA).strip(), languages, side)
    downloads = at_urls(name, listing.urls, sha256, output)
    files = [downloads[0].model_copy(update={"member": each}) for each in listing.members]
    files, order = files or downloads, -1 if listing.first_side(languages) else 1
    is_parallel = len(listing.languages) == 2
    columns = listing.columns or [1, 2][: len(listing.languages)]
    both = (columns[0], columns[-1])[::order]
    if is_parallel and len(files) == 2 and (listing.kind == "text" or len(columns) == 1):
        own = files[::order] if side is None else [files[::order][side]]
        corpus = Corpus(name=listing.name, files=own)
        corpus.columns = (both[0], both[1]) if listing.kind == "tsv" else None
        return [corpus]
    return [
        Corpus(
            name=listing.name + f"/{file.member}" * (len(files) > 1),
            files=[file],
            columns=(both[0], both[1]) if listing.kind in ("tsv", "table") else None,
            listed_as="tsv" if listing.kind == "tsv" else None,
        )
        for file in files
    ]


def _kind(extension: str) -> str:
    if extension in ("hfds", "opus_xces"):
        return "unread"
    found = (kind for word, kind in _KINDS.items() if word in extension)
    return next(found, "text")


def _languages_by_endings(listed: list[str], files: list[str]) -> list[str]:
    """Return the language of each file. The catalogue has some in the wrong order, or wrong."""
    if len(listed) != 2 or len(files) != 2:
        return listed
    endings = [[part for part in file.split(".") if part not in PACKINGS][-1] for file in files]
    bases = list(map(base_language, listed))
    if list(map(base_language, endings)) == bases[::-1] != bases:
        return listed[::-1]
    found = list(listed)
    for side, ending in enumerate(endings):
        # Only a code of two letters is sure: `src`, `dev` and `tok` are languages too.
        if len(ending) == 2 and english_name(ending) and base_language(ending) != bases[side]:
            found[side] = ending
    return found


def _index(path: str) -> None:
    """Write the catalogue to the zip `path`. This runs in a process and a folder of its own.

    Importing mtdata's index takes many seconds and most of a gigabyte, sets up logging, and runs
    any `mtdata*.py` in the current folder.
    """
    gc.disable()  # Its 300,000 entries are all kept, so there is no garbage to look for.
    from mtdata.index import INDEX

    parts = defaultdict(list)
    for entry in INDEX.get_entries():
        codes = list(map(str, entry.did.langs))
        urls = [entry.url] if isinstance(entry.url, str) else list(entry.url)
        columns = [column + 1 for column in entry.cols or ()]
        kind = _kind(entry.in_ext or entry.ext)
        members = list(entry.in_paths or ())
        languages = _languages_by_endings(codes, members or urls) if kind == "text" else codes
        # Under the languages of its id too, so that a message can say what it really has.
        for part in {_part_for(codes), _part_for(languages)}:
            parts[part].append(Listing(str(entry.did), languages, urls, members, kind, columns))
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, listings in parts.items():
            archive.writestr(name, json.dumps(listings))


if __name__ == "__main__":
    _index(sys.argv[1])
