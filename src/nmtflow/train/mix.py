"""The `mix` step finds the corpus of each line that a model trains on, and each corpus's weight."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nmtflow.config import mixing
from nmtflow.config.schema import Filter
from nmtflow.data.corpora import Corpus
from nmtflow.data.names import Languages
from nmtflow.data.origins import ORIGIN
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
) -> None:
    """Write `mixture`, and the label of each line beside it.

    `entries` has the place in the config of each corpus's item.
    `names` and `weights` have one for each item.
    """
    found = (readers([each], Languages(*languages)) for each in corpora)
    entry_of = np.repeat(entries, [len(list(inside)) for inside in found])  # A zip holds several.
    most = np.array([each.max_pairs or 2**62 for each in weights])
    sizes = np.zeros(len(weights), np.int64)
    with (
        origins.open("rb") as given,
        publish(labels_of(mixture)) as draft,
        draft.open("wb") as file,
    ):
        for kept in _kept(texts, keep, limits):
            own = entry_of[np.fromfile(given, ORIGIN, len(kept))[kept]]
            # Train is shuffled by the seed, so its first pairs of a corpus are a seeded sample.
            file.write(((own + 1) * _within(own, most - sizes)).astype(LABEL).data)
            sizes += np.bincount(own, minlength=len(weights))
    listed = []
    parts = mixing.parts(weights, sizes.tolist())
    for name, weight, part in zip(names, weights, parts, strict=True):
        if (weight.share or weight.repeat) and not part.pairs:
            raise UserError(
                f"no pair of {name} is left to train on, so it cannot have its weight.\n"
                "stats.json says why. A pair that an earlier corpus has too counts as that one's."
            )
        console.log(f"{name}: {part.pairs:,} pairs, {part.repeat:.3g} times, {part.share:.1%}")
        listed.append({"name": name, **part._asdict()})
    about = {"asked": weights, "corpora": listed, "sha256": sha256(labels_of(mixture))}
    write_json(mixture, {"format": FORMAT, **about})
