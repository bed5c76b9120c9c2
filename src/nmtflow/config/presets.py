"""The models and schedules that `train.preset` names. docs/training.md gives their sources."""

from dataclasses import dataclass, field
from typing import Any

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
    "optim": "adam",
    "adam_beta2": 0.98,
    "decay_method": "noam",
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
    learning_rate: float
    warmup_steps: int
    bucket_size: int
    valid_steps: int
    steps: int
    more: dict[str, Any] = field(default_factory=dict)
    """Options that follow from none of the fields above."""

    def options(self) -> dict[str, Any]:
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
            "learning_rate": self.learning_rate,
            "warmup_steps": self.warmup_steps,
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
    FOR_CPUS: Preset(2, 1, 128, 256, 4, 0.0, 1024, 1, 0.7, 300, 8192, 100, 3000),
    "small": Preset(6, 6, 512, 1024, 4, 0.3, 4096, 1, 0.7, 4000, 32768, 1000, 50_000, _AS_IWSLT),
    "base": Preset(6, 6, 512, 2048, 8, 0.1, 4096, 6, 1.0, 4000, 65536, 2000, 100_000),
    "student": Preset(6, 2, 256, 1536, 8, 0.1, 4096, 1, 1.0, 2000, 32768, 1000, 100_000),
    "big": Preset(6, 6, 1024, 4096, 16, 0.3, 2048, 12, 1.0, 4000, 65536, 2000, 300_000, _AS_BIG),
}
