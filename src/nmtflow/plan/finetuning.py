"""The schedule of a fine-tuning. docs/finetuning.md says where its values come from."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from nmtflow.config.presets import TRANSFORMER, WITH_NOAM, muon_rate, wants_noam
from nmtflow.config.train import Train
from nmtflow.config.trainer_options import MUON, SHAPE_OPTIONS
from nmtflow.model.architecture import OWN
from nmtflow.model.layout import MOST_POSITIONS
from nmtflow.model.parent import Parent
from nmtflow.plan.recipes import Choice, about_schedule, rounded
from nmtflow.plan.sizing.formula import CorpusSize
from nmtflow.runtime.errors import UserError

_FEW_PAIRS = 15_000
_FEWEST_STEPS = 50
_RATES = {"marian": 5e-5, "m2m_100": 1e-4, "mbart": 5e-5, "t5": 1e-3}
_SMALL_T5_WIDTH, _LARGE_T5_RATE = 512, 3e-4
_ROOM_FOR_TEMPLATE = 40
_REGULARISED = {"dropout": [0.1], "attention_dropout": [0]}


class _Schedule(NamedTuple):
    rate: float
    """The highest learning rate."""
    batch: int
    batches_per_step: int
    epochs: float
    most_steps: int
    validations: int

    def steps(self, size: CorpusSize) -> int:
        wanted = self.epochs * size.tokens / (self.batch * self.batches_per_step)
        return rounded(min(self.most_steps, max(wanted, _FEWEST_STEPS)))


def _schedule(parent: Parent, size: CorpusSize, for_gpus: bool) -> _Schedule:
    family, width = parent.architecture.family, parent.architecture.width
    many = for_gpus and size.pairs > _FEW_PAIRS
    if family == OWN:
        rate = float(f"{muon_rate(width) / 2:.2g}")
        return _Schedule(rate, 4096 if many else 1024, 1, 20, 50_000 if for_gpus else 4000, 20)
    rate = _LARGE_T5_RATE if family == "t5" and width > _SMALL_T5_WIDTH else _RATES[family]
    if not for_gpus:
        return _Schedule(rate, 512, 1, 2.5, 2000, 3)
    return _Schedule(rate, 1024, 4 if many else 1, 8, 20_000, 16)


def _options(train: Train, parent: Parent, size: CorpusSize, for_gpus: bool) -> dict[str, Any]:
    schedule, shape = _schedule(parent, size, for_gpus), parent.architecture
    steps = schedule.steps(size)
    warmup = min(rounded(steps / 20, 1), 500)
    between = min(max(math.ceil(steps / schedule.validations / 10) * 10, 20), 1000)
    common = {
        "batch_type": "tokens",
        "batch_size": schedule.batch,
        "valid_batch_size": schedule.batch,
        "accum_count": [schedule.batches_per_step],
        "bucket_size": 32768,
        "warmup_steps": warmup,
        "valid_steps": between,
        "report_every": min(100, between // 4),
        "save_checkpoint_steps": max(1000, between),
        "early_stopping": 5,
        "keep_checkpoint": 2,
    }
    if shape.family == OWN:
        loop = {name: value for name, value in TRANSFORMER.items() if name not in SHAPE_OPTIONS}
        own = {"optim": MUON, "learning_rate": schedule.rate, "sort_by_length": False}
        if wants_noam(train.options):
            factor = float(f"{schedule.rate * math.sqrt(shape.width * warmup):.2g}")
            own = WITH_NOAM | {"learning_rate": factor}
        return loop | common | own | _REGULARISED | dict(shape.options)
    longest = dict.fromkeys(
        ("src_seq_length", "tgt_seq_length"), MOST_POSITIONS - _ROOM_FOR_TEMPLATE
    )
    return common | longest | {"learning_rate": schedule.rate, "decay_steps": steps}


def from_parent(train: Train, parent: Parent, size: CorpusSize, for_gpus: bool) -> dict[str, Any]:
    """Return the keys of `train` that follow from a parent: its shape, and a schedule."""
    return {
        "train.steps": _schedule(parent, size, for_gpus).steps(size),
        "train.options": _options(train, parent, size, for_gpus),
        "train.augment": parent.has_placeholders,
    }


def refuse_other_shape(train: Train, parent: Parent) -> None:
    shape = parent.architecture.options
    for name in (name for name in SHAPE_OPTIONS if name in train.options):
        if train.options[name] != shape.get(name) and (train.options[name] or name in shape):
            raise UserError(
                f"train.options: `{name}` cannot change in a fine-tuning, which keeps the size "
                f"and shape of {parent.name}.\nRemove it."
            )


def highest_rate(options: Mapping[str, Any], parent: Parent) -> float | None:
    """Return the rate that these options reach, unless their schedule is unusual."""
    rate, warmup = (options.get(name) for name in ("learning_rate", "warmup_steps"))
    if not (isinstance(rate, int | float) and isinstance(warmup, int) and warmup > 0):
        return None
    if parent.architecture.family != OWN or options.get("optim") == MUON:
        return rate
    is_noam = options.get("decay_method") == "noam"
    return rate / math.sqrt(parent.architecture.width * warmup) if is_noam else None


def explained(
    chosen: Mapping[str, Any], steps: int, size: CorpusSize, parent: Parent
) -> dict[str, Choice]:
    """Explain what was chosen for a fine-tuning, each part under the options that overrule it."""
    options, shape = chosen["train.options"], parent.architecture
    return {
        "": Choice(
            "model",
            f"{shape.encoder_layers} + {shape.decoder_layers} layers of width {shape.width}",
            f"those of {parent.name.partition('@')[0]}, with {shape.weights / 1e6:.3g}M weights",
        ),
        "learning_rate warmup_steps": Choice(
            "learning rate",
            f"{highest_rate(options, parent):.1g} after {options['warmup_steps']} steps, then less",
            "a higher one would make the model forget what it knows",
        ),
        **about_schedule(chosen, steps, size),
    }
