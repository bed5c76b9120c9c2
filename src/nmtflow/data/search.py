"""Finds the files that a path in the config names: as a file, a folder, a prefix or a glob."""

import glob
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from pathlib import Path

from nmtflow.data.archives import File
from nmtflow.data.names import Languages, Name, is_clutter, parse
from nmtflow.data.options import ReadOptions
from nmtflow.data.read.group import Group, group, nothing_in, texts_of
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.languages import base_language
from nmtflow.runtime.paths import Output

_HINTS = {
    r"(wmt|iwslt)\d\d(/\w+)?": "For the public test set, write sacrebleu:{}. ",
    r"\w+-\w+-[\w.]+(-[a-z]{3}\w*){1,2}": "For a public corpus, write mtdata:{}. ",
    r"hf:.+": "For a data set of the Hub, download its Parquet files, and name those. ",
}


def _listing(folder: Path) -> list[File]:
    if not folder.is_dir():
        return []
    paths = sorted(path for path in folder.iterdir() if not is_clutter(path.name))
    return [File(path) for path in paths if not path.is_dir()]


def missing(path: Path) -> UserError:
    """Return the error for a path that names nothing."""
    beside = os.listdir(path.parent) if path.parent.is_dir() else []  # noqa: PTH208
    near = get_close_matches(path.name, sorted(beside), n=1)
    hints = (hint for pattern, hint in _HINTS.items() if re.fullmatch(pattern, str(path)))
    return UserError(
        f"no file, folder or corpus matches {path}.\n"
        + next(hints, "").format(path)
        + (f"Did you mean {path.parent / near[0]}? " if near else "")
        + f"Paths in the config start from {Path.cwd()}."
    )


class Search:
    """One search for all of a config's corpora. It lists a folder once, however many lie there."""

    def __init__(self, languages: Languages, output: Output) -> None:
        self.languages, self.output = languages, output
        self._bare = Languages(*map(base_language, languages))
        self._by_stem = cache(self._index)

    def _index(self, folder: Path) -> dict[str, list[tuple[File, Name]]]:
        found = defaultdict(list)
        for path in sorted(folder.iterdir()) if folder.is_dir() else ():
            name = parse(path.name, self.languages)
            if name.side is None and not name.kind and (bare := parse(path.name, self._bare)).tag:
                name = replace(name, stem=bare.stem)  # A message will say why it is not taken.
            found[name.stem.lower()].append((File(path), name))
        return found

    def _with_other_sides(self, files: Sequence[File]) -> set[File]:
        """Add the other side of each corpus, so that `news.et` names `news.en` too."""
        names = ((file.path.parent, parse(file.name, self.languages)) for file in files)
        sides = {(folder, n.stem.lower(), n.side) for folder, n in names if n.side is not None}
        lacking = {(folder, stem, 1 - side) for folder, stem, side in sides} - sides
        others = (
            file
            for folder, stem, side in lacking
            for file, name in self._by_stem(folder)[stem]
            if name.side == side and not (is_clutter(file.name) or file.path.is_dir())
        )
        return {*files, *others}

    def _matching(self, path: Path) -> list[File]:
        """List the files of a folder, a prefix or a glob."""
        if path.is_dir():
            return _listing(path)
        if alike := self._by_stem(path.parent)[path.name.lower()]:
            return [f for f, name in alike if name.stem == path.name] or [f for f, _ in alike]
        matches = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        output = Path(self.output.root).resolve()
        if not path.resolve().is_relative_to(output):  # `**` would find the run's own results.
            matches = [match for match in matches if not match.resolve().is_relative_to(output)]
        if not matches:
            raise missing(path)
        files = [File(m) for m in matches if not m.is_dir() and not is_clutter(str(m))]
        return files + [file for match in matches for file in _listing(match)]

    def groups(self, path: Path, options: ReadOptions) -> list[Group]:
        """Return the corpora that the path names. Raise an error if there is none."""
        if path.is_file() and (name := parse(path.name, self.languages)).side is None:
            return [(name.stem, [File(path)])]
        files = [File(path)] if path.is_file() else self._matching(path)
        if groups := group(self._with_other_sides(files), self.languages, options):
            return groups
        raise nothing_in(str(path), files, self.languages)

    def texts(self, path: Path, options: ReadOptions, side: int) -> list[Group]:
        """Return each file that the path names and that may hold text of one side."""
        files = [File(path)] if path.is_file() else self._matching(path)
        return texts_of(str(path), files, self.languages, options, side)
