"""The index by which a model folder knows its training sentences, without holding their text.

It is a zip file with a layer for the texts of one project, and the layers of its ancestors from
elsewhere. A layer has a hash of each sentence, cut so short that one in 2**26 of all other
sentences has it too. They are sorted, and stored as the gaps between them, in 4 bytes each. Shards
keep the memory small.
"""

import json
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from zipfile import ZipFile

import numpy as np
from xxhash import xxh3_64

from nmtflow.data import lines
from nmtflow.data.ancestry import ABOUT, INDEX_FORMAT, Ancestry, TrainingText, about_index
from nmtflow.data.clean.leaks import Rows, sentences_of
from nmtflow.data.clean.pairs import mix
from nmtflow.data.lines import Hashes, Lines, Mask
from nmtflow.runtime.files import publish, read_lines
from nmtflow.runtime.runner import load

_SHARDS = 64
_MEAN_GAP = 1 << 26  # A gap that does not fit in 32 bits has a chance of e**-64.
_GAP = "<u4"
_LINES_AT_ONCE = 10_000


def _keys(sides: Sequence[Lines]) -> tuple[Rows, Hashes]:
    """Return the keys by which pairs are known in either direction, after the row of each.

    A short sentence is in many corpora by chance, so it counts only together with its translation.
    """
    rows, letters = zip(*map(sentences_of, sides), strict=True)
    short = np.setdiff1d(np.arange(len(sides[0])), np.concatenate(rows))
    both = np.sort([lines.hashes(lines.letters(side.take(short))) for side in sides], axis=0)
    return np.concatenate([*rows, short]), np.concatenate([*map(lines.hashes, letters), mix(*both)])


def _batches(text: TrainingText) -> Iterator[list[Lines]]:
    sides = list(map(read_lines, text.files))
    if text.join:
        join = load(text.join)
        sides = [(join(line.split(" ")) for line in side) for side in sides]
    pairs = zip(*sides, strict=True)
    while batch := list(islice(pairs, _LINES_AT_ONCE)):
        yield list(map(lines.from_strings, zip(*batch, strict=True)))


def _shortened(keys: Hashes, count: int) -> Hashes:
    """Return keys as a shard with so many has them."""
    return keys // np.uint64(_SHARDS) % np.uint64(max(count, 1) * _MEAN_GAP)


def _add_layer(index: ZipFile, texts: Sequence[TrainingText], scratch: Path) -> None:
    scratch.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        spilled = [stack.enter_context(TemporaryFile(dir=scratch)) for _ in range(_SHARDS)]
        content = xxh3_64()
        for _, keys in (_keys(batch) for text in texts for batch in _batches(text)):
            content.update(keys.tobytes())
            shards = keys % _SHARDS
            for shard, file in enumerate(spilled):
                file.write(keys[shards == shard].tobytes())
        for shard, file in enumerate(spilled):
            file.seek(0)
            keys = np.unique(np.frombuffer(file.read(), np.uint64))
            gaps = np.diff(np.sort(_shortened(keys, len(keys))), prepend=np.uint64(0))
            index.writestr(f"{content.hexdigest()}/{shard}", gaps.astype(_GAP).tobytes())


def _is_whole(path: Path) -> bool:
    if not about_index(path):
        return False
    with ZipFile(path) as index:
        return index.testzip() is None


def write_index(ancestry: Ancestry, path: Path, scratch: Path, model: str = "") -> None:
    """Write the index of all that is known of an ancestry. `model` is the checksum of its owner."""
    unknown = [*ancestry.unknown, *(text.model for text in ancestry.texts if not text.is_there)]
    with publish(path) as draft, ZipFile(draft, "w") as index:
        if texts := [text for text in ancestry.texts if text.is_there]:
            _add_layer(index, texts, scratch)
        for name, inherited in ancestry.indexes:
            if not _is_whole(inherited):
                unknown.append(name)
                continue
            with ZipFile(inherited) as other:
                for member in sorted({*other.namelist()} - {ABOUT, *index.namelist()}):
                    index.writestr(member, other.read(member))
        about = {"format": INDEX_FORMAT, "model": model, "unknown": list(dict.fromkeys(unknown))}
        index.writestr(ABOUT, json.dumps(about))


class Index:
    def __init__(self, path: Path, in_memory: bool = False) -> None:
        """`in_memory` suits many questions, and takes twice the file's size."""
        self._path = path
        with ZipFile(path) as index:
            self._members = [name for name in index.namelist() if name != ABOUT]
        self._held = {name: self._read(name) for name in self._members if in_memory}

    def _read(self, member: str) -> Hashes:
        with ZipFile(self._path) as index:
            return np.cumsum(np.frombuffer(index.read(member), _GAP), dtype=np.uint64)

    def has_seen(self, sides: Sequence[Lines]) -> Mask:
        """Return a mask of the pairs that repeat a training pair, or one of its sentences."""
        seen = np.zeros(len(sides[0]), bool)
        if not (len(seen) and self._members):
            return seen
        rows, keys = _keys(sides)
        shards = keys % _SHARDS
        for member in self._members:
            known = self._held[member] if self._held else self._read(member)
            if len(known):
                own = shards == int(member.rpartition("/")[2])
                asked = _shortened(keys[own], len(known))
                nearest = known.take(np.searchsorted(known, asked), mode="clip")
                seen[rows[own][nearest == asked]] = True
        return seen


def loaded(ancestry: Ancestry, scratch: Path) -> Index:
    """Return the index of an ancestry, held in memory."""
    with TemporaryDirectory(dir=scratch) as folder:
        write_index(ancestry, path := Path(folder, "index.zip"), Path(folder))
        return Index(path, in_memory=True)
