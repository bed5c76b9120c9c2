"""The settings that the training loop reads, whichever backend it trains."""

from dataclasses import dataclass


@dataclass(frozen=True)
class TrainingSettings:
    """The options that the loop acts on. Each field has the name that `train.options` gives it."""

    seed: int
    train_steps: int
    valid_steps: int
    early_stopping: int
    early_stopping_criteria: list[str] | None
    report_every: int
    save_checkpoint_steps: int
    keep_checkpoint: int
    tensorboard: bool
    batch_type: str
    batch_size: int
    batch_size_multiple: int
    valid_batch_size: int
    accum_count: list[int]
    accum_steps: list[int]
    normalization: str
    bucket_size: int
    src_seq_length: int
    tgt_seq_length: int
    prefetch_factor: int
    num_workers: int | None
    """The loader workers of each process, or None to choose by the spare CPUs."""
    model_dtype: str | None
    """The precision, or None for the best one that the devices have."""

    @property
    def effective_batch(self) -> int:
        """The tokens or sentences of one update, which is the same for any number of processes."""
        return self.batch_size * self.accum_count[-1]


def schedule_index(starts: list[int], update: int) -> int:
    """Return which value of a schedule such as `accum_count` holds at an update."""
    return max((n for n, start in enumerate(starts) if update > start), default=0)
