"""Stops a training that OpenNMT-py would carry to its end, and exit 0, without learning."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

from onmt.trainer import Trainer
from onmt.utils import Statistics

from nmtflow.errors import UserError

# Mixed precision skips the odd step that overflows, and one batch may be too large for the GPU.
BAD_STEPS_IN_A_ROW = 10

NOT_FINITE = (
    "the loss is no longer a number.\n"
    "Lower `learning_rate` or raise `warmup_steps` in `train.options`"
)
_OUT_OF_MEMORY = (
    "batches do not fit in the GPU's memory.\n"
    "Halve `batch_size` and double `accum_count` in `train.options`"
)


@contextmanager
def watching(advance: Callable[[int], None]) -> Iterator[None]:
    """Within this, each training step is checked, and counted with `advance`."""
    take_step = Trainer._gradient_accumulation
    bad_steps = 0

    def checked(trainer: Any, batches: list[Any], norm: int, total: Any, report: Any) -> None:
        nonlocal bad_steps
        step = Statistics()
        update = trainer.optim.step
        # With no batch left there is no gradient, on which the loss scaler fails obscurely.
        with patch.object(trainer.optim, "step", lambda: step.n_batchs and update()):
            take_step(trainer, batches, norm, step, report)
        total.update(step, update_n_src_words=True)
        # OpenNMT drops a batch that runs out of memory, and leaves it out of the statistics.
        dropped = step.n_batchs < len(batches)
        bad_steps = bad_steps + 1 if dropped or not math.isfinite(step.loss) else 0
        if bad_steps == BAD_STEPS_IN_A_ROW:
            cause = _OUT_OF_MEMORY if dropped else NOT_FINITE
            raise UserError(f"training failed at step {trainer.optim.training_step}: {cause}.")
        advance(1)

    with patch.object(Trainer, "_gradient_accumulation", checked):
        yield
