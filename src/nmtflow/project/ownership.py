"""Keeps a run from removing or overwriting any file that no run has made.

`output` may be a folder that the user has other files in. So the file `.nmtflow.json` there lists
what runs have made, and a run refuses to write over anything else.
"""

import json
import os
import re
import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from nmtflow.errors import UserError
from nmtflow.model import layout
from nmtflow.paths import Output, TrainingFolder
from nmtflow.runtime.files import read_json, write_note
from nmtflow.sizing.usage import DAMAGE

FORMAT = 1
_NAMES_SHOWN = 5
# A run claims these folders as a whole, since not all of their files are outputs of a rule.
_WHOLE_FOLDER = re.compile(r"(models|training)/[^/]+|data[^/]*/work(?=/|$)")
# The first release kept no list. Any of these shows that a run has used the folder.
_SIGNS_OF_A_RUN = (
    "data/work/corpus",
    "data/*/onmt.yaml",
    "*/concatenate.log",
    "*/concatenate.json",
)


def _with_links_inside(place: Path) -> Iterator[Path]:
    """Yield where a place really is, and where each link to a folder inside it leads."""
    yield place.parent.resolve() / place.name
    yield Path(os.path.realpath(place))
    for parent, folders, _ in os.walk(place):
        links = filter(os.path.islink, (Path(parent, name) for name in folders))
        yield from (Path(os.path.realpath(link)) for link in links)


def _names_of(path: Path) -> Iterator[Path]:
    """Yield the real place of each link on the way to an existing file, and of the file."""
    yield (path := path.parent.resolve() / path.name)
    if path.is_symlink():
        yield from _names_of(path.parent / path.readlink())


def refuse_inputs_among_results(
    output: Output, models: Collection[str], inputs: Iterable[Path]
) -> None:
    """Raise an error if a file that the run reads lies where a run writes."""
    places = {real: place for place in output.written(models) for real in _with_links_inside(place)}
    for path in filter(Path.exists, inputs) if places else ():
        for name in _names_of(path):
            if inside := next((each for each in (name, *name.parents) if each in places), None):
                raise UserError(
                    f"{path} is an input, but a run writes to {places[inside]} and would replace "
                    "it.\nCopy it to a folder of your own and name the copy, or set `output` "
                    "elsewhere. Nothing was changed."
                )


class Claims:
    """The list of what runs have made in one output folder.

    The list's own date is written inside it. If the two differ, the folder was copied in a way
    that gave every file a new date.
    """

    def __init__(self, output: Output) -> None:
        self._output, self._root = output, Path(output.root)
        self.dates_from = time.time()
        """A file's date says whether it is stale only if it is later than this."""
        try:
            stored = read_json(output.claims)
            if stored["format"] != FORMAT:
                raise UserError(f"{output.root} was made by a later nmtflow. Upgrade to use it.")
            self._made = set(map(str, stored["made"]))
            if int(output.claims.stat().st_mtime) == stored["date"]:
                self.dates_from = float(stored["dates_from"])
                return
        except DAMAGE:
            self._made = self._from_before_the_list()
        with suppress(OSError):  # The folder may be another user's.
            if self._made:
                self._write()

    def _from_before_the_list(self) -> set[str]:
        if not any(path for sign in _SIGNS_OF_A_RUN for path in self._root.glob(sign)):
            return set()
        places = self._output.written()
        return {self._unit(path) for place in places for path in (place, *place.rglob("*"))}

    def _unit(self, path: Path) -> str:
        """Return the file or folder that is claimed for this path, relative to `output`."""
        name = os.path.relpath(path, self._root)
        return whole[0] if (whole := _WHOLE_FOLDER.match(name)) else name

    def _write(self) -> None:
        date = int(time.time()) - 2  # In the past, so that no copy can have the same.
        stored = {"format": FORMAT, "date": date, "dates_from": self.dates_from}
        write_note(self._output.claims, json.dumps(stored | {"made": sorted(self._made)}))
        os.utime(self._output.claims, (date, date))

    def _is_the_users(self, unit: str) -> bool:
        path = self._root / unit
        if not (_WHOLE_FOLDER.fullmatch(unit) and path.is_dir()):
            return os.path.lexists(path)
        # A model or a training that was brought here is moved to `replaced/`, like any other.
        brought = (path / layout.MANIFEST).exists() or TrainingFolder(path).record.exists()
        return not brought and any(path.iterdir())

    def refusals(self, paths: Iterable[Path]) -> list[UserError]:
        """Return an error if writing these paths would replace something that no run has made."""
        new = sorted({self._unit(path) for path in paths} - self._made)
        if not (foreign := [str(self._root / unit) for unit in filter(self._is_the_users, new)]):
            return []
        more = f" and {len(foreign) - _NAMES_SHOWN} more" if len(foreign) > _NAMES_SHOWN else ""
        return [
            UserError(
                f"this run would replace {', '.join(foreign[:_NAMES_SHOWN])}{more}, which nmtflow "
                "did not make.\nSet `output` to a folder of its own, or move what is yours away."
            )
        ]

    def add(self, paths: Collection[Path]) -> None:
        """Note that a run is about to write these paths. Raise an error if it may not."""
        for error in self.refusals(paths):
            raise error
        if new := {self._unit(path) for path in paths} - self._made:
            self._made |= new
            self._write()
