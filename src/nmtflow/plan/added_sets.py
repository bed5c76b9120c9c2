"""Finds the extra tests that can be scored without splitting the data again.

An *added* set is one that the existing split was made without, and that shares no sentence with its
training text, or one that has `allow_overlap`. The split's digest leaves it out. No job writes its
text: that is done where the command is typed, before the jobs that translate it.
"""

import os
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from nmtflow.config import migrations
from nmtflow.config.schema import Config
from nmtflow.data.corpora import Corpora, Corpus
from nmtflow.data.names import Languages
from nmtflow.plan.corpora import Identity, PairFiles
from nmtflow.runtime.cache import Cache
from nmtflow.runtime.files import read_json, stamp
from nmtflow.runtime.paths import DataFolder
from nmtflow.runtime.usage import DAMAGE


class AddedSets(NamedTuple):
    names: list[str]
    overlapping: dict[str, int] = {}
    """The new sets for which the data is split again, with the lines that training has of each."""
    unread: list[str] = []
    """The new sets that a dry run has not downloaded, and takes to share nothing."""


def shared_lines(
    sets: dict[str, tuple[list[Corpus], Languages]],
    config: Config,
    train: list[Path],
    pair: PairFiles,
    data: DataFolder,
) -> dict[str, int]:
    """Count the lines of each set that a pair trains on, once for each state of the files."""
    has_synthetic = any(corpus.is_synthetic for corpus in pair.files.corpora.train)
    if not sets or not (config.clean.drop_held_out or has_synthetic):
        return {}
    question = [{name: Identity.of(each) for name, (each, _) in sets.items()}, *map(stamp, train)]
    if (known := (cache := Cache("overlap", question)).read()) is not None:
        return dict(known)
    from nmtflow.data.clean import held_out  # The readers are slow to import.

    texts = {name: held_out.read_own(*each).references for name, each in sets.items()}
    synthetic = held_out.made_lines(data) if has_synthetic else None
    counts = held_out.shared_lines(texts, train, pair.languages, synthetic)
    cache.write(found := {name: count for name, count in counts.items() if count})
    return found


def split_digest(data: DataFolder) -> str | None:
    """Return the digest of the split that is in this folder now, if that is known."""
    with suppress(*DAMAGE):
        is_noted = data.split_digest.exists()
        return data.split_digest.read_text() if is_noted else migrations.split_digest(data.stats)
    return None


def added_sets(
    config: Config, pair: PairFiles, data: DataFolder, digest_without: Callable[[list[str]], str]
) -> AddedSets:
    """Return the added sets of one split. `digest_without` gives its digest without some sets."""
    allowed = [name for name, each in config.extra_tests.items() if each.allow_overlap]
    train, corpora = [Path(data.split, f"train.{c}") for c in pair.languages], pair.files.corpora
    new: list[str] = []
    with suppress(*DAMAGE):
        held = {*allowed, *read_json(Path(data.stats))["sets"]} if config.extra_tests else set()
        new = [name for name in config.extra_tests if name not in held]
    is_there = new and all(map(Path.exists, train))
    if not (is_there and split_digest(data) == digest_without([*allowed, *new])):
        return AddedSets(allowed)
    unread = [n for n in new if not all(f.path.exists() for c in corpora.own[n] for f in c.files)]
    sets = {name: (corpora.own[name], pair.languages) for name in new if name not in unread}
    if overlapping := shared_lines(sets, config, train, pair, data):
        return AddedSets(allowed, overlapping)
    return AddedSets([*allowed, *new], unread=unread)


def write(names: Collection[str], corpora: Corpora, config: Config, data: DataFolder) -> list[str]:
    """Write the text of added sets beside that of the others, and return any warnings."""
    from nmtflow.data.clean.held_out import read_own, read_written, refuse_overlap

    languages, warnings = Languages(config.source, config.target), []
    dev = [Path(data.split, f"dev.{code}") for code in languages]
    has_dev = all(path.exists() and path.stat().st_size for path in dev)
    for name in (each for each in names if each in corpora.own):
        found = read_own(corpora.own[name], languages)
        if has_dev and config.clean.drop_held_out and not config.extra_tests[name].allow_overlap:
            refuse_overlap({"dev": read_written(dev, languages), name: found})
        warnings += found.warnings
        for path in found.write(data, name, languages):
            # With a later date, the next split would take it for a file that the user has edited.
            with suppress(FileNotFoundError):
                os.utime(path, (date := Path(data.stats).stat().st_mtime, date))
    return warnings
