"""Finds the files that the config's corpora name: by a file, a folder, a prefix, a glob or an id.

It runs whenever the Snakefile is read.
"""

import glob
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from itertools import combinations, compress
from pathlib import Path
from typing import Any

from nmtflow.config.corpus import MTDATA, CorpusEntry, TrainingEntry, is_url
from nmtflow.config.schema import Config
from nmtflow.data.archives import File, is_tar, unreadable
from nmtflow.data.corpora import Corpora, Corpus, Source, local_files
from nmtflow.data.fetch import mtdata, remote, sacrebleu
from nmtflow.data.names import Languages, Name, is_clutter, parse
from nmtflow.data.options import ReadOptions
from nmtflow.data.read.group import Group, group, in_archive, nothing_in, texts_of
from nmtflow.runtime.console import some_of
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.languages import base_language, english_name, language_of_country
from nmtflow.runtime.locations import expanded
from nmtflow.runtime.paths import DataFolder, Output

_HINTS = {
    r"(wmt|iwslt)\d\d(/\w+)?": "For the public test set, write sacrebleu:{}. ",
    r"\w+-\w+-[\w.]+(-[a-z]{3}\w*){1,2}": "For a public corpus, write mtdata:{}. ",
    r"hf:.+": "For a data set of the Hub, download its Parquet files, and name those. ",
}

_LIKE_A_NUMBER = re.compile(r"[-+.]?\d[\d\s.,'e+/]*(%|k|m|percent|pairs|lines|sentences)?", re.I)


def _listing(folder: Path, output: Output, subfolders: bool) -> list[File]:
    """List the files of a folder, without hidden ones or any run's results."""
    found, seen = [], {Path(output.root).resolve(), folder.resolve()}
    waiting = [folder] if folder.is_dir() else []
    while waiting:
        for path in sorted(each for each in waiting.pop().iterdir() if not is_clutter(each.name)):
            if not path.is_dir():
                found.append(File(path))
            elif subfolders and (
                path.resolve() not in seen and path.name != "__MACOSX" and not _holds_results(path)
            ):
                seen.add(path.resolve())
                waiting.append(path)
    return found


def _holds_results(folder: Path) -> bool:
    data = DataFolder(str(folder / "data"))
    return Path(data.stats).is_file() and Path(data.split).is_dir()


def _mistaken_code(files: Sequence[File], languages: Languages) -> UserError | None:
    """Return the error for a language that the config gives by its name or by its country."""
    parts = {part for file in files for part in file.name.lower().split(".")[1:]}
    codes = sorted(part for part in parts if len(part) <= 3 and english_name(part))
    advice = [
        f"`{key}: {code}` in place of `{key}: {written}`"
        for key, written in languages._asdict().items()
        for code in codes
        if written.lower() not in parts
        and (written.title() == english_name(code) or language_of_country(written) == code)
    ]
    if not advice:
        return None
    return UserError(
        f"no corpus in {files[0].path.parent} is named for `{'` and `'.join(languages)}`.\n"
        f"The config takes a language's code, as the files have it: write {' and '.join(advice)}."
    )


def _missing(path: Path) -> UserError:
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

    def __init__(self, languages: Languages, output: Output, subfolders: bool) -> None:
        self.subfolders = subfolders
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

    def matching(self, path: Path) -> list[File]:
        """List the files of a folder, a prefix or a glob."""
        if path.is_dir():
            return _listing(path, self.output, self.subfolders)
        if alike := self._by_stem(path.parent)[path.name.lower()]:
            return [f for f, name in alike if name.stem == path.name] or [f for f, _ in alike]
        matches = [Path(match) for match in glob.glob(str(path), recursive=True)]  # noqa: PTH207
        output = Path(self.output.root).resolve()
        if not path.resolve().is_relative_to(output):  # `**` would find the run's own results.
            matches = [match for match in matches if not match.resolve().is_relative_to(output)]
        if not matches:
            raise _missing(path)
        files = [File(m) for m in matches if not m.is_dir() and not is_clutter(str(m))]
        return files + [
            file for match in matches for file in _listing(match, self.output, self.subfolders)
        ]

    def _is_one_side(self, file: File) -> bool:
        """Return whether a file is named for one language, and has no partner beside it."""
        name = parse(file.name, self.languages)
        if name.side is None or name.kind == "txt" or name.zipped:  # These may hold both.
            return False
        beside = self._by_stem(file.path.parent)[name.stem.lower()]
        return all(other.side != 1 - name.side for _, other in beside)

    def groups(self, path: Path, options: ReadOptions) -> list[Group]:
        """Return the corpora that the path names. Raise an error if there is none."""
        try:
            return self._groups(path, options)
        except UserError as error:
            near = path if path.is_dir() else path.parent
            files = [File(each) for each in sorted(near.glob("*"))]
            raise _mistaken_code(files, self.languages) or error from None

    def _groups(self, path: Path, options: ReadOptions) -> list[Group]:
        if path.is_file() and (name := parse(path.name, self.languages)).side is None:
            return [(name.stem, [File(path)])]
        files = [File(path)] if path.is_file() else self.matching(path)
        # Monolingual text may well lie in a subfolder of the corpora.
        below = {file for file in files if path in file.path.parent.parents}
        wanted = [file for file in files if file not in below or not self._is_one_side(file)]
        if groups := group(self._with_other_sides(wanted), self.languages, options):
            return groups
        raise nothing_in(str(path), files, self.languages)

    def documents(self, path: Path) -> list[tuple[Path, Path]]:
        """Return each file that the path names, with its name below any folder."""
        if path.is_dir():
            return [(f.path, f.path.relative_to(path)) for f in _listing(path, self.output, True)]
        files = [File(path)] if path.is_file() else self.matching(path)
        return [(file.path, file.path) for file in sorted(self._with_other_sides(files), key=str)]

    def texts(self, path: Path, options: ReadOptions, side: int) -> list[Group]:
        """Return each file that the path names and that may hold text of one side."""
        files = [File(path)] if path.is_file() else self.matching(path)
        return texts_of(str(path), files, self.languages, options, side)


