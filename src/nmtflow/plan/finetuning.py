"""The schedule of a fine-tuning. docs/finetuning.md says where its values come from."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

from nmtflow.config.presets import TRANSFORMER, WITH_NOAM, muon_rate, wants_noam
from nmtflow.config.train import Lora, Train
from nmtflow.config.trainer_options import MUON, SHAPE_OPTIONS
from nmtflow.model.architecture import OWN, USABLE_MEMORY
from nmtflow.model.layout import MOST_POSITIONS
from nmtflow.model.parent import Parent
from nmtflow.plan.recipes import Choice, about_schedule, rounded
from nmtflow.plan.sizing.formula import CorpusSize
from nmtflow.runtime.errors import UserError

_FEW_PAIRS = 15_000
_FEWEST_STEPS = 50
_RATES = {"marian": 5e-5, "m2m_100": 1e-4, "mbart": 5e-5, "t5": 1e-3}
_SMALL_T5_WIDTH, _LARGE_T5_RATE = 512, 3e-4
# These are divided by the model's width. At 4,096, they are close to the usual 2e-4 and 2e-5.
_LORA_RATE, _LANGUAGE_MODEL_RATE = 0.7, 0.07
_T5_LORA_RATE = 3.5  # Its weights are larger, as its rates above are.
_GPU_BATCH, _SMALLEST_GPU_GB, _UNKNOWN_GPU_GB, _CPU_GB = 1024, 8, 16, 32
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


def _schedule(parent: Parent, size: CorpusSize, for_gpus: bool, lora: bool) -> _Schedule:
    family, width = parent.architecture.family, parent.architecture.width
    many = for_gpus and size.pairs > _FEW_PAIRS
    if family == OWN:
        rate = float(f"{muon_rate(width) / 2:.2g}")
        return _Schedule(rate, 4096 if many else 1024, 1, 10, 50_000 if for_gpus else 4000, 10)
    if lora or parent.architecture.is_language_model:
        with_lora = _T5_LORA_RATE if family == "t5" else _LORA_RATE
        rate = float(f"{(with_lora if lora else _LANGUAGE_MODEL_RATE) / width:.1g}")
    else:
        rate = _LARGE_T5_RATE if family == "t5" and width > _SMALL_T5_WIDTH else _RATES[family]
    if parent.architecture.is_language_model:  # It learns the task within an epoch or two.
        if not for_gpus:
            return _Schedule(rate, 256, 1, 2.5, 1000, 2)
        return _Schedule(rate, 512, 8 if many else 1, 3, 5000, 10)
    if not for_gpus:
        return _Schedule(rate, 512, 1, 2.5, 2000, 3)
    return _Schedule(rate, _GPU_BATCH, 4 if many else 1, 8, 20_000, 16)


def _options(train: Train, parent: Parent, size: CorpusSize, schedule: _Schedule) -> dict[str, Any]:
    shape, steps = parent.architecture, schedule.steps(size)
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
        own |= {"r_drop": 1} if size.pairs <= _FEW_PAIRS else {}
        return loop | common | own | _REGULARISED | dict(shape.options)
    longest = dict.fromkeys(
        ("src_seq_length", "tgt_seq_length"), MOST_POSITIONS - _ROOM_FOR_TEMPLATE
    )
    common |= {"label_smoothing": 0} if shape.is_language_model else {}
    return common | longest | {"learning_rate": schedule.rate, "decay_steps": steps}


def _gigabytes_for_all_weights(parent: Parent) -> float:
    return parent.architecture.gpu_gigabytes(_GPU_BATCH, checkpointing=True) / USABLE_MEMORY


def from_parent(
    train: Train, parent: Parent, size: CorpusSize, for_gpus: bool, gpu_gb: Callable[[], float]
) -> dict[str, Any]:
    """Return the keys of `train` that follow from a parent: its shape, and a schedule.

    `gpu_gb` gives the memory of the smallest GPU that the training may get, or 0 if not known.
    """
    lora = bool(train.lora)
    if train.lora == "auto":
        may = parent.architecture.family != OWN and train.steps != 0
        needed = may * _gigabytes_for_all_weights(parent)
        # Slurm is asked only about a model that some GPU could not hold.
        room = (gpu_gb() or _UNKNOWN_GPU_GB) if for_gpus and needed > _SMALLEST_GPU_GB else _CPU_GB
        lora = needed > room
    schedule = _schedule(parent, size, for_gpus, lora)
    return ({"train.lora": Lora().rank} if lora and train.lora == "auto" else {}) | {
        "train.steps": schedule.steps(size),
        "train.options": _options(train, parent, size, schedule),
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
    layers = " + ".join(str(each) for each in (shape.encoder_layers, shape.decoder_layers) if each)
    lora = {}
    if rank := chosen.get("train.lora"):
        lora["lora"] = Choice(
            "LoRA",
            f"rank {rank}, {replace(shape, rank=rank).trained_weights / 1e6:.2g}M weights",
            f"training all weights needs a GPU of {_gigabytes_for_all_weights(parent):.0f} GB",
        )
    return {
        "": Choice(
            "model",
            f"{layers} layers of width {shape.width}",
            f"those of {parent.name.partition('@')[0]}, with {shape.weights / 1e6:.3g}M weights",
        ),
        **lora,
        "learning_rate warmup_steps": Choice(
            "learning rate",
            f"{highest_rate(options, parent):.1g} after {options['warmup_steps']} steps, then less",
            "a higher one would make the model forget what it knows",
        ),
        **about_schedule(chosen, steps, size),
    }
