"""Looks corpora up in the catalogue of mtdata (Gowda et al. 2021), with no network.

Run as a program, it prints the part of that catalogue for the languages that it is given.
"""

import gc
import json
import os
import shlex
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from nmtflow.config.corpus import MTDATA
from nmtflow.data.corpora import Corpus
from nmtflow.data.fetch.remote import at_urls, unknown_name
from nmtflow.data.names import PACKINGS, Languages
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, read_json, write_note
from nmtflow.runtime.languages import base_language, english_name
from nmtflow.runtime.locations import python_module, user_cache
from nmtflow.runtime.paths import Output
from nmtflow.runtime.usage import DAMAGE

_FORMAT = 3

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


def _part_for(codes: Iterable[str]) -> tuple[str, ...]:
    """Return which part of the catalogue has these languages. The whole takes long to index."""
    return tuple(sorted(map(base_language, codes)))


def _indexed(part: tuple[str, ...]) -> str:
    with TemporaryDirectory() as scratch:
        command = shlex.split(python_module("nmtflow.data.fetch.mtdata", *part))
        variables = os.environ | {"MTDATA": scratch}
        done = subprocess.run(command, cwd=scratch, env=variables, capture_output=True)
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UserError(f"cannot index mtdata's catalogue: {said or 'it was killed'}.\nRun again.")
    return done.stdout.decode()


@cache
def _part(part: tuple[str, ...]) -> list[Listing]:
    path = user_cache() / f"mtdata-{version('mtdata')}-{_FORMAT}" / f"{digest(part)}.json"
    with suppress(*DAMAGE):
        return [Listing(*each) for each in read_json(path)]
    listed = _indexed(part)
    with suppress(OSError):
        write_note(path, listed)
    return [Listing(*each) for each in json.loads(listed)]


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


def _entries(part: tuple[str, ...]) -> Iterable[Any]:
    """Return mtdata's entries that have any of these languages. This needs a process of its own.

    Importing its index sets up logging, and runs any `mtdata*.py` in the current folder. It would
    also check and save all 300,000 entries, which takes many seconds and most of a gigabyte.
    """
    gc.disable()
    import mtdata
    from mtdata.entry import DatasetId
    from mtdata.iso.bcp47 import bcp47

    mtdata.cached_index_file.write_bytes(b"cmtdata.index\nIndex\n)R.")  # A pickle of `Index()`.
    from mtdata.index import INDEX

    @cache
    def is_wanted(code: object) -> bool:
        return base_language(str(bcp47(code) if isinstance(code, str) else code)) in part

    check, add = DatasetId.__post_init__, INDEX.add_entry
    DatasetId.__post_init__ = lambda did: any(map(is_wanted, did.langs)) and check(did)
    INDEX.add_entry = lambda entry: any(map(is_wanted, entry.did.langs)) and add(entry)
    INDEX.load_all()
    return list(INDEX.get_entries())


def _index(part: tuple[str, ...]) -> Iterable[Listing]:
    for entry in _entries(part):
        codes = list(map(str, entry.did.langs))
        urls = [entry.url] if isinstance(entry.url, str) else list(entry.url)
        columns = [column + 1 for column in entry.cols or ()]
        kind = _kind(entry.in_ext or entry.ext)
        members = list(entry.in_paths or ())
        languages = _languages_by_endings(codes, members or urls) if kind == "text" else codes
        # Under the languages of its id too, so that a message can say what it really has.
        if part in (_part_for(codes), _part_for(languages)):
            yield Listing(str(entry.did), languages, urls, members, kind, columns)


if __name__ == "__main__":
    print(json.dumps(list(_index(tuple(sys.argv[1:])))))
