"""A job's memory and its time are each a sum of terms, which follow from the size of its work.

`benchmarks/fit.py` finds a coefficient for each term. A step that has not been fitted gives its
terms in MB and in seconds.
"""

import math
from dataclasses import astuple, dataclass, replace
from functools import cache, cached_property
from pathlib import Path

from nmtflow.config.schema import Config
from nmtflow.data.corpora import VALIDATION
from nmtflow.data.profile import Profile
from nmtflow.model.architecture import Architecture
from nmtflow.plan.recipes import CorpusSize
from nmtflow.runtime.files import read_json

FITTED = Path(__file__).with_name("fitted.json")

Terms = dict[str, float]
Coefficients = dict[str, Terms]
"""The coefficients of one step, under `mb` and `cpu_seconds`."""


def corpus_size(config: Config, corpus: Profile, used: float = 1) -> CorpusSize:
    """Return what is left of the corpora to train on, once dev and test are drawn."""
    pairs = round(used * max(0, round(1e6 * corpus.pairs) - sum(config.drawn.values())))
    return CorpusSize(pairs, pairs * corpus.pair_bytes)


@dataclass(frozen=True)
class Workload:
    """All that decides the cost of an experiment's jobs. It is known before any of them runs."""

    config: Config
    """Its `train` has a named preset in place of `auto`."""
    train: Profile
    own: dict[str, Profile]
    """The user's own dev and test sets."""
    shards: int
    size: int
    """The tokenizer's size: its merges or its pieces."""
    vocabulary: float
    """About how many subwords the model will have."""
    parent: Architecture | None = None
    parent_text: float = 0
    """The millions of bytes that the parent was trained on, where that text is known."""
    used: float = 1
    """The share of the training pairs that `max_pairs` leaves."""

    @property
    def corpus_size(self) -> CorpusSize:
        return corpus_size(self.config, self.train, self.used)

    @cached_property
    def corpus(self) -> Profile:
        """The training corpora and the user's own sets together."""
        parts = [self.train, *self.own.values()]
        sums = Profile(*map(sum, zip(*map(astuple, (Profile(), *parts)), strict=True)))
        return replace(sums, growth=max(part.growth for part in parts))

    @cached_property
    def held_out(self) -> dict[str, tuple[float, float]]:
        """The pairs and the bytes of dev, test and each extra test, in millions."""
        sizes = {name: (each.pairs, each.text) for name, each in self.own.items()}
        for name, size in self.config.drawn.items():
            pairs = min(size, 1e6 * self.train.pairs) / 1e6
            sizes[name] = pairs, pairs * self.train.pair_bytes
        return sizes

    @property
    def validation(self) -> tuple[float, float]:
        """The pairs and the bytes that a training validates on, in millions."""
        return self.held_out.get(VALIDATION) or self.held_out["dev"]

    @property
    def largest_set(self) -> float:
        """The pairs of the largest held-out set, in millions."""
        return max(pairs for pairs, _ in self.held_out.values())

    @property
    def references(self) -> int:
        """The most references that the config names for a set."""
        sets = (self.config.dev, self.config.test, *self.config.extra_tests.values())
        return max(1 if isinstance(each, int) else len(each.targets) or 1 for each in sets)

    @property
    def held_out_text(self) -> float:
        return sum(text for _, text in self.held_out.values())


@dataclass(frozen=True, kw_only=True)
class TextWorkload(Workload):
    """The work on one item of `corpora`. The other fields are those of the model that does it."""

    text: Profile
    sampled_block: int = 0
    """If the translations are sampled: the lines of which a shard has a multiple."""
    on_gpu: bool = False
    encoder_weights: float = 0
    """The millions of weights in a sentence encoder's layers."""
    encoder_embeddings: float = 0

    @cached_property
    def held_out(self) -> dict[str, tuple[float, float]]:
        """The largest shard, which costs as much to translate as a held-out set of its size."""
        pairs, block = self.text.pairs / self.shards, self.sampled_block / 1e6
        pairs = min(self.text.pairs, block * math.ceil(pairs / block)) if block else pairs
        return {"shard": (pairs, pairs * self.text.pair_bytes)}


@dataclass(frozen=True)
class Formula:
    """The terms of one job. Each fitted sum also has a constant, `base`."""

    threads: int
    mb: Terms
    cpu_seconds: Terms
    processes: int = 1
    """How many processes share the threads, where each has its own part of the work."""
    torch_processes: float = 1
    """How many Pythons import torch, if the step runs in the trainer's environment."""
    more_mb: float = 0
    more_seconds: float = 0
    """These two are for what the fitted jobs did not do."""

    @property
    def speed(self) -> float:
        """CPU seconds in a second. Two threads of one process were 1.1 to 1.8 times as fast."""
        return math.sqrt(self.threads * self.processes)


def text_blocks(text: float, threads: int) -> Terms:
    """Return the memory terms of streaming `text` MB, with further threads working ahead."""
    return {"blocks": min(text, 16), "blocks_ahead": min(text, 64) * (threads - 1)}


def total(terms: Terms, coefficients: Terms | None) -> float:
    if coefficients is None:
        return sum(terms.values())
    return sum(value * coefficients.get(name, 0) for name, value in (terms | {"base": 1}).items())


@cache
def fitted() -> dict[str, Coefficients]:
    """Return the coefficients of every step that has been fitted."""
    found: dict[str, Coefficients] = read_json(FITTED)
    return found
