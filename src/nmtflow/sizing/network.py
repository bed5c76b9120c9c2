"""The size of a model and of its batches, from the options that decide them."""

from dataclasses import dataclass
from typing import Any

from nmtflow.config.schema import Config
from nmtflow.sizing.profile import Profile

_SUBWORDS_PER_BYTE = 0.22


def _number(value: Any) -> float:
    """The largest value of an option. One that is no number is the trainer's to refuse."""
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
    batches_per_step: float
    bucket_pairs: float
    valid_steps: float
    loader_workers: int | None
    """For each process, if the user chose it."""

    @property
    def layers(self) -> float:
        return self.encoder_layers + self.decoder_layers

    @property
    def weights(self) -> float:
        attention = 4 * self.width**2 * (self.layers + self.decoder_layers)
        return self.width * (self.vocabulary + 2 * self.feed_forward * self.layers) + attention

    def pieces(self, processes: int) -> tuple[float, float]:
        """How many batches each process has in a step, and the tokens of one."""
        batches = self.batches_per_step / processes
        return max(1, batches), self.batch_tokens * min(1, batches)


def subwords(text_mb: float) -> float:
    """On one side of pairs of this size."""
    return _SUBWORDS_PER_BYTE * 1e6 * text_mb / 2


def network(config: Config, corpus: Profile) -> Network:
    written = config.train.onmt_options()
    option = {name: _number(value) for name, value in written.items()}
    # A small corpus runs out of merges. A character may end a word or not.
    vocabulary = min(config.bpe.merges, 1e6 * corpus.words) + 2e6 * corpus.characters
    workers = written.get("num_workers")
    line = subwords(corpus.pair_bytes / 1e6)
    return Network(
        vocabulary,
        option["hidden_size"],
        option["transformer_ff"],
        encoder_layers=option.get("layers", option["enc_layers"]),
        decoder_layers=option.get("layers", option["dec_layers"]),
        batch_tokens=option["batch_size"] * (2 * line if written["batch_type"] == "sents" else 1),
        batches_per_step=option["accum_count"],
        bucket_pairs=min(option["bucket_size"], 1e6 * corpus.pairs),
        valid_steps=option["valid_steps"],
        loader_workers=workers if isinstance(workers, int) and 0 <= workers < 1000 else None,
    )
