"""The `train` keys."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Discriminator, Field, JsonValue, Tag, field_validator, model_validator

from nmtflow.config.corpus import CorpusEntry
from nmtflow.config.section import (
    CHANGES_NO_RESULT,
    NUMBER,
    Count,
    OrAuto,
    Positive,
    Section,
    Text,
    is_whole_number,
)
from nmtflow.config.trainer_options import FILES_READ, RESERVED, UNSUPPORTED

_PROMPT_FIELDS = ("source", "target", "text", "terms", "source_code", "target_code")


class Lora(Section):
    rank: Positive = Field(default=16, le=1024)
    """The rank of what is added to each matrix."""
    alpha: Annotated[float, NUMBER, Field(gt=0, allow_inf_nan=False)] | None = None
    """The addition is scaled by `alpha` over `rank`. By default, `alpha` is twice the rank."""
    dropout: Annotated[float, NUMBER, Field(ge=0, lt=1)] = 0
    """The dropout on the input of each addition."""


def _kind_of_lora(value: Any) -> str | None:
    if isinstance(value, dict | Lora):
        return "<keys>"
    if str(value).lower() in ("true", "false", "yes", "no"):
        return "<switch>"
    return "<auto>" if value == "auto" else "<rank>" if is_whole_number(str(value)) else None


_LoraKey = Annotated[
    Annotated[Literal["auto"], Tag("<auto>")]
    | Annotated[bool, Tag("<switch>")]
    | Annotated[Positive, Field(le=1024), Tag("<rank>")]
    | Annotated[Lora, Tag("<keys>")],
    Discriminator(_kind_of_lora, "lora", "needs a rank such as 16, or true, false or `auto`"),
]


def lora_settings(key: bool | int | Lora) -> dict[str, float] | Literal[False]:
    """Return the value of `train.lora` with all its keys written out."""
    if not key:
        return False
    own = key if isinstance(key, Lora) else Lora() if key is True else Lora(rank=key)
    return own.model_dump() | {"alpha": own.alpha or 2 * own.rank}


Temperature = Annotated[
    Annotated[Literal["auto"], Tag("<auto>")]
    | Annotated[float, NUMBER, Field(ge=1, allow_inf_nan=False), Tag("<number>")],
    Discriminator(lambda value: "<auto>" if value == "auto" else "<number>"),
]


class Train(Section):
    preset: Literal["tiny", "small", "base", "big", "student", "auto"] = "auto"
    """The model: `auto` (by the corpus), `tiny` (for a CPU), `small`, `base`, `big`, `student`."""
    parent: Text | None = Field(default=None, alias="from")
    """[A model to fine-tune](finetuning.md): an experiment, a folder or `hf:ORG/NAME`."""
    steps: OrAuto[Count] = "auto"
    """Updates to train for. `auto` follows the preset. With `from`, 0 only scores that model."""
    dev: CorpusEntry | None = None
    """A corpus to validate on, in place of `dev`. The scores are still those of `dev`."""
    prefix: str | None = None
    """With a pretrained model: the text before each source, in place of the usual task prefix."""
    lora: _LoraKey = "auto"
    """[LoRA](finetuning.md#lora)'s rank, or `false`. `auto` uses it if all weights do not fit."""
    prompt: Text | None = None
    """With a [language model](language-models.md): the instruction, which has `{text}` in it."""
    shots: Count = Field(default=0, le=10)
    """With a language model: how many similar training pairs each prompt shows."""
    gpus: Annotated[OrAuto[Count], CHANGES_NO_RESULT] = "auto"
    """GPUs on each node; 0 trains on CPUs. `auto` is 1 where there are any, except for `tiny`."""
    nodes: Annotated[Positive, CHANGES_NO_RESULT] = 1
    """Nodes to train on."""
    device: Annotated[Literal["auto", "cpu"], CHANGES_NO_RESULT] = "auto"
    """`cpu` is for trying a job's set-up: the job still asks for `gpus`, but trains on CPUs."""
    seed: Positive = Field(default=1, lt=2**32)
    """Seeds the weights and the order of the batches. It does not change the split."""
    augment: bool = True
    """Whether to vary the pairs' case, spelling and end marks, and teach codes, tags and terms."""
    sampling_temperature: Temperature = "auto"
    """[Evens out the directions](languages.md#the-recipe), from 1. `auto` follows their sizes."""
    options: dict[str, JsonValue] = {}
    """OpenNMT-py's training options, or [those of a pretrained model](finetuning.md#options)."""

    @model_validator(mode="after")
    def _has_the_parent_that_it_needs(self) -> Self:
        if not (self.steps or self.parent):
            raise ValueError("`steps` must be 1 or more, unless `from` names a model to score")
        if self.prefix is not None and not self.parent:
            raise ValueError("`prefix` is for a pretrained model, which `from` names")
        asked = {
            "lora": self.lora != "auto" and self.lora,
            "prompt": self.prompt,
            "shots": self.shots,
        }
        for key in (key for key, value in asked.items() if value and not self.parent):
            raise ValueError(f"`{key}` is for a pretrained model, which `from` names")
        return self

    @field_validator("prompt")
    @classmethod
    def _has_known_fields(cls, prompt: str | None) -> str | None:
        fields = re.findall(r"\{(\w+)\}", prompt or "{text}")
        if unknown := [each for each in fields if each not in _PROMPT_FIELDS]:
            known = ", ".join(f"{{{each}}}" for each in _PROMPT_FIELDS)
            raise ValueError(f"has no field {{{unknown[0]}}}; its fields are {known}")
        if fields.count("text") != 1:
            raise ValueError("needs {text} once, where the source goes")
        return prompt

    @field_validator("dev", mode="before")
    @classmethod
    def _is_a_corpus(cls, value: Any) -> Any:
        if isinstance(value, int | str) and is_whole_number(str(value)):
            raise ValueError("needs a corpus; only the top level's `dev` can be a number of pairs")
        return value

    @field_validator("options")
    @classmethod
    def _not_ours(cls, options: dict[str, JsonValue]) -> dict[str, JsonValue]:
        for name in options:
            if name in UNSUPPORTED:
                raise ValueError(f"`{name}` is not supported: {UNSUPPORTED[name]}; remove it")
            if name in RESERVED:
                raise ValueError(
                    f"nmtflow sets `{name}` itself; remove it, and see `{RESERVED[name]}`"
                )
        return options

    @property
    def temperature(self) -> float:
        """Once it is resolved, only a run of one direction has `auto`."""
        return 1.0 if self.sampling_temperature == "auto" else float(self.sampling_temperature)

    def files_read(self) -> dict[str, Path]:
        """Return the files that the options name, by option."""
        named = {
            k: v for k, v in self.options.items() if k.endswith(FILES_READ) and isinstance(v, str)
        }
        return {name: Path(v).absolute() for name, v in named.items() if Path(v).is_file()}


class ResolvedTrain(Train):
    """The section with every choice written out. `options` has all that the trainer is given."""

    steps: Count
    lora: dict[str, int | float] | Literal[False] = False  # type: ignore[assignment]
    gpus: Annotated[Count, CHANGES_NO_RESULT]

    @property
    def on_gpu(self) -> bool:
        return self.gpus > 0 and self.steps > 0 and self.device != "cpu"

    def trainer_options(self) -> dict[str, Any]:
        """Return all the settings that decide the model, under OpenNMT-py's names."""
        options: dict[str, Any] = dict(self.options)
        if "hidden_size" in options:
            options.setdefault("word_vec_size", options["hidden_size"])
        options |= {"augment": True} if self.augment else {}
        options |= {"lora": self.lora} if self.lora else {}
        options |= {"sampling_temperature": self.temperature} if self.temperature != 1 else {}
        return options | {"train_steps": self.steps, "seed": self.seed}
