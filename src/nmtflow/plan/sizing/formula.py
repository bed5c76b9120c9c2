"""A job's memory and its time are each a sum of terms, which follow from the size of its work.

`benchmarks/fit.py` finds a coefficient for each term. A step that has not been fitted gives its
terms in MB and in seconds.
"""

import math
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

from nmtflow.config.schema import ResolvedConfig
from nmtflow.config.trainer_options import MUON
from nmtflow.data.ancestry import Ancestry
from nmtflow.data.corpora import VALIDATION
from nmtflow.data.profile import Profile, together
from nmtflow.model.architecture import Architecture, transformer_weights
from nmtflow.runtime.files import read_json

FITTED = Path(__file__).with_name("fitted.json")
_BYTES_PER_TOKEN = 8  # Of both sides' text, for each subword of one side.

Terms = dict[str, float]
Coefficients = dict[str, Terms]
"""The coefficients of one step, under `mb` and `cpu_seconds`."""
_SUBWORDS_PER_BYTE = 0.22
_INDEXING_SECONDS, _INDEX_BYTES = 0.15, 0.1  # For each MB of text, and for each byte.


class CorpusSize(NamedTuple):
    """The training text, as far as it is known before any job has run."""

    pairs: int
    text_bytes: float

    @property
    def tokens(self) -> float:
        return self.text_bytes / _BYTES_PER_TOKEN


def corpus_size(drawn: dict[str, int], corpus: Profile, used: float = 1) -> CorpusSize:
    """Return what is left of the corpora to train on, once dev and test are drawn."""
    pairs = round(used * max(0, round(1e6 * corpus.pairs) - sum(drawn.values())))
    return CorpusSize(pairs, pairs * corpus.pair_bytes)


@dataclass(frozen=True)
class Workload:
    """All that decides the cost of an experiment's jobs. It is known before any of them runs."""

    config: ResolvedConfig
    train: Profile
    own: dict[str, Profile]
    """The user's own dev and test sets. For several directions: each set of them all, even if it
    is drawn."""
    shards: int
    size: int
    """The tokenizer's size: its merges or its pieces."""
    vocabulary: float
    """About how many subwords the model will have."""
    parent: Architecture | None = None
    ancestry: Ancestry = Ancestry()  # noqa: RUF009 (it is frozen)
    """All the text that its model learns from, also through parents and teachers."""
    avoided: Ancestry = Ancestry()  # noqa: RUF009
    """The text from which its split draws no dev or test."""
    used: float = 1
    """The share of the training pairs that `max_pairs` leaves, times the directions of each."""
    held_in_all: float = 0
    """The bytes that all pairs of a project's languages hold out, if it has several."""
    systems: int = 1
    """How many runs and external systems the project compares."""
    on_gpu: bool = False
    """Whether the shards of the text that it translates get a GPU."""

    @property
    def corpus_size(self) -> CorpusSize:
        return corpus_size(self.config.drawn, self.train, self.used)

    @cached_property
    def corpus(self) -> Profile:
        """The training corpora and the user's own sets together."""
        return together([self.train, *self.own.values()])

    @cached_property
    def held_out(self) -> dict[str, tuple[float, float]]:
        """The pairs and the bytes of dev, test and each extra test, in millions."""
        sizes = {name: (each.pairs, each.text) for name, each in self.own.items()}
        for name, size in self.config.drawn.items():
            pairs = min(size, 1e6 * self.train.pairs) / 1e6
            sizes.setdefault(name, (pairs, pairs * self.train.pair_bytes))
        return sizes

    @property
    def validation(self) -> tuple[float, float]:
        """The pairs and the bytes that a training validates on, in millions."""
        return self.held_out.get(VALIDATION) or self.held_out.get("dev", (0, 0))

    @property
    def largest_set(self) -> float:
        """The pairs of the largest held-out set, in millions."""
        return max((pairs for pairs, _ in self.held_out.values()), default=0)

    @property
    def references(self) -> int:
        """The most references that the config names for a set."""
        sets = (self.config.dev, self.config.test, *self.config.extra_tests.values())
        return max(1 if isinstance(each, int) else len(each.targets) or 1 for each in sets)

    @property
    def held_out_text(self) -> float:
        return sum(text for _, text in self.held_out.values())


