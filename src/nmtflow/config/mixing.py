"""Works out how often the pairs of each item of `corpora`, and of each direction, are drawn."""

from collections.abc import Sequence
from typing import NamedTuple


class Weight(NamedTuple):
    """What the config asks for one item of `corpora`."""

    repeat: float | None = None
    share: float | None = None
    max_pairs: int | None = None
    tagged: bool = False


class Part(NamedTuple):
    """What one item of `corpora` then gives to an epoch."""

    pairs: int
    """Its distinct pairs that are trained on."""
    repeat: float
    share: float
    tagged: bool


def parts(weights: Sequence[Weight], sizes: Sequence[int]) -> list[Part]:
    """Return each item's part, given its pairs. The others fill the share of one that has none.

    The items without a `share` decide the size of an epoch. If there are none, all the pairs do.
    """
    used = [min(size, each.max_pairs or size) for each, size in zip(weights, sizes, strict=True)]
    both = [(each, pairs) for each, pairs in zip(weights, used, strict=True) if pairs]
    shares = sum(each.share or 0 for each, _ in both)
    fixed = sum(pairs * (each.repeat or 1) for each, pairs in both if not each.share)
    whole = fixed / (1 - shares) if fixed else sum(used) / (shares or 1)
    repeats = [
        whole * each.share / (pairs or 1) if each.share else each.repeat or 1
        for each, pairs in zip(weights, used, strict=True)
    ]
    epoch = sum(pairs * repeat for pairs, repeat in zip(used, repeats, strict=True)) or 1
    return [
        Part(pairs, repeat * bool(pairs), pairs * repeat / epoch, each.tagged)
        for each, pairs, repeat in zip(weights, used, repeats, strict=True)
    ]


def shares(sizes: Sequence[float], temperature: float) -> list[float]:
    """Return each direction's share of the pairs. A higher temperature makes them more even."""
    evened = [size ** (1 / temperature) for size in sizes]
    total = sum(evened) or 1
    return [each / total for each in evened]


def boosts(sizes: Sequence[float], temperature: float) -> list[float]:
    """Return how many times as often each text's pairs are drawn as those of the largest text."""
    return [(max(sizes) / size) ** (1 - 1 / temperature) if size else 1 for size in sizes]
