"""Shuffles any number of pairs in fixed memory, by sorting them on a random key.

Each bucket on the disk takes one range of keys, so the order does not depend on their number.
Where duplicates are dropped, the key is a hash of the text, which brings them together.
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from nmtflow.corpus import pairs
from nmtflow.corpus.block import DropReason, DropReasons
from nmtflow.corpus.draw import HeldOutSampler
from nmtflow.corpus.lines import Hashes
from nmtflow.corpus.pairs import Pairs, column, mix
from nmtflow.corpus.stats import Entry, entries

BUCKET_BYTES = 24 << 20


def places(batch: Pairs) -> Hashes:
    """A number for each pair that no other pair has."""
    corpus, line = (column(batch, name).astype(np.uint64) for name in ("corpus", "line"))
    return corpus << np.uint64(40) | line


@dataclass(frozen=True)
class Buckets:
    paths: list[Path]
    sampler: HeldOutSampler
    drop_duplicates: bool
    run_bytes: int
    """How much to deal at once."""

    def _keys(self, batch: Pairs) -> Hashes:
        return mix(self.sampler.random_keys(batch), 0 if self.drop_duplicates else places(batch))

    def _sorted(self, batch: Pairs, drop_reasons: DropReasons) -> tuple[Pairs, Hashes, list[Entry]]:
        rows = np.flatnonzero(drop_reasons == DropReason.NONE)
        keys = self._keys(batch)[rows]
        order = np.argsort(keys, kind="stable")
        rows, keys = rows[order], keys[order]
        if self.drop_duplicates:
            repeats = np.flatnonzero(keys[1:] == keys[:-1]) + 1
            drop_reasons[rows[repeats]] = DropReason.DUPLICATE
            rows, keys = np.delete(rows, repeats), np.delete(keys, repeats)
        return batch.take(rows), keys, entries(batch, drop_reasons)

    def deal(self, batch: Pairs, drop_reasons: DropReasons) -> tuple[list[Pairs], list[Entry]]:
        """The kept pairs, by bucket. Duplicates go here too, lest a frequent one fill a bucket."""
        kept, keys, dropped = self._sorted(batch, drop_reasons)
        count = len(self.paths)
        starts = np.array([(number << 64) // count for number in range(count)], np.uint64)
        bounds = [*np.searchsorted(keys, starts).tolist(), len(keys)]
        return [kept[start:end] for start, end in pairwise(bounds)], dropped

    def add(self, dealt: list[Pairs]) -> None:
        # Opened anew each time, since there may be more buckets than a process may have open.
        for path, part in zip(self.paths, dealt, strict=True):
            with path.open("ab") as file:
                if not file.tell():
                    file.write(pairs.SCHEMA.serialize())
                file.write(part.serialize())

    def empty(self, path: Path) -> tuple[Pairs, list[Entry]]:
        """One bucket's pairs in their final order."""
        batch = pa.concat_batches(list(pairs.read(path)))
        path.unlink()
        kept, _, dropped = self._sorted(batch, np.zeros(len(batch), np.uint8))
        return kept, dropped


@contextmanager
def buckets(
    folder: Path, size: int, sampler: HeldOutSampler, drop_duplicates: bool
) -> Iterator[Buckets]:
    """For pairs of `size` bytes in all."""
    shutil.rmtree(folder, ignore_errors=True)  # What a killed try left.
    folder.mkdir(parents=True)
    # A job holds several times one run, which a small corpus need not pay for.
    run = min(BUCKET_BYTES, size // 8 + (1 << 20))
    # Beyond some hundreds, more buckets would mean writes too small for a network disk.
    count = max(min(size // run, 256), size // (4 * run)) + 1
    try:
        paths = [folder / str(number) for number in range(count)]
        yield Buckets(paths, sampler, drop_duplicates, run)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
