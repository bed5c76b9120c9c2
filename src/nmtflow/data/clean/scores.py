"""A filter's score of each pair: the pairs that it gets, `run_filter`, and the stored scores.

`split` applies the limit. A pair is known by a hash of its text, so the files hold for any
experiment that has that pair.
"""

import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryFile
from typing import BinaryIO, NamedTuple, NoReturn

import numpy as np
from numpy.typing import NDArray

from nmtflow.data import lines
from nmtflow.data.block import DropReason
from nmtflow.data.clean import pairs
from nmtflow.data.clean.pairs import Pairs, column, mix
from nmtflow.data.corpora import Corpus, as_submitted
from nmtflow.data.lines import Hashes
from nmtflow.data.names import Languages
from nmtflow.data.read.corpus import normalize_block, readers
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import publish

FORMAT = 1
Scores = NDArray[np.float32]

_PAIRS_AT_ONCE = 2000

_LAST_BYTES_SHOWN = 2000


def keys_of(pairs: Pairs) -> Hashes:
    return mix(column(pairs, "source_hash"), column(pairs, "target_hash"))


def write(path: Path, scored: Iterable[tuple[Hashes, Scores]]) -> int:
    """Store the scores of one shard, and return their number."""
    parts = [(np.zeros(0, np.uint64), np.zeros(0, np.float32)), *scored]
    keys, scores = map(np.concatenate, zip(*parts, strict=True))
    with publish(path) as draft, draft.open("wb") as file:
        np.savez(file, format=FORMAT, keys=keys, scores=scores)
    return len(keys)


class PairScores:
    """The scores in the files of some shards."""

    def __init__(self, paths: Sequence[Path]) -> None:
        parts = []
        for path in paths:
            with np.load(path) as stored:
                parts.append((stored["keys"], stored["scores"]))
        keys, scores = map(np.concatenate, zip(*parts, strict=True))
        del parts
        order = np.argsort(keys, kind="stable")
        self._keys, self._scores = keys[order], scores[order]

    def of(self, pairs: Pairs) -> Scores:
        places = np.searchsorted(self._keys, keys := keys_of(pairs))
        if (places == len(self._keys)).any() or (self._keys[places] != keys).any():
            raise UserError(
                "the stored scores are not those of these corpora.\n"
                "Delete the folder data/work/scores, and run again."
            )
        found: Scores = self._scores[places]
        return found


class Batch(NamedTuple):
    keys: lines.Hashes
    sources: list[str]
    targets: list[str]

    def part(self, rows: slice) -> "Batch":
        return Batch(self.keys[rows], self.sources[rows], self.targets[rows])


def batches(
    corpora: list[Corpus], languages: list[str], shard: int = 1, shards: int = 1
) -> Iterator[Batch]:
    """Yield the usable pairs of one shard.

    A pair's text decides its shard, which is counted from 1.
    """
    both = Languages(*languages)
    waiting = Batch(np.zeros(0, np.uint64), [], [])
    with as_submitted(corpora):
        for reading in readers(corpora, both):
            for raw in reading.blocks(both, training=True):
                block = normalize_block(raw, training=True).block
                keys = keys_of(batch := pairs.of_block(0, block))
                own = (block.drop_reason == DropReason.NONE) & (keys % shards == shard - 1)
                sources, targets = (lines.to_strings(batch[s].filter(own)) for s in pairs.SIDES)
                keys = np.concatenate([waiting.keys, keys[own]])
                waiting = Batch(keys, waiting.sources + sources, waiting.targets + targets)
                while len(waiting.keys) >= _PAIRS_AT_ONCE:
                    yield waiting.part(slice(_PAIRS_AT_ONCE))
                    waiting = waiting.part(slice(_PAIRS_AT_ONCE, None))
    if waiting.sources:
        yield waiting


def _refuse(fault: str) -> NoReturn:
    raise UserError(
        f"`clean.command` {fault}\nIt gets a line of SOURCE, a tab and TARGET for each pair, and "
        "must write a line with 1 (keep) or 0 (drop) for each, in the same order."
    )


def _answers(output: BinaryIO, pairs: int) -> Scores:
    found = bytearray()
    for line in output:
        if line.strip() not in (b"0", b"1"):
            text = line.strip()[:80].decode(errors="replace")
            _refuse(f"wrote {text!r} on line {len(found) + 1:,}.")
        found.append(int(line))
    if len(found) != pairs:
        _refuse(f"gave {len(found):,} answers for {pairs:,} pairs.")
    return np.frombuffer(found, np.uint8).astype(np.float32)


def run(corpora: list[Corpus], languages: list[str], command: str, output: Path) -> None:
    output.parent.mkdir(parents=True, exist_ok=True)
    # Through files, so that the command may read everything before it answers, or stop early.
    with (
        TemporaryFile(dir=output.parent) as given,
        TemporaryFile(dir=output.parent) as answers,
        TemporaryFile(dir=output.parent) as errors,
    ):
        parts = [np.zeros(0, np.uint64)]
        for keys, sources, targets in batches(corpora, languages):
            parts.append(keys)
            given.write("".join(map("{}\t{}\n".format, sources, targets)).encode())
        given.seek(0)
        words = ["bash", "-o", "pipefail", "-c", command]
        status = subprocess.call(words, stdin=given, stdout=answers, stderr=errors)
        errors.seek(max(0, errors.seek(0, 2) - _LAST_BYTES_SHOWN))
        said = errors.read().decode(errors="replace").strip()
        if status:
            _refuse(f"failed with status {status}" + (f":\n{said}" if said else "."))
        answers.seek(0)
        kept = _answers(answers, len(keys := np.concatenate(parts)))
    write(output, [(keys, kept)])
    console.log(
        f"{said}\nThe command keeps {np.count_nonzero(kept):,} of {len(kept):,} pairs".strip()
    )