def check(source: Source) -> None:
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


def _sources(
    entry: CorpusEntry, search: Search, side: int | None
) -> Iterator[tuple[str, list[Source]]]:
    if not entry.source and not is_url(written := entry.checksums()[0][0]):
        path = expanded(written)
        given = path, ReadOptions(columns=entry.columns, encoding=entry.encoding)
        found = search.groups(*given) if side is None else search.texts(*given, side)
        yield from ((name, [Source(path=file.path) for file in files]) for name, files in found)
        return
    sources = [
        remote.at_url(written, checksum, search.output)
        if is_url(written)
        else Source(path=expanded(written))
        for written, checksum in entry.checksums()
    ]
    yield parse(sources[0].path.name, search.languages).stem or sources[0].path.name, sources


def _by_name(name: str, sha256: Sequence[str], search: Search, side: int | None) -> list[Corpus]:
    if name.startswith(MTDATA):
        return mtdata.corpora(name, sha256, search.languages, search.output, side)
    if side is not None:
        raise UserError(f"{name} is a test set.\nName other text for a model to translate.")
    return [sacrebleu.corpus(name, sha256, search.languages, search.output)]


def options_of(entry: CorpusEntry) -> dict[str, Any]:
    options = entry.model_dump(include={"columns", "encoding", "hold_out", "repair"})
    return options | {"trust": entry.trust or None}


def turned(corpus: Corpus) -> Corpus:
    """Return a corpus as it is read for the reverse of its own direction."""
    if len(corpus.files) != 2 or corpus.extracted_from:
        return corpus.model_copy(update={"backwards": True})
    columns = corpus.columns and corpus.columns[::-1]
    return corpus.model_copy(update={"files": corpus.files[::-1], "columns": columns})


def corpora_of(entry: CorpusEntry, search: Search, side: int | None = None) -> list[Corpus]:
    if side is None and entry.direction not in (None, search.languages.arrow):
        if entry.direction != (own := search.languages.reverse).arrow:
            raise UserError(
                f"{entry.path or entry.source} is a corpus of {entry.direction}, and the project "
                "has neither that direction nor its reverse.\nAdd it at the top, or remove this."
            )
        backwards = Search(own, search.output, search.subfolders)
        return list(map(turned, corpora_of(entry, backwards)))
    options: dict[str, Any] = options_of(entry) | {"side": side}
    if name := entry.public_name:
        named = _by_name(name, entry.sha256, search, side)
        for each in (c for c in named if c.extracted_from and isinstance(entry, TrainingEntry)):
            each.columns = 1, 1  # Of several references, training takes the first.
        return [each.model_copy(update=options | {"columns": each.columns}) for each in named]
    try:
        corpora = [Corpus(name=n, files=f, **options) for n, f in _sources(entry, search, side)]
        for corpus in corpora:
            local = [file for file in corpus.files if not file.url]
            for file in local:
                check(file)
            # A tar would have to be read to its end.
            if len(corpus.files) == 1 and local and not is_tar(local[0].path):
                in_archive(File(local[0].path), search.languages, corpus, side)
            for one, other in combinations(local, 2):
                if one.path.samefile(other.path):
                    what = "both sides of a corpus" if one is corpus.files[0] else "two references"
                    raise UserError(f"{one.path} is {what}.\nName two files.")
    except OSError as error:
        raise unreadable(error.filename, error) from None
    return corpora


def _identity(corpus: Corpus) -> frozenset[object]:
    return frozenset((file.path.resolve(), file.member) for file in corpus.files)


def _find_own(name: str, entry: CorpusEntry, search: Search) -> list[Corpus]:
    try:
        return corpora_of(entry, search)
    except UserError:
        if name in ("dev", "test") and _LIKE_A_NUMBER.fullmatch(entry.path or ""):
            raise UserError(
                f"`{name}: {entry.path}` is neither a corpus nor a plain number.\n"
                f"Give the number of pairs in digits alone, as in `{name}: 2000`."
            ) from None
        raise


