"""Finds the files that the config's corpora name. It runs whenever the Snakefile is read."""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from pydantic import BaseModel

from nmtflow.config.corpus import CorpusEntry, is_url
from nmtflow.config.schema import Config
from nmtflow.corpus.group import Group, group, in_zip, nothing_in
from nmtflow.corpus.names import Languages, is_clutter, parse
from nmtflow.corpus.size import unpacked_bytes
from nmtflow.corpus.unpack import File, unreadable
from nmtflow.errors import UserError
from nmtflow.locations import expanded
from nmtflow.paths import Output
from nmtflow.runtime.files import digest

_LIKE_A_NUMBER = re.compile(r"[-+.]?\d[\d\s.,'e+/]*(%|k|m|percent|pairs|lines|sentences)?", re.I)


class MadeByJob(BaseModel):
    """What is known in advance of a file that a job of the same run will make."""

    digest: str
    """The digest of that job, which stands for the file's content."""
    size_like: Path
    """A file that exists, and that is about as large and as varied."""


class Source(BaseModel):
    """One file of a corpus. It is on the disk already, or is fetched from a URL, or is made."""

    path: Path
    url: str | None = None
    sha256: str | None = None
    made: MadeByJob | None = None
    content: str | None = None
    """The hash that it had when the run was started. See `corpus.content`."""

    @property
    def sized_by(self) -> Path:
        return self.made.size_like if self.made else self.path


class Corpus(BaseModel, extra="forbid"):
    """One file with both sides, or a file for each. A zip is looked into when it is read."""

    name: str
    files: list[Source]
    columns: tuple[int | str, int | str] | None = None
    encoding: str | None = None
    hold_out: bool = True

    def for_sizing(self) -> Self:
        """Return this corpus with an existing file in place of each one that a job will make."""
        return self.model_copy(update={"files": [Source(path=f.sized_by) for f in self.files]})


class Corpora(BaseModel):
    """Every corpus of a run: those for training, and the user's own dev and test sets by name."""

    train: list[Corpus] = []
    own: dict[str, list[Corpus]] = {}

    def own_corpora(self) -> list[Corpus]:
        return [corpus for corpora in self.own.values() for corpus in corpora]

    def text_bytes(self) -> int:
        """Return about how large the training text is once unpacked, both sides together."""
        return text_bytes(self.train)


def text_bytes(corpora: Sequence[Corpus]) -> int:
    paths = [file.sized_by for corpus in corpora for file in corpus.files]
    return sum(unpacked_bytes(path) for path in paths if path.exists())


def local_files(corpora: Sequence[Corpus]) -> list[str]:
    """List the files, without the downloads, which a dry run does not have yet."""
    return [str(file.path) for corpus in corpora for file in corpus.files if not file.url]


def _listing(folder: Path) -> list[File]:
    if not folder.is_dir():
        return []
    paths = sorted(path for path in folder.iterdir() if not is_clutter(path.name))
    return [File(path) for path in paths if not path.is_dir()]


def _missing(path: Path) -> UserError:
    beside = os.listdir(path.parent) if path.parent.is_dir() else []  # noqa: PTH208
    near = get_close_matches(path.name, sorted(beside), n=1)
    return UserError(
        f"no file, folder or corpus matches {path}.\n"
        + (f"Did you mean {path.parent / near[0]}? " if near else "")
        + f"Paths in the config start from {Path.cwd()}."
    )


def _with_other_sides(files: Sequence[File], languages: Languages) -> set[File]:
    """Add the other side of each corpus, so that `news.et` names `news.en` too."""

    def side_of(file: File) -> tuple[Path, str, int | None]:
        name = parse(file.name, languages)
        return file.path.parent, name.stem.lower(), name.side

    sides = set(map(side_of, files))
    lacking = {(folder, stem, 1 - side) for folder, stem, side in sides if side is not None} - sides
    beside = [file for folder in {folder for folder, _, _ in lacking} for file in _listing(folder)]
    return {*files, *(file for file in beside if side_of(file) in lacking)}


def _matching(path: Path, languages: Languages, output: Output) -> list[File]:
    """List the files of a folder, a prefix or a glob."""
    if path.is_dir():
        return _listing(path)
    beside = list(map(File, sorted(path.parent.iterdir()))) if path.parent.is_dir() else []
    for spelling in (str, str.lower):
        stems = ((file, parse(file.name, languages).stem) for file in beside)
        if found := [file for file, stem in stems if spelling(stem) == spelling(path.name)]:
            return found
    matches = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    # `**` would find the run's own results. If it starts inside `output`, that has other files too.
    root = Path(output.root).resolve()
    inside = path.resolve().is_relative_to(root)
    results = [*output.written(), output.downloads] if inside else [root]
    hidden = {each.resolve() for each in results} - {*path.resolve().parents}
    matches = [m for m in matches if hidden.isdisjoint([m.resolve(), *m.resolve().parents])]
    if not matches:
        raise _missing(path)
    files = [File(match) for match in matches if not match.is_dir() and not is_clutter(str(match))]
    return files + [file for match in matches for file in _listing(match)]


