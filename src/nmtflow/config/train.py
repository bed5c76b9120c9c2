"""The `train` keys."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from nmtflow.config.corpus import CorpusEntry
from nmtflow.config.section import (
    CHANGES_NO_RESULT,
    Count,
    OrAuto,
    Positive,
    Section,
    Text,
    is_whole_number,
)
from nmtflow.config.trainer_options import FILES_READ, RESERVED, UNSUPPORTED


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
    options: dict[str, JsonValue] = {}
    """OpenNMT-py's training options, or [those of a pretrained model](finetuning.md#options)."""

    @model_validator(mode="after")
    def _has_the_parent_that_it_needs(self) -> Self:
        if not (self.steps or self.parent):
            raise ValueError("`steps` must be 1 or more, unless `from` names a model to score")
        if self.prefix is not None and not self.parent:
            raise ValueError("`prefix` is for a pretrained model, which `from` names")
        return self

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

    def files_read(self) -> dict[str, Path]:
        """Return the files that the options name, by option."""
        named = {
            k: v for k, v in self.options.items() if k.endswith(FILES_READ) and isinstance(v, str)
        }
        return {name: Path(v).absolute() for name, v in named.items() if Path(v).is_file()}


class ResolvedTrain(Train):
    """The section with every choice written out. `options` has all that the trainer is given."""

    steps: Count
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
        return options | {"train_steps": self.steps, "seed": self.seed}
