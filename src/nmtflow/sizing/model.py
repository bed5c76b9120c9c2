"""Requests of the steps from training on."""

import math
from dataclasses import dataclass
from typing import Any

from nmtflow.config.schema import Config
from nmtflow.sizing.request import Request

_TORCH_MB = 700
_CUDA_MB = 3000
_LOADER_WORKERS = 2
_CHARACTERS = 1000  # The vocabulary beyond the merges.

# Sustained operations a second, set low: a job that runs out of time loses its training.
_CPU_THREAD_FLOPS = 1e10
_GPU_FLOPS = 1e13
_GPU_STEP_OVERHEAD_SECONDS = 0.1


@dataclass(frozen=True)
class _Model:
    weights: float
    activations_per_token: float
    batch_tokens: float
    batches_per_step: float
    bucket_size: float

    @property
    def weights_mb(self) -> float:
        return 4e-6 * self.weights


def _number(value: Any) -> float:
    """The largest value of an option. One that is no number is the trainer's to refuse."""
    try:
        largest = max(float(item) for item in (value if isinstance(value, list) else [value]))
    except (TypeError, ValueError, OverflowError):
        return 1.0
    return largest if 1 <= largest < 1e12 else 1.0


def _model(config: Config) -> _Model:
    option = {name: _number(value) for name, value in config.train.onmt_options().items()}
    width, inner = option["hidden_size"], option["transformer_ff"]
    encoder, decoder = (option.get("layers", option[name]) for name in ("enc_layers", "dec_layers"))
    vocabulary = config.bpe.merges + _CHARACTERS
    attention, feed_forward = 4 * width**2, 2 * width * inner
    return _Model(
        weights=vocabulary * width
        + encoder * (attention + feed_forward)
        + decoder * (2 * attention + feed_forward),
        activations_per_token=8 * vocabulary + (encoder + decoder) * (30 * width + 4 * inner),
        batch_tokens=option["batch_size"],
        batches_per_step=option["accum_count"],
        bucket_size=option["bucket_size"],
    )


def _request(threads: int, mem_mb: float, minutes: float, gpus: int = 0) -> Request:
    return Request(threads, 100 * math.ceil(mem_mb / 100), math.ceil(minutes), gpus)


def _train(config: Config, model: _Model) -> Request:
    train = config.train
    flops = 6 * model.weights * model.batch_tokens * model.batches_per_step
    loader_mb = 0.01 * model.bucket_size
    if train.gpus and train.device != "cpu":
        threads = 1 + _LOADER_WORKERS
        seconds = flops / _GPU_FLOPS + _GPU_STEP_OVERHEAD_SECONDS * model.batches_per_step
        # Training and validation each start their own workers.
        mem_mb = _CUDA_MB + 4 * model.weights_mb + _LOADER_WORKERS * (2 * _TORCH_MB + 2 * loader_mb)
    else:
        threads = 2 if train.preset == "tiny" else 4
        seconds = flops / (_CPU_THREAD_FLOPS * math.sqrt(threads))
        activations_mb = 4e-6 * model.activations_per_token * model.batch_tokens
        mem_mb = _TORCH_MB + 6 * model.weights_mb + activations_mb + 2 * loader_mb
    return _request(threads, mem_mb, 10 + train.steps * seconds / 60, train.gpus)


def requests(config: Config, text_bytes: int) -> dict[str, Request]:
    """By rule name, for training corpora of `text_bytes` once unpacked, both sides together."""
    model = _model(config)
    # The size of a user's own set is not known before it is read.
    sets = [config.dev, config.test, *config.extra_tests.values()]
    lines = sum(size if isinstance(size, int) else 5000 for size in sets)
    decoding_flops = 2 * model.weights * 60 * config.translate.beam * lines
    threads = 2 if config.train.preset == "tiny" else 4
    truecaser_mb = 0.01 * math.sqrt(text_bytes)
    return {
        "learn_spacing": _request(1, 500, 10),
        "train": _train(config, model),
        "export": _request(1, _TORCH_MB + 8 * model.weights_mb, 15),
        "translate": _request(
            threads,
            600 + truecaser_mb + 2 * model.weights_mb + 50 * threads * config.translate.beam,
            10 + decoding_flops / (_CPU_THREAD_FLOPS * threads) / 60,
        ),
        "score": _request(1, 300 + 0.06 * lines, 10),
        "report": _request(1, 200, 5),
    }
