"""Holds a model's gradients in one buffer, and adds them up over the processes.

The buffer is sent in chunks, each as soon as the backward pass has filled it, so that the exchange
overlaps with the rest of that pass. Every process sends the same chunks in the same order, even one
that had no batch. torch's DistributedDataParallel cannot do that, nor repeat a pass that ran out of
memory.
"""

from functools import partial
from typing import Any

import torch

from nmtflow.train.process_group import ProcessGroup

CHUNK_WEIGHTS = 8_000_000


class Gradients:
    """Each `grad` of the module becomes a view of the buffer."""

    def __init__(self, module: Any, group: ProcessGroup) -> None:
        # A backward pass reaches the weights roughly from the last to the first.
        trained = [weights for weights in module.parameters() if weights.requires_grad][::-1]
        self.count = sum(weights.numel() for weights in trained)
        self._group, self._buffer = group, torch.zeros(self.count, device=group.device)
        self._members, edges, end = [0], [0], 0
        for weights in trained:
            if end - edges[-1] >= CHUNK_WEIGHTS:
                self._members.append(0)
                edges.append(end)
            start, end = end, end + weights.numel()
            weights.grad = self._buffer[start:end].view_as(weights)
            self._members[-1] += 1
            if group.world_size > 1:
                weights.register_post_accumulate_grad_hook(partial(self._filled, len(edges) - 1))
        self._chunks = self._buffer.tensor_split(edges[1:])
        self._missing: list[int] = []
        self._sent: list[Any] = []

    @property
    def are_under_way(self) -> bool:
        """Whether the other processes have been sent a part, which cannot be taken back."""
        return bool(self._sent)

    def clear(self) -> None:
        self._missing = []
        self._buffer.zero_()

    def expect_last_pass(self) -> None:
        """Send each chunk as soon as the next backward pass has added to all of it."""
        self._missing = list(self._members)

    def _filled(self, chunk: int, _: Any) -> None:
        if self._missing:
            self._missing[chunk] -= 1
            while len(self._sent) < len(self._chunks) and not self._missing[len(self._sent)]:
                self._sent.append(self._group.start_all_reduce(self._chunks[len(self._sent)]))

    def all_reduce(self) -> None:
        """Send what is left. Whatever is computed after this sees the sums over all processes."""
        if self._group.world_size > 1:
            rest = self._chunks[len(self._sent) :]
            for exchange in [*self._sent, *map(self._group.start_all_reduce, rest)]:
                exchange.wait()
        self._missing, self._sent = [], []
