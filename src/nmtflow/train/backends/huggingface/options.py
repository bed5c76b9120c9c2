"""The `train.options` of a published model. They have OpenNMT-py's names, where it has any."""

from dataclasses import fields
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from nmtflow.config.section import as_list
from nmtflow.tokenizers.vocabulary import ABOUT_DATA
from nmtflow.train.settings import TrainingSettings, refuse

Share = Annotated[float, Field(ge=0, lt=1)]
Amount = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Numbers = Annotated[list[int], BeforeValidator(as_list), Field(min_length=1)]
# Each is as large as the whole model, so `export` averages only two to four.
_SNAPSHOTS_PER_DOUBLING = 8


class Options(BaseModel):
    """Those without a default here get their values from `plan.finetuning`."""

    model_config = ConfigDict(extra="forbid")

    learning_rate: Amount
    warmup_steps: Amount
    decay_steps: Amount
    adam_beta1: Share = 0.9
    adam_beta2: Share = 0.98
    weight_decay: Amount = 0
    max_grad_norm: Amount = 1
    label_smoothing: Share = 0.1
    dropout: Annotated[list[Share], BeforeValidator(as_list), Field(max_length=1)] = []
    """If it is empty, the parent's own dropout stays."""
    gradient_checkpointing: bool | None = None
    """With None, it is used if the GPU has too little memory without."""

    seed: int
    train_steps: int
    valid_steps: int
    early_stopping: int
    early_stopping_criteria: Annotated[list[str], BeforeValidator(as_list)] | None = None
    report_every: int
    save_checkpoint_steps: int
    keep_checkpoint: int
    tensorboard: bool = True
    batch_type: Literal["tokens", "sents"]
    batch_size: int
    batch_size_multiple: int = 1
    valid_batch_size: int
    accum_count: Annotated[Numbers, Field(max_length=1)]
    bucket_size: int
    src_seq_length: int
    tgt_seq_length: int
    prefetch_factor: int = 16
    num_workers: Annotated[int, Field(ge=0)] | None = None
    model_dtype: Literal["fp32", "fp16", "bf16"] | None = None
    augment: bool = False
    subword_dropout: float = 0
    r_drop: float = 0

    def for_the_loop(self, overflows_in_fp16: bool) -> TrainingSettings:
        return TrainingSettings(
            **self.model_dump(include={field.name for field in fields(TrainingSettings)}),
            accum_steps=[0],
            normalization="tokens",
            overflows_in_fp16=overflows_in_fp16,
            snapshots_per_doubling=_SNAPSHOTS_PER_DOUBLING,
        )


def parse(options: dict[str, Any]) -> Options:
    """Return the options with their defaults. Raise a `UserError` at the first fault."""
    try:
        return Options(**{name: each for name, each in options.items() if name not in ABOUT_DATA})
    except ValidationError as error:
        fault = error.errors()[0]
    if fault["type"] == "extra_forbidden":
        known = sorted(Options.model_fields.keys() - {"seed", "train_steps", "augment"})
        refuse(f"a published model has no option `{fault['loc'][0]}`. It has: {', '.join(known)}")
    refuse(f"`{fault['loc'][0]}`: {fault['msg'].replace('Input should', 'should')}")