def _groups(path: Path, languages: Languages, encoding: str | None, output: Output) -> list[Group]:
    if path.is_file() and (name := parse(path.name, languages)).side is None:
        return [(name.stem, [File(path)])]
    files = [File(path)] if path.is_file() else _matching(path, languages, output)
    if groups := group(_with_other_sides(files, languages), languages, encoding):
        return groups
    raise nothing_in(str(path), files, languages)


def _download_path(url: str, output: str) -> Path:
    parts = urlsplit(url)
    name = unquote(parts.path).rstrip("/").rpartition("/")[2]
    name = re.sub(r"[^A-Za-z0-9._-]+", "_", name)[-100:].lstrip(".") or "download"
    return Output(str(expanded(output))).downloads / digest(url) / name


def _check(source: Source) -> None:
    path = source.path
    if not path.exists():
        raise _missing(path)
    if not path.is_file():
        raise UserError(f"{path} is not a regular file.\nName the file that holds the text.")
    if not path.stat().st_size:
        raise UserError(f"{path} is empty.\nDownload or copy it again, or move it away.")
    if not os.access(path, os.R_OK):
        raise UserError(f"you may not read {path}.\nCheck its permissions.")
    if re.search("[\udc80-\udcff]", str(path)):
        raise UserError(f"the name of {path!a} is not UTF-8.\nRename the file.")


def _sources(entry: CorpusEntry, config: Config) -> Iterator[tuple[str, list[Source]]]:
    languages = Languages(config.source, config.target)
    if entry.path and not is_url(entry.path):
        output = Output(str(expanded(config.output)))
        for name, files in _groups(expanded(entry.path), languages, entry.encoding, output):
            yield name, [Source(path=file.path) for file in files]
        return
    sources = [
        Source(path=_download_path(written, config.output), url=written, sha256=checksum)
        if is_url(written)
        else Source(path=expanded(written))
        for written, checksum in entry.checksums()
    ]
    yield parse(sources[0].path.name, languages).stem or sources[0].path.name, sources


def _find(entry: CorpusEntry, config: Config) -> list[Corpus]:
    options = entry.model_dump(exclude={"path", "source", "target", "sha256"})
    try:
        corpora = [Corpus(name=n, files=files, **options) for n, files in _sources(entry, config)]
        for corpus in corpora:
            local = [file for file in corpus.files if not file.url]
            for file in local:
                _check(file)
            if len(corpus.files) == 1 and local:
                in_zip(File(local[0].path), Languages(config.source, config.target), entry.encoding)
            elif len(local) == 2 and local[0].path.samefile(local[1].path):
                raise UserError(f"{local[0].path} is both sides of a corpus.\nName two files.")
    except OSError as error:
        raise unreadable(error.filename, error) from None
    return corpora


def _identity(corpus: Corpus) -> frozenset[Path]:
    return frozenset(file.path.resolve() for file in corpus.files)


def _find_own(name: str, entry: CorpusEntry, config: Config) -> list[Corpus]:
    try:
        return _find(entry, config)
    except UserError:
        if name in ("dev", "test") and _LIKE_A_NUMBER.fullmatch(entry.path or ""):
            raise UserError(
                f"`{name}: {entry.path}` is neither a corpus nor a plain number.\n"
                f"Give the number of pairs in digits alone, as in `{name}: 2000`."
            ) from None
        raise


def find_corpora(config: Config) -> Corpora:
    entries = {"dev": config.dev, "test": config.test, **config.extra_tests}
    own = {n: _find_own(n, e, config) for n, e in entries.items() if isinstance(e, CorpusEntry)}
    found = [_find(entry, config) for entry in config.corpora]
    # A folder leaves out what is named by itself: with options of its own, or as a test set.
    named = {_identity(c) for cs in [*own.values(), *(f for f in found if len(f) == 1)] for c in cs}
    train = [c for cs in found for c in cs if len(cs) == 1 or _identity(c) not in named]
    if not train:
        raise UserError(
            "every corpus in `corpora` is also a dev or test set.\nAdd one to train on."
        )
    uses = Counter(corpus.name for corpus in train)
    for corpus in train:
        if uses[corpus.name] > 1 and not corpus.files[0].url:
            corpus.name = str(corpus.files[0].path.parent / corpus.name)
    return Corpora(train=train, own=own)


def passed_over(config: Config, corpora: Corpora) -> Iterator[str]:
    """Yield a warning for each folder in `corpora` of which something is not read."""
    used = {Path(path).resolve() for path in local_files([*corpora.train, *corpora.own_corpora()])}
    used |= {folder for path in used for folder in path.parents}
    for folder in (expanded(entry.path) for entry in config.corpora if entry.path):
        inside = sorted(folder.iterdir()) if folder.is_dir() else []
        if names := [p.name for p in inside if not is_clutter(p.name) and p.resolve() not in used]:
            more = f" and {len(names) - 5} more" if len(names) > 5 else ""
            yield (
                f"{folder}: passed over {', '.join(names[:5])}{more}. "
                "If one of these has your two languages, name it in `corpora` by itself."
            )
