"""The collective operations among the processes that train one model together."""

import os
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as distributed

# This is for a process that hangs: one that dies is noticed at once. The others may have to wait
# long while the main process reads a new corpus or writes to a slow disk.
_TIMEOUT = timedelta(minutes=30)


@dataclass(frozen=True)
class ProcessGroup:
    """One process's view of its group. A process that trains alone needs no torch.distributed."""

    rank: int
    world_size: int
    device: Any

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def init(self, rendezvous: str) -> None:
        """Wait until all the processes have joined at the URL `rendezvous`."""
        if self.world_size == 1:
            return
        if rendezvous.startswith(("file:", "tcp://127.")):
            # gloo would look this machine's name up, which fails on a laptop or in a container.
            os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
        library = "nccl" if self.device.type == "cuda" else "gloo"
        distributed.init_process_group(library, rendezvous, _TIMEOUT, self.world_size, self.rank)

    def destroy(self) -> None:
        """Leave the group, once the main process has written all that it has to."""
        if self.world_size > 1:
            self.all_gather_floats([0])  # This is the barrier.
            distributed.destroy_process_group()

    def all_gather_object(self, value: Any) -> list[Any]:
        """Return each process's value, by rank."""
        values = [value] * self.world_size
        if self.world_size > 1:
            distributed.all_gather_object(values, value)
        return values

    def all_reduce(self, tensor: Any) -> None:
        """Replace the tensor's values with their sums over all processes."""
        if self.world_size > 1:
            distributed.all_reduce(tensor)

    def all_gather_floats(self, figures: list[float]) -> list[list[float]]:
        """Return every process's value of each figure. This is cheap enough for each update."""
        if self.world_size == 1:
            return [[figure] for figure in figures]
        table = torch.zeros(len(figures), self.world_size, dtype=torch.float64)
        table[:, self.rank] = torch.tensor(figures, dtype=torch.float64)
        table = table.to(self.device)
        self.all_reduce(table)
        return list(table.tolist())
