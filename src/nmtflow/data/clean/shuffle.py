"""Shuffles any number of pairs in fixed memory, by sorting them on a random key.

Each bucket on the disk takes one range of keys, so the order does not depend on their number.
Where duplicates are dropped, the key is a hash of the text, which brings them together.
"""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from nmtflow.data.block import DropReason, DropReasons
from nmtflow.data.clean import pairs
from nmtflow.data.clean.held_out import HeldOutSampler
from nmtflow.data.clean.pairs import Pairs, column, mix
from nmtflow.data.clean.stats import DropCount, Stats, count_drops
from nmtflow.data.lines import Hashes
from nmtflow.data.parallel import Workers
from nmtflow.runtime import console

BUCKET_BYTES = 24 << 20


@dataclass(frozen=True)
class Buckets:
    """The temporary files of a shuffle, each of which holds one range of keys."""

    paths: list[Path]
    sampler: HeldOutSampler
    drop_duplicates: bool
    batch_bytes: int
    """How many bytes of pairs are partitioned at once."""

    def _keys(self, batch: Pairs) -> Hashes:
        identity = 0 if self.drop_duplicates else column(batch, "id")
        return mix(self.sampler.random_keys(batch), identity)

    def _sorted(self, batch: Pairs, reasons: DropReasons) -> tuple[Pairs, Hashes, list[DropCount]]:
        """Return the kept pairs sorted by key, their keys, and the counts of the dropped ones."""
        rows = np.flatnonzero(reasons == DropReason.NONE)
        keys = self._keys(batch)[rows]
        order = np.argsort(keys, kind="stable")
        rows, keys = rows[order], keys[order]
        if self.drop_duplicates:
            repeats = np.flatnonzero(keys[1:] == keys[:-1]) + 1
            reasons[rows[repeats]] = DropReason.DUPLICATE
            rows, keys = np.delete(rows, repeats), np.delete(keys, repeats)
        return batch.take(rows), keys, count_drops(batch, reasons)

    def _partition(self, batch: Pairs, reasons: DropReasons) -> tuple[list[Pairs], list[DropCount]]:
        """Return the kept pairs of `batch` by bucket, and the counts of the dropped ones.

        Duplicates are dropped here already, so that a frequent one cannot fill a bucket.
        """
        kept, keys, dropped = self._sorted(batch, reasons)
        count = len(self.paths)
        starts = np.array([(number << 64) // count for number in range(count)], np.uint64)
        bounds = [*np.searchsorted(keys, starts).tolist(), len(keys)]
        return [kept[start:end] for start, end in pairwise(bounds)], dropped

    def _add(self, parts: list[Pairs]) -> None:
        """Append each of the parts that `_partition` made to its bucket."""
        # Opened anew each time, since there may be more buckets than a process may have open.
        for path, part in zip(self.paths, parts, strict=True):
            with path.open("ab") as file:
                if not file.tell():
                    file.write(part.schema.serialize())
                file.write(part.serialize())

    def _drained(self, path: Path) -> tuple[Pairs, list[DropCount]]:
        """Delete one bucket, and return its pairs in final order and the counts of duplicates."""
        batch = pa.concat_batches(list(pairs.read(path)))
        path.unlink()
        kept, _, dropped = self._sorted(batch, np.zeros(len(batch), np.uint8))
        return kept, dropped

    def fill(
        self,
        batches: Iterable[Pairs],
        find_drops: Callable[[Pairs], DropReasons],
        stats: Stats,
        workers: Workers,
    ) -> None:
        """Write the pairs that are not to be dropped to the buckets, and count the others."""

        def partition(waiting: list[Pairs]) -> tuple[list[Pairs], list[DropCount]]:
            batch = pa.concat_batches(waiting)
            waiting.clear()
            return self._partition(batch, find_drops(batch))

        for parts, dropped in workers.map(partition, pairs.regrouped(batches, self.batch_bytes)):
            self._add(parts)
            stats.add_drops(dropped)

    def drain(self, stats: Stats, workers: Workers) -> Iterator[Pairs]:
        """Yield the pairs in their shuffled order, and count the duplicates that are dropped."""
        with console.progress("shuffling", len(self.paths), "buckets") as advance:
            for batch, dropped in workers.map(self._drained, self.paths):
                stats.add_drops(dropped)
                yield batch
                advance(1)


@contextmanager
def buckets(
    folder: Path, size: int, sampler: HeldOutSampler, drop_duplicates: bool
) -> Iterator[Buckets]:
    """Provide buckets in `folder` for pairs of `size` bytes in all, and delete them afterwards."""
    shutil.rmtree(folder, ignore_errors=True)  # A killed attempt may have left it.
    folder.mkdir(parents=True)
    # A job's memory is several times the size of a batch, so a small corpus gets small batches.
    batch_bytes = min(BUCKET_BYTES, size // 8 + (1 << 20))
    # Beyond some hundreds, more buckets would mean writes too small for a network disk.
    count = max(min(size // batch_bytes, 256), size // (4 * batch_bytes)) + 1
    try:
        paths = [folder / str(number) for number in range(count)]
        yield Buckets(paths, sampler, drop_duplicates, batch_bytes)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
