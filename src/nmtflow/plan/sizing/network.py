"""The size of a model and of its batches, from the options that decide them."""

from dataclasses import dataclass
from typing import Any

from nmtflow.model.architecture import transformer_weights
from nmtflow.plan.sizing.formula import Workload

_SUBWORDS_PER_BYTE = 0.22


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
    parent_weights: float | None

    @property
    def layers(self) -> float:
        return self.encoder_layers + self.decoder_layers

    @property
    def weights(self) -> float:
        if self.parent_weights:
            return self.parent_weights
        layers = self.encoder_layers, self.decoder_layers
        return transformer_weights(self.width, self.feed_forward, *layers, self.vocabulary)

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
        parent_weights=parent.weights if parent else None,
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
