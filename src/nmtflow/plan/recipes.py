"""What `auto` chooses for a corpus. docs/training.md says where the rows come from.

The choices are part of the digests. A change to them, after a release, would train users' models
again, so it needs a new value of `defaults`.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from nmtflow.config.presets import PRESETS, Preset
from nmtflow.config.train import Train

_BYTES_PER_TOKEN = 8  # Of both sides' text, for each subword of one side.
_VALIDATIONS, _PATIENCE = 25, 6
_MERGES = {3_000: 1000, 15_000: 2000, 100_000: 4000, 500_000: 8000, 2_000_000: 16_000}
_MOST_MERGES, _MOST_MERGES_ON_CPU = 32_000, 8000


@dataclass(frozen=True)
class Recipe:
    """A model and its schedule. `model.steps` is the most that it trains, whatever the epochs."""

    preset: str
    model: Preset
    epochs: int
    options: dict[str, Any]


def _like(preset: str, epochs: int, options: dict[str, Any], **changes: Any) -> Recipe:
    return Recipe(preset, replace(PRESETS[preset], **changes), epochs, options)


_ON_CPUS = {"position_encoding": False, "max_relative_positions": 8, "attention_dropout": [0]}
_REGULARISED = {"subword_dropout": 0.1, "r_drop": 2}
_FEW = _like("tiny", 100, _ON_CPUS | _REGULARISED, dropout=0.1, steps=4200)
_WIDER = {"encoder_layers": 3, "decoder_layers": 2, "width": 192, "feed_forward": 384}
_MORE = _like(
    "tiny", 30, _ON_CPUS, **_WIDER, dropout=0.1, learning_rate=0.9, warmup_steps=500, steps=7800
)
_NARROW = {"encoder_layers": 4, "decoder_layers": 4, "width": 256, "warmup_steps": 2000}
_MANY = replace(_MORE, model=replace(_MORE.model, dropout=0, steps=12_000))
# OpenNMT-py also drops inside attention and the feed-forward layers. With a dropout of 0.3, the
# published recipes do not, or do so less.
_AS_FAIRSEQ = {"attention_dropout": [0], "activation_dropout": 0}
# Each recipe is for corpora of up to so many pairs.
_ON_CPU = {15_000: _FEW, 200_000: _MORE, math.inf: _MANY}
_ON_GPU = {
    15_000: replace(_FEW, model=replace(_FEW.model, steps=12_000)),
    100_000: _like("small", 150, _AS_FAIRSEQ | _REGULARISED, **_NARROW),
    1_000_000: _like("small", 80, _AS_FAIRSEQ, steps=100_000),
    20_000_000: _like("base", 40, {}, steps=200_000),
    math.inf: _like("big", 10, {"activation_dropout": 0.1}),
}


class CorpusSize(NamedTuple):
    """The training text, as far as it is known before any job has run."""

    pairs: int
    text_bytes: float

    @property
    def tokens(self) -> float:
        return self.text_bytes / _BYTES_PER_TOKEN


class Choice(NamedTuple):
    what: str
    value: str
    why: str


def rounded(number: float, digits: int = 2) -> int:
    return int(float(f"{number:.{digits}g}"))


def merges(size: CorpusSize, gpus: int) -> int:
    suited = next((n for most, n in _MERGES.items() if size.pairs <= most), _MOST_MERGES)
    return suited if gpus else min(suited, _MOST_MERGES_ON_CPU)


def _recipe(size: CorpusSize, gpus: int) -> Recipe:
    rows = _ON_GPU if gpus else _ON_CPU
    return next(recipe for most, recipe in rows.items() if size.pairs <= most)


def _preset(size: CorpusSize, gpus: int) -> Preset:
    """Return the recipe's model with a schedule that follows the steps in an epoch."""
    recipe = _recipe(size, gpus)
    model = recipe.model
    per_epoch = size.tokens / (model.batch_tokens * model.batches_per_step)
    steps = rounded(min(model.steps, max(recipe.epochs * per_epoch, 100)))
    return replace(
        model,
        steps=steps,
        warmup_steps=min(model.warmup_steps, rounded(steps / 5, 1)),
        valid_steps=rounded(min(max(steps / _VALIDATIONS, 50), 5000), 1),
    )


def _options(size: CorpusSize, gpus: int) -> dict[str, Any]:
    recipe = _recipe(size, gpus)
    options = _preset(size, gpus).options() | {"early_stopping": _PATIENCE}
    options |= recipe.options
    named = PRESETS[recipe.preset].options()
    return {name: value for name, value in options.items() if named.get(name) != value}


def written_out(train: Train, size: CorpusSize) -> Train:
    """Return the section with a named preset and its options in place of `auto`."""
    if train.preset != "auto":
        return train
    options = _options(size, train.gpus)
    if train.options.get("position_encoding"):  # OpenNMT-py refuses both kinds of position at once.
        options.pop("max_relative_positions", None)
    chosen = {"preset": _recipe(size, train.gpus).preset, "options": options | train.options}
    steps = {} if "steps" in train.model_fields_set else {"steps": _preset(size, train.gpus).steps}
    return train.model_copy(update=chosen | steps)


def choices(train: Train, size: CorpusSize) -> list[Choice]:
    """Return what `preset: auto` chose and why, without what the user has set."""
    if train.preset != "auto":
        return []
    recipe, model = _recipe(size, train.gpus), _preset(size, train.gpus)
    batch = model.batch_tokens * model.batches_per_step
    steps = written_out(train, size).steps
    per_epoch = size.tokens / batch
    epochs = steps / per_epoch
    limited = "more would gain little" if train.gpus else "more would take a CPU too long"
    by_option = {
        "hidden_size layers enc_layers dec_layers": Choice(
            "model",
            f"{model.encoder_layers} + {model.decoder_layers} layers of width {model.width}",
            "a larger one would learn this much text by heart"
            if train.gpus or recipe is _FEW
            else "a larger one would learn less in the time that a CPU has",
        ),
        "dropout r_drop subword_dropout": Choice(
            "dropout",
            f"{model.dropout}" + ", with subword dropout and R-Drop" * ("r_drop" in recipe.options),
            f"each pair is seen up to {math.ceil(epochs)} time{'s' * (epochs > 1)}",
        ),
        "batch_size accum_count batch_type": Choice(
            "batch",
            f"{batch:,} tokens",
            f"an epoch has about {rounded(per_epoch):,} steps",
        ),
        "warmup_steps": Choice(
            "warm-up",
            f"{model.warmup_steps:,} steps",
            f"it ends in epoch {math.ceil(model.warmup_steps / per_epoch)}"
            if model.warmup_steps < steps
            else "your `steps` end before it does, so the model will learn little",
        ),
        "valid_steps": Choice(
            "validation",
            f"every {model.valid_steps:,} steps",
            f"that gives about {math.ceil(steps / model.valid_steps)} of them",
        ),
        "early_stopping": Choice(
            "patience", f"{_PATIENCE} validations", "it stops when so many bring no new best"
        ),
        "steps": Choice(
            "steps",
            f"up to {model.steps:,}",
            limited if model.steps == recipe.model.steps else f"that is {recipe.epochs} epochs",
        ),
    }
    own = train.options.keys() | ({"steps"} & train.model_fields_set)
    return [choice for options, choice in by_option.items() if own.isdisjoint(options.split())]
