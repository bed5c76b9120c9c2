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
from nmtflow.data.clean.draw import HeldOutSampler
from nmtflow.data.clean.leaks import Rows
from nmtflow.data.clean.pairs import Pairs, column, mix
from nmtflow.data.clean.stats import DropCount, Stats, count_drops
from nmtflow.data.lines import Hashes, Mask
from nmtflow.data.origins import REPEAT, Repeats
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

    def _sorted(self, batch: Pairs, rows: Rows) -> tuple[Rows, Hashes, Mask, Mask]:
        """Return these rows sorted by key, their keys, and masks of two kinds of duplicate.

        The first kind repeats a pair of its own corpus, and the second only one of another.
        """
        keys = self._keys(batch)[rows]
        order = np.argsort(keys, kind="stable")
        rows, keys = rows[order], keys[order]
        repeats, alike = np.zeros((2, len(rows)), bool)
        repeats[1:] = (keys[1:] == keys[:-1]) & self.drop_duplicates
        alike[1:] = np.diff(column(batch, "corpus")[rows]) == 0
        return rows, keys, repeats & alike, repeats & ~alike

    def _partition(self, batch: Pairs, reasons: DropReasons) -> tuple[list[Pairs], list[DropCount]]:
        """Return the kept pairs of `batch` by bucket, and the counts of the dropped ones.

        A corpus's own duplicates are dropped already, so that a frequent one cannot fill a bucket.
        """
        rows, keys, own, _ = self._sorted(batch, np.flatnonzero(reasons == DropReason.NONE))
        reasons[rows[own]] = DropReason.DUPLICATE
        kept, keys, dropped = batch.take(rows[~own]), keys[~own], count_drops(batch, reasons)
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

    def _drained(self, path: Path) -> tuple[Pairs, Repeats, list[DropCount]]:
        """Delete one bucket. Return its pairs in final order, their repeats and the duplicates."""
        batch = pa.concat_batches(list(pairs.read(path)))
        path.unlink()
        rows, _, own, others = self._sorted(batch, np.arange(len(batch)))
        kept, reasons = ~(own | others), np.zeros(len(batch), np.uint8)
        reasons[rows[~kept]] = DropReason.DUPLICATE
        repeats = np.zeros(np.count_nonzero(others), REPEAT)
        repeats["line"] = kept.cumsum()[others] - 1
        repeats["corpus"] = column(batch, "corpus")[rows[others]]
        return batch.take(rows[kept]), repeats, count_drops(batch, reasons)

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

    def drain(self, stats: Stats, workers: Workers) -> Iterator[tuple[Pairs, Repeats]]:
        """Yield the pairs in their shuffled order, and which later corpora have them too."""
        written = 0
        with console.progress("shuffling", len(self.paths), "buckets") as advance:
            for batch, repeats, dropped in workers.map(self._drained, self.paths):
                stats.add_drops(dropped)
                repeats["line"] += written
                written += len(batch)
                yield batch, repeats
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