def search_for(config: Config, languages: Languages | None = None) -> Search:
    return Search(
        languages or Languages(config.source, config.target),
        Output(str(expanded(config.output))),
        config.subfolders,
    )


def with_validation(corpora: Corpora, config: Config) -> Corpora:
    """Return the corpora together with what `train.dev` names."""
    if not config.train.dev:
        return corpora
    return corpora.model_copy(
        update={"validation": corpora_of(config.train.dev, search_for(config))}
    )


def find_monolingual(entry: TrainingEntry, config: Config) -> list[Corpus]:
    """Return the text that `back_translate` or `forward_translate` names."""
    return corpora_of(entry, search_for(config), side=int(bool(entry.back_translate)))


def find_documents(
    entry: TrainingEntry, config: Config, pair: Languages | None = None
) -> list[Corpus]:
    """Return each document that an item with `align` names, together with its translation."""
    from nmtflow.data.read.documents import WHICH, paired  # Slow to import.

    languages, output = (search := search_for(config, pair)).languages, search.output
    roots = [expanded(written) for written, _ in entry.checksums()]
    if entry.direction == languages.reverse.arrow:
        roots.reverse()
    if entry.source and all(map(Path.is_dir, roots)):
        named = [
            (file.path, Path(code, file.path.relative_to(root)))
            for code, root in zip(languages, roots, strict=True)
            for file in _listing(root, output, subfolders=True)
        ]
    else:
        named = [] if entry.source else search.documents(roots[0])
    found = [roots] if entry.source and not named else sorted(paired(named, languages))
    if not found:
        some = f", only {some_of([str(path) for path, _ in named])}" if named else ""
        a, b = languages
        raise UserError(
            f"{roots[0]} holds no document with its translation{some}.\nTheir names must differ "
            f"only in the language, as in guide.{a}.docx and guide.{b}.docx, or {a}/guide.docx and "
            f"{b}/guide.docx. {WHICH}."
        )
    options, corpora = entry.model_dump(include={"align", "encoding", "trust"}), []
    for paths in found:
        for file in (files := [Source(path=path) for path in paths]):
            check(file)
        name = paths[0].relative_to(roots[0]) if roots[0] in paths[0].parents else paths[0]
        corpora.append(Corpus(name=str(name), files=files, **options))
    return corpora


def find_translations(entry: CorpusEntry, config: Config) -> Corpus:
    """Return the file in which one of `systems` has its translation of a set."""
    if is_url(str(entry.path)):
        return corpora_of(entry, search_for(config), side=1)[0]
    check(source := Source(path=expanded(str(entry.path))))
    options = entry.model_dump(include={"encoding", "repair"})
    return Corpus(name=source.path.name, files=[source], side=1, **options)


def assembled(
    found: Sequence[list[Corpus]], own: dict[str, list[Corpus]], are_single: Sequence[bool]
) -> Corpora:
    """Return the corpora of one pair, given those of each item of `corpora` and of each set."""
    found = [[c.model_copy(update={"entry": n}) for c in each] for n, each in enumerate(found)]
    # A folder leaves out what is named by itself: with options of its own, or as a test set.
    named = {_identity(c) for cs in [*own.values(), *compress(found, are_single)] for c in cs}
    train = [c for cs in found for c in cs if are_single[c.entry] or _identity(c) not in named]
    uses = Counter(corpus.name for corpus in train)
    for corpus in train:
        if uses[corpus.name] > 1 and not corpus.files[0].url:
            corpus.name = str(corpus.files[0].path.parent / corpus.name)
    return Corpora(train=train, own=own)


def find_corpora(config: Config, made: Mapping[int, Corpus] = {}) -> Corpora:
    """`made` has the corpus of each item that a job makes, by its place in `corpora`."""
    entries = {"dev": config.dev, "test": config.test, **config.extra_tests}
    search = search_for(config)
    own = {n: _find_own(n, e, search) for n, e in entries.items() if isinstance(e, CorpusEntry)}
    found = [
        [made[n]] if n in made else corpora_of(e, search) for n, e in enumerate(config.corpora)
    ]
    corpora = assembled(found, own, [len(each) == 1 for each in found])
    if config.corpora and not corpora.train:
        raise UserError(
            "every corpus in `corpora` is also a dev or test set.\nAdd one to train on."
        )
    return corpora


def passed_over(config: Config, corpora: Corpora) -> Iterator[str]:
    """Yield a warning for each folder in `corpora` of which something is not read."""
    used = {Path(path).resolve() for path in local_files(corpora.users_own())}
    output = search_for(config).output
    for folder, align in ((expanded(e.path), e.align) for e in config.corpora if e.path):
        inside = sorted(file.path for file in _listing(folder, output, config.subfolders or align))
        if names := [str(p.relative_to(folder)) for p in inside if p.resolve() not in used]:
            more = f" and {len(names) - 5} more" if len(names) > 5 else ""
            yield f"{folder}: passed over {', '.join(names[:5])}{more}. " + (
                "Each has no translation of the same name, or is in a format that is not read."
                if align
                else "If one of these has your two languages, name it in `corpora` by itself."
            )
