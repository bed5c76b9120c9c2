"""This module draws the dev and test pairs by a seeded hash of their text.

Whether a pair is drawn thus depends on neither its position nor the order of the corpora.
"""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from nmtflow.data import pairs
from nmtflow.data.block import DropReason
from nmtflow.data.clean import Cleaner, LeakDetector
from nmtflow.data.lines import Hashes
from nmtflow.data.names import Languages
from nmtflow.data.pairs import SIDES, Pairs, column, mix
from nmtflow.runtime.errors import UserError


class HeldOutSampler:
    """This gives each pair a random key, by its text and the same in both directions."""

    def __init__(self, seed: int, languages: Languages) -> None:
        self._seed = xxh3_64_intdigest(str(seed).encode())
        self._sides = SIDES if languages.source.lower() < languages.target.lower() else SIDES[::-1]

    def random_keys(self, batch: Pairs) -> Hashes:
        """Return each pair's key. The pairs with the lowest keys are held out."""
        return mix(self._seed, *(column(batch, f"{side}_hash") for side in self._sides))


def _lowest(batches: list[Pairs], count: int, sampler: HeldOutSampler) -> Pairs:
    """Return the `count` pairs with the lowest keys, in order. Of equal pairs, the first counts."""
    together = pa.concat_batches(batches)
    _, first = np.unique(sampler.random_keys(together), return_index=True)
    return together.take(first[:count])


def _candidates(
    batches: Iterable[Pairs],
    count: int,
    hold_out: Sequence[bool],
    sampler: HeldOutSampler,
    cleaner: Cleaner,
) -> Pairs:
    """Return the `count` pairs with the lowest keys among the clean ones that may be held out."""
    allowed, held = np.array(hold_out, bool), list[Pairs]()
    highest = np.iinfo(np.uint64).max
    for batch in batches:
        is_low = sampler.random_keys(batch) <= highest
        eligible = batch.filter(allowed[column(batch, "corpus")] & is_low)
        held.append(eligible.filter(cleaner.drop_reasons(eligible) == DropReason.NONE))
        if sum(map(len, held)) > 1.5 * count:
            held = [_lowest(held, count, sampler)]
            if len(held[0]) == count:
                highest = int(sampler.random_keys(held[0])[-1])
    return _lowest(held, count, sampler) if held else pairs.empty()


def draw(
    batches: Iterable[Pairs],
    counts: Mapping[str, int],
    own: list[Pairs],
    hold_out: Sequence[bool],
    sampler: HeldOutSampler,
    cleaner: Cleaner,
) -> dict[str, Pairs]:
    """Return held-out sets of the sizes in `counts`, by name.

    Each set shares as little text as it can with the user's `own` sets and those drawn before it.
    """
    wanted = sum(counts.values())
    if not wanted:
        return {}
    spare = min(wanted + sum(map(len, own)), 20_000) + 2000
    left = _candidates(batches, wanted + spare, hold_out, sampler, cleaner)
    if len(left) < wanted or (len(left) == wanted and all(hold_out)):
        asked = " and ".join(f"`{name}` asks for {counts[name]:,}" for name in sorted(counts))
        which = "corpora" if all(hold_out) else "corpora without `hold_out: false`"
        raise UserError(
            f"{asked} pairs, but the {which} hold only {len(left):,} distinct, usable ones.\n"
            "Some must be left to train on: hold out fewer, or add corpora."
        )
    drawn: dict[str, Pairs] = {}
    # Test comes first, so that the size of dev has no bearing on it.
    for name in sorted(counts, reverse=True):
        order = np.argsort(LeakDetector([*own, *drawn.values()]).among(left), kind="stable")
        drawn[name] = left.take(order[: counts[name]])
        left = left.take(np.sort(order[counts[name] :]))
    return drawn
