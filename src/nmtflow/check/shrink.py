"""Shrinks a training for the rehearsal, by making every number small that cannot hide a fault.

A value outside its usual range is left as it is, so that the rehearsal meets it.
"""

from collections.abc import Callable
from typing import Any

from nmtflow.config.train import Train
from nmtflow.model.architecture import SHAPE_OPTIONS

STEPS = 2

_LAYERS = {"layers": 1, "enc_layers": 1, "dec_layers": 1}
_ABOVE_ZERO = {
    "transformer_ff": 32,
    "max_relative_positions": 8,
    "accum_count": 1,
    "bucket_size": 256,
    "learning_rate": 0.001,
    "learning_rate_decay": 0.5,
    "warmup_steps": 100,
    "start_decay_steps": 100,
    "decay_steps": 100,
    "early_stopping": 10,
    "valid_steps": 1,
    "report_every": 1,
    "save_checkpoint_steps": 1,
    "keep_checkpoint": 2,
    "src_seq_length": 1000,
    "tgt_seq_length": 1000,
    "src_vocab_size": 1000,
    "tgt_vocab_size": 1000,
}
_FROM_ZERO = {
    "max_grad_norm": 1,
    "num_workers": 0,
    "src_words_min_frequency": 0,
    "tgt_words_min_frequency": 0,
}
_SHARES = dict.fromkeys(["dropout", "attention_dropout", "label_smoothing"], 0.1) | {
    "adam_beta1": 0.9,
    "adam_beta2": 0.98,
}

# These must agree with the width or the heads, which then stay as they are.
_TIED_TO_WIDTH = {
    *("src_word_vec_size", "tgt_word_vec_size", "enc_hid_size", "dec_hid_size", "feat_vec_size"),
    *("both_embeddings", "src_embeddings", "tgt_embeddings"),
    *("pre_word_vecs_enc", "pre_word_vecs_dec"),
    *("rotary_dim", "num_kv", "alignment_heads"),
}
_WRITTEN = {"save_data"}


def _number(value: Any) -> float:
    """Read a number, which --config gives as text. Anything else fails every comparison."""
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return float("nan")


def _replaced(value: Any, small: float, usual: Callable[[float], bool]) -> Any:
    if isinstance(value, list):
        return [_replaced(item, small, usual) for item in value]
    return small if usual(_number(value)) else value


def _narrowed(options: dict[str, Any]) -> dict[str, int]:
    """Make the model narrow, but keep whether the heads divide the width and which is odd."""
    width, heads = _number(options["hidden_size"]), _number(options["heads"])
    tied = options.keys() & _TIED_TO_WIDTH or _number(options["word_vec_size"]) != width
    if tied or not (width > 0 and heads > 0) or width % heads:
        return {}
    fewer = 2 + int(heads) % 2
    narrow = fewer * (16 + int(width // heads) % 2)
    return {"heads": fewer, "hidden_size": narrow, "word_vec_size": narrow}


def shrunk(train: Train) -> dict[str, Any]:
    """Return the `train` section for the rehearsal."""
    options = train.trainer_options()
    batch = 256 if options["batch_type"] == "tokens" else 8
    counts = _ABOVE_ZERO | _LAYERS | {"batch_size": batch, "valid_batch_size": batch}
    ranges: list[tuple[dict[str, Any], Callable[[float], bool]]] = [
        (counts, lambda number: number > 0),
        (_FROM_ZERO, lambda number: number >= 0),
        (_SHARES, lambda number: 0 <= number < 1),
    ]
    small: dict[str, Any] = {name: f"{name}.out" for name in options.keys() & _WRITTEN}
    for table, usual in ranges:
        for name in options.keys() & table:
            small[name] = _replaced(options[name], table[name], usual)
    if train.on_gpu:  # What only a GPU can do.
        if "model_dtype" in options:
            small["model_dtype"] = "fp32"
        if options.get("optim") == "fusedadam" or "bit" in str(options.get("optim")):
            small["optim"] = "adam"
    paths = {name: str(path) for name, path in train.files_read().items()}
    if train.parent:  # Its shape is that of the parent in the rehearsal.
        own = {k: v for k, v in (train.options | small | paths).items() if k not in SHAPE_OPTIONS}
        kept = train.model_dump(include={"augment", "prefix"})
        return kept | {"steps": min(train.steps, STEPS), "gpus": 0, "options": own}
    chosen = train.options | small | _narrowed(options) | paths
    return {
        "preset": train.preset,
        "steps": STEPS,
        "gpus": 0,
        "augment": train.augment,
        "options": chosen,
    }
