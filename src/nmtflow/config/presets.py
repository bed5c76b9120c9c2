"""The models and schedules that `train.preset` names. docs/training.md gives their sources."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from nmtflow.config.trainer_options import MUON

TRANSFORMER = {
    "encoder_type": "transformer",
    "decoder_type": "transformer",
    # CTranslate2 cannot convert the default, scaled-dot-flash.
    "self_attn_type": "scaled-dot",
    "position_encoding": True,
    "share_embeddings": True,
    "share_decoder_embeddings": True,
    "param_init": 0,
    "param_init_glorot": True,
    "adam_beta2": 0.98,
    "max_grad_norm": 1,
    "label_smoothing": 0.1,
    "batch_type": "tokens",
    "normalization": "tokens",
    "early_stopping": 10,
    "keep_checkpoint": 2,
    "tensorboard": True,
    # `filter` counts words. Their subwords can outrun the position encoding, which then crashes.
    "src_seq_length": 1000,
    "tgt_seq_length": 1000,
}
WITH_NOAM = {"optim": "adam", "decay_method": "noam"}
_LEAST_NOAM_FACTOR = 0.05
_MUON_RATE, _AT_WIDTH = 0.004, 192
# Adam needs so many times Muon's steps: in all, and to warm up.
_ADAMS_STEPS, _ADAMS_WARMUP = 2, 8


def is_noam_factor(rate: object) -> bool:
    """Whether a `learning_rate` is too high to be a rate. OpenNMT-py's examples all have such."""
    with suppress(ValueError):  # The trainer's own parser refuses that.
        return float(str(rate)) >= _LEAST_NOAM_FACTOR
    return False


def wants_noam(options: Mapping[str, Any]) -> bool:
    """Whether the user's options are meant for an optimizer and a schedule of OpenNMT-py's."""
    if "optim" in options:
        return bool(options["optim"] != MUON)
    return "decay_method" in options or is_noam_factor(options.get("learning_rate"))


def muon_rate(width: int) -> float:
    """Return the rate at which an update moves a layer's output equally far at any width."""
    return float(f"{_MUON_RATE * math.sqrt(_AT_WIDTH / width):.2g}")


@dataclass(frozen=True)
class Preset:
    encoder_layers: int
    decoder_layers: int
    width: int
    feed_forward: int
    heads: int
    dropout: float
    batch_tokens: int
    batches_per_step: int
    noam_factor: float
    warmup_steps: int
    bucket_size: int
    valid_steps: int
    steps: int
    more: dict[str, Any] = field(default_factory=dict)
    """Options that follow from none of the fields above."""
    weight_decay: float = 0.1

    def most_steps(self, noam: bool = False) -> int:
        return self.steps * (_ADAMS_STEPS if noam else 1)

    def _optimizer(self, noam: bool) -> dict[str, Any]:
        if noam:
            warmup = _ADAMS_WARMUP * self.warmup_steps
            return WITH_NOAM | {"learning_rate": self.noam_factor, "warmup_steps": warmup}
        return {
            "optim": MUON,
            "learning_rate": muon_rate(self.width),
            "warmup_steps": self.warmup_steps,
            "start_decay_steps": 10 * self.warmup_steps,
            "weight_decay": self.weight_decay,
            "sort_by_length": False,
        }

    def options(self, noam: bool = False) -> dict[str, Any]:
        """Return the OpenNMT-py options. None depends on `steps`, so a training can be extended."""
        return TRANSFORMER | {
            "enc_layers": self.encoder_layers,
            "dec_layers": self.decoder_layers,
            "hidden_size": self.width,
            "transformer_ff": self.feed_forward,
            "heads": self.heads,
            "dropout": [self.dropout],
            "attention_dropout": [min(self.dropout, 0.1)],
            "batch_size": self.batch_tokens,
            "valid_batch_size": self.batch_tokens,
            "accum_count": [self.batches_per_step],
            **self._optimizer(noam),
            "bucket_size": self.bucket_size,
            "valid_steps": self.valid_steps,
            "report_every": min(100, self.valid_steps // 4),
            "save_checkpoint_steps": max(1000, self.valid_steps),
            **self.more,
        }


# OpenNMT-py also drops inside attention and the feed-forward layers. With a dropout of 0.3, the
# published recipes do not, or do so less.
_AS_IWSLT = {"attention_dropout": [0], "activation_dropout": 0}
_AS_BIG = {"activation_dropout": 0.1}
FOR_CPUS = "tiny"
PRESETS = {
    FOR_CPUS: Preset(2, 1, 128, 256, 4, 0.0, 1024, 1, 0.7, 40, 8192, 100, 1500),
    "small": Preset(6, 6, 512, 1024, 4, 0.3, 4096, 1, 0.7, 500, 32768, 1000, 25_000, _AS_IWSLT),
    "base": Preset(6, 6, 512, 2048, 8, 0.1, 4096, 6, 1.0, 500, 65536, 2000, 50_000),
    "student": Preset(6, 2, 256, 1536, 8, 0.1, 4096, 1, 1.0, 250, 32768, 1000, 50_000),
    "big": Preset(6, 6, 1024, 4096, 16, 0.3, 2048, 12, 1.0, 500, 65536, 2000, 150_000, _AS_BIG),
}