@dataclass(frozen=True, kw_only=True)
class CorpusWorkload(Workload):
    """The work on one item of `corpora`. The other fields are those of the model that does it."""

    text: Profile
    sampled_block: int = 0
    """If the translations are sampled: the lines of which a shard has a multiple."""
    encoder_weights: float = 0
    """The millions of weights in a sentence encoder's layers."""
    encoder_embeddings: float = 0
    largest_document: float = 0
    """The text of the largest pair of documents, which one job must hold."""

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


def indexing(ancestry: Ancestry) -> tuple[float, float]:
    """Return the CPU seconds that the index of an ancestry takes to write, and its MB."""
    seconds = _INDEXING_SECONDS * ancestry.text_mb + ancestry.index_mb / 50
    return seconds, _INDEX_BYTES * ancestry.text_mb + ancestry.index_mb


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


def _number(value: Any) -> float:
    """Return the largest value of an option. One that is no number is the trainer's to refuse."""
    try:
        largest = max(float(item) for item in (value if isinstance(value, list) else [value]))
    except (TypeError, ValueError, OverflowError):
        return 1.0
    return largest if 1 <= largest < 1e12 else 1.0


@dataclass(frozen=True)
class Network:
    vocabulary: float
    width: float
    feed_forward: float
    encoder_layers: float
    decoder_layers: float
    batch_tokens: float
    passes: int
    """How often each batch goes through the model. R-Drop does both passes at once."""
    batches_per_update: float
    bucket_pairs: float
    valid_steps: float
    warmup_steps: float
    loader_workers: int | None
    """For each process, if the user chose it."""
    parent: Architecture | None
    has_muon: bool

    @property
    def layers(self) -> float:
        return self.encoder_layers + self.decoder_layers

    @property
    def weights(self) -> float:
        if self.parent:
            return self.parent.weights
        layers = self.encoder_layers, self.decoder_layers
        return transformer_weights(self.width, self.feed_forward, *layers, self.vocabulary)

    @property
    def trained(self) -> float:
        """The weights that its training changes."""
        return self.parent.trained_weights if self.parent else self.weights

    @property
    def read_for_each_token(self) -> int:
        return self.parent.read_for_each_token if self.parent else 1

    @property
    def muon_products(self) -> float:
        """What Muon's work in one step is proportional to."""
        layers = self.encoder_layers, self.decoder_layers
        return (
            self.has_muon * self.width * transformer_weights(self.width, self.feed_forward, *layers)
        )

    def per_process(self, processes: int) -> tuple[float, float]:
        """Return how many batches each process has in an update, and the tokens of one."""
        batches = self.batches_per_update / processes
        return max(1, batches), self.passes * self.batch_tokens * min(1, batches)


def subwords(text_mb: float) -> float:
    """Return about how many subwords one side has, of pairs of this size."""
    return _SUBWORDS_PER_BYTE * 1e6 * text_mb / 2


def network(work: Workload) -> Network:
    corpus, written = work.train, work.config.train.trainer_options()
    option = {name: _number(value) for name, value in written.items()}
    if parent := work.parent:
        option |= {"hidden_size": parent.width, "transformer_ff": parent.feed_forward}
        option |= {"enc_layers": parent.encoder_layers, "dec_layers": parent.decoder_layers}
    workers = written.get("num_workers")
    line = subwords(corpus.pair_bytes / 1e6)
    return Network(
        work.vocabulary,
        option["hidden_size"],
        option["transformer_ff"],
        encoder_layers=option.get("layers", option["enc_layers"]),
        decoder_layers=option.get("layers", option["dec_layers"]),
        batch_tokens=option["batch_size"] * (2 * line if written["batch_type"] == "sents" else 1),
        passes=2 if written.get("r_drop") else 1,
        batches_per_update=option["accum_count"],
        bucket_pairs=min(option["bucket_size"], 1e6 * corpus.pairs),
        valid_steps=option["valid_steps"],
        warmup_steps=option["warmup_steps"],
        loader_workers=workers if isinstance(workers, int) and 0 <= workers < 1000 else None,
        parent=parent,
        has_muon=written.get("optim") == MUON,
    )


def effective_updates(work: Workload, net: Network) -> float:
    """Count the validations too, in which a token costs a third of what it does in training."""
    updates = work.config.train.steps
    validation = subwords(work.validation[1]) / 3
    validation /= max(1, net.batch_tokens * net.batches_per_update)
    return updates + validation * (1 + updates // net.valid_steps)


def bucket_mb(work: Workload, net: Network) -> float:
    """Return the memory of one bucket: its lines, and what Python adds to each."""
    return net.bucket_pairs * (work.train.pair_bytes + 120) / 1e6
