"""Takes a backend's model through one update at a time.

All that the backends share is here: seeding, mixed precision, the retry after a GPU runs out of
memory, the all-reduce of the gradients, and the checks that the numbers are still finite.
"""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from nmtflow import console
from nmtflow.errors import UserError
from nmtflow.trainer.backend import Arrays, Model
from nmtflow.trainer.failures import NOT_FINITE, OUT_OF_MEMORY, is_out_of_memory
from nmtflow.trainer.loader import UpdateBatch, seed_for
from nmtflow.trainer.process_group import ProcessGroup

_HALF = {"fp16": torch.float16, "bf16": torch.bfloat16}
# The scale starts at 65,536 and halves at each update that overflows.
_SMALLEST_SCALE = 2**-10
_MOST_RETRIES_IN_100_UPDATES = 10


def _halves(batches: list[Arrays]) -> list[Arrays]:
    """Return each batch as two: its even rows, and its odd rows if it has any."""
    halves = [{k: rows[n::2] for k, rows in batch.items()} for batch in batches for n in (0, 1)]
    return [half for half in halves if all(map(len, half.values()))]


class Updater:
    """Trains and validates one process's copy of the model."""

    def __init__(
        self, model: Model, scaler: Any, group: ProcessGroup, precision: str, seed: int
    ) -> None:
        self.model, self._scaler, self._group = model, scaler, group
        self._half, self._seed = _HALF.get(precision), seed
        # With one buffer, one call adds up the gradients, even if a process had no batch.
        trained = [weights for weights in model.module.parameters() if weights.requires_grad]
        sizes = [weights.numel() for weights in trained]
        self._gradients = torch.zeros(sum(sizes), device=group.device)
        for weights, gradient in zip(trained, self._gradients.split(sizes), strict=True):
            weights.grad = gradient.view_as(weights)
        self.weight_count = sum(sizes)
        self._retries: deque[bool] = deque(maxlen=100)

    def _run(self, batches: list[Arrays], number: int | None, divisor: int = 1) -> list[float]:
        """Return [loss, tokens, correct tokens]. Given an update's number, add up gradients too."""
        sums = [0.0, 0.0, 0.0]
        for batch in batches:
            with torch.autocast(self._group.device.type, self._half, self._half is not None):
                loss, figures = self.model.loss(batch, number)
            if number:
                self._scaler.scale(loss / divisor).backward()
            sums = [total + figure for total, figure in zip(sums, figures, strict=True)]
        return sums

    def _try_backward(self, batches: list[Arrays], number: int, divisor: int) -> list[float] | None:
        """Compute the gradients afresh. Return None if the GPU runs out of memory."""
        self._gradients.zero_()
        try:
            return self._run(batches, number, divisor)
        except RuntimeError as error:
            if not is_out_of_memory(error):
                raise
        return None

    def update(self, number: int, batch: UpdateBatch) -> list[float]:
        """Make one update, and return this process's [loss, tokens, correct tokens]."""
        on_gpu = self._group.device.type == "cuda"
        # Seeding each update leaves no random state to save, for any number of processes.
        seed = seed_for(self._seed, number, self._group.rank)
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed(seed)
        sums = self._try_backward(batch.micro_batches, number, batch.divisor)
        self._retries.append(sums is None)
        if sums is None and sum(self._retries) < _MOST_RETRIES_IN_100_UPDATES:
            console.log(f"Step {number} ran out of GPU memory; taking its batches in halves")
            torch.cuda.empty_cache()
            sums = self._try_backward(_halves(batch.micro_batches), number, batch.divisor)
        if sums is None:
            raise UserError(f"training failed at step {number}: {OUT_OF_MEMORY}")
        if self._scaler.is_enabled():
            self._scaler.scale(self._gradients[:1])  # It only sets itself up at its first use.
        elif not math.isfinite(sums[0]):
            raise UserError(f"training failed at step {number}: {NOT_FINITE}")
        self._group.all_reduce(self._gradients)
        self.model.optimizer.step()
        if self._scaler.get_scale() < _SMALLEST_SCALE:
            raise UserError(f"training failed at step {number}: {NOT_FINITE}")
        if on_gpu:
            torch.cuda.synchronize()  # So that a wait for data is one in which the GPU is idle.
        return sums

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        self.model.module.eval()
        with torch.no_grad():
            yield
        self.model.module.train()

    def validate(self, batch: UpdateBatch) -> list[float]:
        """Return this process's [loss, tokens, correct tokens] for a batch of dev."""
        with self._evaluating():
            return self._run(batch.micro_batches, None)

    def translate(self, sources: list[list[str]]) -> list[list[str]]:
        with self._evaluating():
            return self.model.translate(sources)

    def snapshot(self, number: int) -> dict[str, Any]:
        """Return the weights after update `number`. Raise a `UserError` if any is not finite."""
        if not all(weights.isfinite().all() for weights in self.model.module.parameters()):
            raise UserError(f"training failed at step {number}: {NOT_FINITE}")
        return self.model.snapshot()

    def checkpoint(self, number: int) -> dict[str, Any]:
        """Return a snapshot together with the state of the optimizer and of the loss scaler."""
        saved = {"optim": self.model.optimizer.state_dict(), "scaler": self._scaler.state_dict()}
        return self.snapshot(number) | saved

    def restore(self, checkpoint: dict[str, Any]) -> None:
        self.model.restore(checkpoint)
        self.model.optimizer.load_state_dict(checkpoint["optim"])
        if checkpoint["scaler"]:  # The last job's GPU may have had another precision.
            self._scaler.load_state_dict(checkpoint["scaler"])
