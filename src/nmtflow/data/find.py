"""Finds the files that the config's corpora name. It runs whenever the Snakefile is read."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import combinations
from pathlib import Path

from nmtflow.config.corpus import CorpusEntry, TrainingEntry, is_url
from nmtflow.config.schema import Config
from nmtflow.data import remote
from nmtflow.data.archives import File, is_tar, unreadable
from nmtflow.data.corpora import Corpora, Corpus, Source, local_files
from nmtflow.data.names import Languages, is_clutter, parse
from nmtflow.data.options import ReadOptions
from nmtflow.data.read.group import in_archive
from nmtflow.data.search import Search, missing
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.locations import expanded
from nmtflow.runtime.paths import Output

_LIKE_A_NUMBER = re.compile(r"[-+.]?\d[\d\s.,'e+/]*(%|k|m|percent|pairs|lines|sentences)?", re.I)


def _check(source: Source) -> None:
    path = source.path
    if not path.exists():
        raise missing(path)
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


def _find(entry: CorpusEntry, search: Search, side: int | None = None) -> list[Corpus]:
    options = entry.model_dump(include={"columns", "encoding", "hold_out", "repair"})
    options["side"] = side
    if name := entry.public_name:
        named = remote.by_name(name, entry.sha256, search.languages, search.output, side)
        for each in (c for c in named if c.extracted_from and isinstance(entry, TrainingEntry)):
            each.columns = 1, 1  # Of several references, training takes the first.
        return [each.model_copy(update=options | {"columns": each.columns}) for each in named]
    try:
        corpora = [Corpus(name=n, files=f, **options) for n, f in _sources(entry, search, side)]
        for corpus in corpora:
            local = [file for file in corpus.files if not file.url]
            for file in local:
                _check(file)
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
        return _find(entry, search)
    except UserError:
        if name in ("dev", "test") and _LIKE_A_NUMBER.fullmatch(entry.path or ""):
            raise UserError(
                f"`{name}: {entry.path}` is neither a corpus nor a plain number.\n"
                f"Give the number of pairs in digits alone, as in `{name}: 2000`."
            ) from None
        raise


def _search(config: Config) -> Search:
    return Search(Languages(config.source, config.target), Output(str(expanded(config.output))))


def with_validation(corpora: Corpora, config: Config) -> Corpora:
    """Return the corpora together with what `train.dev` names."""
    if not config.train.dev:
        return corpora
    return corpora.model_copy(update={"validation": _find(config.train.dev, _search(config))})


def find_monolingual(entry: TrainingEntry, config: Config) -> list[Corpus]:
    """Return the text that `back_translate` or `forward_translate` names."""
    return _find(entry, _search(config), side=int(bool(entry.back_translate)))


def find_translations(entry: CorpusEntry, config: Config) -> Corpus:
    """Return the file in which one of `systems` has its translation of a set."""
    if is_url(str(entry.path)):
        return _find(entry, _search(config), side=1)[0]
    _check(source := Source(path=expanded(str(entry.path))))
    options = entry.model_dump(include={"encoding", "repair"})
    return Corpus(name=source.path.name, files=[source], side=1, **options)


def find_corpora(config: Config, made: Mapping[int, Corpus] = {}) -> Corpora:
    """`made` has the corpus of each item that a model makes, by its place in `corpora`."""
    entries = {"dev": config.dev, "test": config.test, **config.extra_tests}
    search = _search(config)
    own = {n: _find_own(n, e, search) for n, e in entries.items() if isinstance(e, CorpusEntry)}
    found = [[made[n]] if n in made else _find(e, search) for n, e in enumerate(config.corpora)]
    found = [[c.model_copy(update={"entry": n}) for c in each] for n, each in enumerate(found)]
    # A folder leaves out what is named by itself: with options of its own, or as a test set.
    named = {_identity(c) for cs in [*own.values(), *(f for f in found if len(f) == 1)] for c in cs}
    train = [c for cs in found for c in cs if len(cs) == 1 or _identity(c) not in named]
    if config.corpora and not train:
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
    used = {Path(path).resolve() for path in local_files(corpora.users_own())}
    used |= {folder for path in used for folder in path.parents}
    for folder in (expanded(entry.path) for entry in config.corpora if entry.path):
        inside = sorted(folder.iterdir()) if folder.is_dir() else []
        if names := [p.name for p in inside if not is_clutter(p.name) and p.resolve() not in used]:
            more = f" and {len(names) - 5} more" if len(names) > 5 else ""
            yield (
                f"{folder}: passed over {', '.join(names[:5])}{more}. "
                "If one of these has your two languages, name it in `corpora` by itself."
            )
