"""What `auto` chooses for a model that trains from scratch. docs/training.md gives the sources."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from nmtflow.config.presets import FOR_CPUS, PRESETS, Preset, wants_noam
from nmtflow.config.section import as_list
from nmtflow.config.train import ResolvedTrain, Train, lora_settings
from nmtflow.plan.sizing.formula import CorpusSize

_VALIDATIONS, _PATIENCE = 25, 6
_LATE, _MOST_REPEATS_IF_LATE = "start_dropout_steps", 2
_DROPOUTS = ("dropout", "attention_dropout", "activation_dropout", "r_drop")
_MERGES = {3_000: 1000, 15_000: 2000, 100_000: 4000, 500_000: 8000, 2_000_000: 16_000}
_MOST_MERGES, _MOST_MERGES_ON_CPU = 32_000, 8000


@dataclass(frozen=True)
class Recipe:
    """A model and its schedule. `model.steps` is the most that it trains, whatever the epochs."""

    preset: str
    model: Preset
    epochs: int
    options: dict[str, Any]
    epochs_without_dropout: int = 0
    """Until a model begins to learn its text by heart, dropout only slows it (Liu et al. 2023)."""


def _like(preset: str, epochs: int, options: dict[str, Any], **changes: Any) -> Recipe:
    return Recipe(preset, replace(PRESETS[preset], **changes), epochs, options)


_ON_CPUS: dict[str, Any] = {"position_encoding": False, "max_relative_positions": 8}
_ON_CPUS |= {"attention_dropout": [0], "activation_dropout": 0}
_REGULARISED = {"subword_dropout": 0.1, "r_drop": 2}
_SMALL = {"encoder_layers": 3, "decoder_layers": 2, "feed_forward": 384, "batch_tokens": 2048}
_FEW = _like(
    "tiny", 50, _ON_CPUS | _REGULARISED, **_SMALL, dropout=0.15, weight_decay=0.5, steps=1500
)
_WIDER = _SMALL | {"encoder_layers": 4, "width": 192, "feed_forward": 512, "noam_factor": 0.9}
_WIDER |= {"warmup_steps": 60, "bucket_size": 32768}
_MORE = _like("tiny", 20, _ON_CPUS, **_WIDER, dropout=0.2, weight_decay=0.25, steps=3000)
_NARROW = {"encoder_layers": 4, "decoder_layers": 4, "width": 256, "warmup_steps": 250}
# Each recipe is for corpora of up to so many pairs.
_ON_CPU = {
    15_000: _FEW,
    200_000: replace(_MORE, epochs_without_dropout=5),
    math.inf: _like("tiny", 20, _ON_CPUS, **_WIDER, dropout=0, steps=4600),
}
_ON_GPU = {
    15_000: replace(_FEW, model=replace(_FEW.model, steps=6000)),
    100_000: _like("small", 75, _REGULARISED, **_NARROW, weight_decay=0.25),
    1_000_000: _like("small", 40, {}, steps=50_000),
    20_000_000: _like("base", 20, {}, steps=100_000),
    math.inf: _like("big", 5, {}),
}


class Choice(NamedTuple):
    """One choice as the plan and the report explain it."""

    what: str
    value: str
    why: str


def rounded(number: float, digits: int = 2) -> int:
    return int(float(f"{number:.{digits}g}"))


def merges(size: CorpusSize, for_gpus: bool) -> int:
    suited = next((n for most, n in _MERGES.items() if size.pairs <= most), _MOST_MERGES)
    return suited if for_gpus else min(suited, _MOST_MERGES_ON_CPU)


def _values(preset: str, steps: int, options: dict[str, Any]) -> dict[str, Any]:
    return {"train.preset": preset, "train.steps": steps, "train.options": options}


def from_scratch(
    train: Train, size: CorpusSize, for_gpus: bool, directions: int = 1
) -> dict[str, Any]:
    """Return the keys of `train` that follow from a preset, or from the corpus if it is `auto`.

    `size` is that of all directions together. A CPU's few steps are doubled for several.
    """
    noam = wants_noam(train.options)
    if train.preset != "auto":
        model = PRESETS[train.preset]
        return _values(train.preset, model.most_steps(noam), model.options(noam))
    rows = _ON_GPU if for_gpus else _ON_CPU
    recipe = next(recipe for most, recipe in rows.items() if size.pairs <= most)
    model = recipe.model
    per_epoch = size.tokens / (model.batch_tokens * model.batches_per_step)
    most = model.steps * (2 if directions > 1 and not for_gpus else 1)
    model = replace(model, steps=rounded(min(most, max(recipe.epochs * per_epoch, 100))))
    steps = model.most_steps(noam)
    model = replace(model, valid_steps=rounded(min(max(steps / _VALIDATIONS, 20), 5000), 1))
    options = model.options(noam) | {"early_stopping": _PATIENCE} | recipe.options
    if recipe.epochs_without_dropout:
        options[_LATE] = rounded(recipe.epochs_without_dropout * per_epoch)
    options["warmup_steps"] = min(options["warmup_steps"], rounded(steps / 5, 1))
    return _values(recipe.preset, steps, options)


def _step_size(options: Mapping[str, Any]) -> tuple[str, float]:
    with suppress(ValueError, TypeError, IndexError):  # The trainer's own parser refuses that.
        batch, batches = (as_list(options[name])[-1] for name in ("batch_size", "accum_count"))
        return options["batch_type"], float(batch) * float(batches)
    return "", 0


def with_timely_dropout(chosen: Mapping[str, Any], train: Train, repeats: float) -> dict[str, Any]:
    """Let dropout start at once if it is the user's, or if the late start counts other epochs.

    Weights and the temperature show some pair `repeats` times in an epoch.
    """
    options = dict(chosen["train.options"])
    if _LATE in options and (
        any(any(as_list(train.options.get(name, 0))) for name in _DROPOUTS)
        or _step_size(options | train.options) != _step_size(options)
        or repeats > _MOST_REPEATS_IF_LATE
    ):
        del options[_LATE]
    return {**chosen, "train.options": options}


def resolved(train: Train, chosen: Mapping[str, Any], gpus: int) -> ResolvedTrain:
    """Return the section with the `chosen` value of each key that the user has left open."""
    options = dict(chosen["train.options"])
    if train.options.get("position_encoding"):  # OpenNMT-py refuses both kinds of position at once.
        options.pop("max_relative_positions", None)
    lora = chosen.get("train.lora", False) if train.lora == "auto" else train.lora
    own = {
        "preset": chosen.get("train.preset", train.preset),
        "steps": chosen["train.steps"] if train.steps == "auto" else train.steps,
        "augment": chosen.get("train.augment", train.augment),
        "lora": lora_settings(train.steps != 0 and lora),
        "options": options | train.options,
        "gpus": gpus,
    }
    return ResolvedTrain.model_construct(**dict(train) | own)


def about_schedule(chosen: Mapping[str, Any], steps: int, size: CorpusSize) -> dict[str, Choice]:
    """Explain the length of any training, each part under the options that overrule it."""
    options = chosen["train.options"]
    batch, between = options["batch_size"] * options["accum_count"][0], options["valid_steps"]
    per_epoch, most = size.tokens / batch, chosen["train.steps"]
    return {
        "batch_size accum_count batch_type": Choice(
            "batch", f"{batch:,} tokens", f"an epoch has about {max(1, rounded(per_epoch)):,} steps"
        ),
        "valid_steps": Choice(
            "validation",
            f"every {between:,} steps",
            f"that gives about {math.ceil(steps / between)} of them",
        ),
        "early_stopping": Choice(
            "patience",
            f"{options['early_stopping']} validations",
            "it stops when so many bring no new best",
        ),
        "steps": Choice(
            "steps", f"up to {most:,}", f"that is about {most / per_epoch:,.1f} epochs"
        ),
    }


def explained(chosen: Mapping[str, Any], steps: int, size: CorpusSize) -> dict[str, Choice]:
    """Explain what `auto` chose, each part under the options that overrule it."""
    options = chosen["train.options"]
    per_epoch = size.tokens / (options["batch_size"] * options["accum_count"][0])
    epochs, warmup = math.ceil(steps / per_epoch), options["warmup_steps"]
    late = options.get(_LATE, 0)
    is_small_for_its_text = chosen["train.preset"] == FOR_CPUS and "r_drop" not in options
    return {
        "hidden_size layers enc_layers dec_layers": Choice(
            "model",
            "{enc_layers} + {dec_layers} layers of width {hidden_size}".format(**options),
            "a larger one would learn less in the time that a CPU has"
            if is_small_for_its_text
            else "a larger one would learn this much text by heart",
        ),
        f"dropout r_drop subword_dropout {_LATE}": Choice(
            "dropout",
            f"{options['dropout'][0] if late < steps else 0}"
            + f" after step {late:,}" * (0 < late < steps)
            + ", with subword dropout" * ("subword_dropout" in options)
            + " and R-Drop" * ("r_drop" in options),
            f"each pair is seen up to {epochs} time{'s' * (epochs > 1)}",
        ),
        "warmup_steps": Choice(
            "warm-up",
            f"{warmup:,} steps",
            f"it ends in epoch {math.ceil(warmup / per_epoch)}"
            if warmup < steps
            else "your `steps` end before it does, so the model will learn little",
        ),
        **about_schedule(chosen, steps, size),
    }
