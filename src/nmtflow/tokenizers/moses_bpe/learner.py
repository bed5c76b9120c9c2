"""This module chooses BPE merges as subword-nmt does: by frequency, and in a tie the largest."""

from collections.abc import Iterator
from heapq import heappop, heappush
from typing import Any

import numpy as np

from nmtflow.tokenizers.moses_bpe.store import Array
from nmtflow.tokenizers.moses_bpe.symbols import SymbolPairs, Symbols

_MIN_COUNT = 2
_FLIP = bytes(max(254 - byte, 0) for byte in range(256))  # UTF-8 has no byte 255.


def _falling(name: str) -> bytes:
    """Return a key that sorts names from the largest down, and a name before its own prefixes."""
    return name.encode().translate(_FLIP) + b"\xff"


def learn(symbols: Symbols, weights: Array) -> Iterator[tuple[str, str]]:
    """Make one merge after another, and yield each. `weights` has the count of each cell's word.

    A pair's count only falls, so the heap holds upper bounds, and a pair is counted again when it
    reaches the top. The rarer pairs of a symbol wait behind one entry, and most never leave it.
    """
    keys = list(map(_falling, symbols.names))
    heap: list[tuple[Any, ...]] = []

    def admit(pairs: SymbolPairs, counts: Array, under: int = 0) -> None:
        """Push the most frequent of the pairs that still wait, and one entry for the rest."""
        waiting = counts * (counts < under) if under else counts
        least = max(waiting.item(waiting.argmax()) * 3 // 4, _MIN_COUNT)
        for index in (waiting >= least).nonzero()[0].tolist():
            left, right, joints = pairs.pair(index)
            heappush(heap, (-counts.item(index), keys[left], keys[right], left, right, joints))
        if least > _MIN_COUNT:
            heappush(heap, (1 - least, b"", pairs.symbol, pairs, counts, least))

    def add(pairs: SymbolPairs) -> None:
        if len(pairs.others):
            counts = np.add.reduceat(weights.take(pairs.joints), pairs.bounds[:-1], dtype=np.int64)
            admit(pairs, counts)

    for pairs in symbols.first_pairs():
        add(pairs)
    while heap:
        entry = heappop(heap)
        if not entry[1]:
            admit(*entry[3:])
            continue
        bound, left_key, right_key, left, right, joints = entry
        joints = symbols.intact(left, right, joints)
        count = int(np.add.reduce(weights[joints], dtype=np.int64))
        if count == -bound:
            pairs = symbols.merge(left, right, joints)
            keys.append(_falling(symbols.names[-1]))
            add(pairs)
            yield symbols.names[left], symbols.names[right]
        elif count >= _MIN_COUNT:
            heappush(heap, (-count, left_key, right_key, left, right, symbols.compact(joints)))
