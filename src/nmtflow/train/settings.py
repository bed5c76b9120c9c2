"""The settings that the training loop reads, whichever backend it trains."""

from dataclasses import dataclass, fields
from typing import Annotated, NoReturn

from nmtflow.runtime.errors import UserError

Positive = Annotated[int, "1 or more"]


def refuse(message: str) -> NoReturn:
    """Raise the error for a fault in `train.options`."""
    raise UserError(f"train.options: {message.rstrip('.')}.\nMend the config and run again.")


@dataclass(frozen=True)
class TrainingSettings:
    """The options that the loop acts on. Each field has the name that `train.options` gives it."""

    seed: int
    train_steps: int
    valid_steps: Positive
    early_stopping: int
    early_stopping_criteria: list[str] | None
    report_every: Positive
    save_checkpoint_steps: int
    keep_checkpoint: int
    tensorboard: bool
    batch_type: str
    batch_size: Positive
    batch_size_multiple: Positive
    valid_batch_size: Positive
    accum_count: list[Positive]
    accum_steps: list[int]
    normalization: str
    bucket_size: Positive
    src_seq_length: int
    tgt_seq_length: int
    prefetch_factor: int
    num_workers: int | None
    """The loader workers of each process, or None to choose by the spare CPUs."""
    model_dtype: str | None
    """The precision, or None for the best one that the devices have."""
    sort_by_length: bool = True
    """Whether a batch has pairs of similar length, or else pairs drawn at random."""
    sampling_temperature: float = 1
    optim: str | None = None
    weight_decay: float = 0
    augment: bool = False
    subword_dropout: float = 0
    r_drop: float = 0
    activation_dropout: float | None = None
    """The dropout inside the feed-forward layers, or None for the same as `dropout`."""
    start_dropout_steps: int = 0
    """So many updates come first that have no dropout."""
    cuda_graphs: bool = True
    overflows_in_fp16: bool = False
    bf16_on_cpus: bool = True
    snapshots_per_doubling: int = 32
    """With 32, `export` averages 7 to 14 snapshots. It must be a power of two, up to 32."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            values = value if isinstance(value, list) else [value]
            if field.type in (Positive, list[Positive]) and min(values) < 1:
                refuse(f"`{field.name}` must be 1 or more")
        if unknown := set(self.early_stopping_criteria or ()) - {"ppl", "accuracy"}:
            refuse(f"`early_stopping_criteria` may hold ppl and accuracy, but not {min(unknown)}")
        if self.model_dtype not in (None, "fp32", "fp16", "bf16"):
            refuse("`model_dtype` must be fp32, fp16 or bf16")
        shares = {"subword_dropout": self.subword_dropout}
        for name, share in (shares | {"activation_dropout": self.activation_dropout or 0}).items():
            if not (isinstance(share, int | float) and 0 <= share < 1):
                refuse(f"`{name}` must be a number from 0 to below 1")
        if type(self.start_dropout_steps) is not int or self.start_dropout_steps < 0:
            refuse("`start_dropout_steps` must be a whole number of steps, from 0")
        for name in ("cuda_graphs", "sort_by_length"):
            if not isinstance(getattr(self, name), bool):
                refuse(f"`{name}` must be true or false")
        for name in ("r_drop", "weight_decay"):
            if not (isinstance(amount := getattr(self, name), int | float) and amount >= 0):
                refuse(f"`{name}` must be a number from 0")

    @property
    def effective_batch(self) -> int:
        """The tokens or sentences of one update, which is the same for any number of processes."""
        return self.batch_size * self.accum_count[-1]


def schedule_index(starts: list[int], update: int) -> int:
    """Return which value of a schedule such as `accum_count` holds at an update."""
    return max((n for n, start in enumerate(starts) if update > start), default=0)
