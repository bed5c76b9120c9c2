"""The `mix` step finds the corpus of each line that a model trains on, and each corpus's weight."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nmtflow.config import mixing
from nmtflow.config.schema import Filter
from nmtflow.data.corpora import Corpus
from nmtflow.data.names import Languages
from nmtflow.data.origins import ORIGIN, count_lines, repeats
from nmtflow.data.read.corpus import readers
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import publish, sha256, write_json
from nmtflow.tokenizers.length_filter import LengthFilter, blocks, kept_of
from nmtflow.tokenizers.moses_bpe import store
from nmtflow.train.mixture import FORMAT, LABEL, labels_of


def _kept(texts: list[Path], keep: list[Path], limits: Filter) -> Iterator[NDArray[np.bool_]]:
    """Yield, for some lines of the split's train at a time, whether the length filter kept each."""
    if keep:  # Moses' filter counts its own tokens, and has written down what it kept.
        marks = store.Reader(keep[0])
        yield from (marks.block("train", n) for n in range(len(marks.bounds("train")) - 1))
        return
    length_filter = LengthFilter("train", **dict(limits))
    for block in blocks(texts, None):
        yield kept_of(block, length_filter)


def _within(labels: NDArray[np.intp], room: NDArray[np.int64]) -> NDArray[np.bool_]:
    """Return which lines are among the first `room` of their label."""
    order = np.argsort(labels, kind="stable")
    rank = np.empty_like(order)
    rank[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return rank < room[labels]


def _ranks(weights: list[mixing.Weight], sizes: list[int]) -> NDArray[np.float64]:
    """Return how often, on average, each item of `corpora` would have a pair of its in an epoch."""
    parts = zip(mixing.parts(weights, sizes), sizes, strict=True)
    return np.array([part.repeat * (part.pairs / size) if size else 0 for part, size in parts])


def _give_to_heaviest(
    own: NDArray[np.intp],
    lines: NDArray[np.intp],
    others: NDArray[np.intp],
    ranks: NDArray[np.float64],
) -> None:
    """Give each of the `lines`, which one of the `others` has too, to the item that weighs most."""
    order = np.lexsort((-ranks[others], lines))
    lines, first = np.unique(lines[order], return_index=True)
    best = others[order[first]]
    is_heavier = ranks[best] > ranks[own[lines]]
    own[lines[is_heavier]] = best[is_heavier]


def mix(
    corpora: list[Corpus],
    entries: list[int],
    names: list[str],
    weights: list[mixing.Weight],
    languages: list[str],
    origins: Path,
    texts: list[Path],
    keep: list[Path],
    limits: Filter,
    mixture: Path,
    left_out: dict[str, list[int]] = {},  # noqa: B006 (never changed)
) -> None:
    """Write `mixture`, and the label of each line beside it.

    `entries` has the place in the config of each corpus's item.
    `names` and `weights` have one for each item. A pair that several items have counts as that of
    the one which has it most often in an epoch. For a run of several directions, `left_out` has
    the items that each direction of this pair of languages does without.
    """

    def by_direction(sizes: NDArray[Any]) -> dict[str, list[int]]:
        every = (left_out or {"": []}).items()
        return {name: [int(n) * (k not in out) for k, n in enumerate(sizes)] for name, out in every}

    found = (readers([each], Languages(*languages)) for each in corpora)
    entry_of = np.repeat(entries, [len(list(inside)) for inside in found])  # A zip holds several.
    most = np.array([each.max_pairs or 2**62 for each in weights])
    sizes = np.zeros(len(weights), np.int64)
    with_repeats = np.bincount(entry_of, count_lines(origins, len(entry_of)), len(weights))
    ranks = np.max([_ranks(weights, own) for own in by_direction(with_repeats).values()], axis=0)
    repeated, start = repeats(origins), 0
    lines, others = repeated["line"].astype(np.intp), entry_of[repeated["corpus"]]
    has_pairs = np.zeros(len(weights), bool)
    with (
        origins.open("rb") as given,
        publish(labels_of(mixture)) as draft,
        draft.open("wb") as file,
    ):
        for kept in _kept(texts, keep, limits):
            own = entry_of[np.fromfile(given, ORIGIN, len(kept))]
            here = slice(*lines.searchsorted([start, start + len(kept)]))
            rows, start = lines[here] - start, start + len(kept)
            has_pairs[own[kept]] = has_pairs[others[here][kept[rows]]] = True
            _give_to_heaviest(own, rows, others[here], ranks)
            own = own[kept]
            # Train is shuffled by the seed, so its first pairs of a corpus are a seeded sample.
            file.write(((own + 1) * _within(own, most - sizes)).astype(LABEL).data)
            sizes += np.bincount(own, minlength=len(weights))
    for place in (
        n for n in entries if (weights[n].share or weights[n].repeat) and not has_pairs[n]
    ):
        raise UserError(
            f"no pair of {names[place]} is left to train on, so it cannot have its weight.\n"
            "The report and stats.json say why its pairs were dropped."
        )
    listed: dict[str, list[dict[str, Any]]] = {}
    for direction, own_sizes in by_direction(sizes).items():
        for name, part in zip(names, mixing.parts(weights, own_sizes), strict=True):
            console.log(f"{name}: {part.pairs:,} pairs, {part.repeat:.3g} times, {part.share:.1%}")
            listed.setdefault(direction, []).append({"name": name, **part._asdict()})
    about = {
        "asked": weights,
        "corpora": next(iter(listed.values())),
        "sha256": sha256(labels_of(mixture)),
    }
    write_json(mixture, {"format": FORMAT, **about, **({"directions": listed} if left_out else {})})
