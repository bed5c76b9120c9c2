"""The collective operations among the processes that train one model together."""

import os
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as distributed

# The others may have to wait long while the main process reads a new corpus or writes to a slow
# disk. A process that dies is noticed at once, and on GPUs the watchdog notices one that hangs.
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

    def start_all_reduce(self, tensor: Any) -> Any:
        """Start to add the tensor up over all processes, in place. Return what to `wait` on."""
        return distributed.all_reduce(tensor, async_op=True)

    def to_device(self, tensor: Any) -> Any:
        """Return the tensor on this process's device, without waiting for the copy."""
        if self.device.type == "cpu":
            return tensor
        return tensor.pin_memory().to(self.device, non_blocking=True)

    def all_gather_floats(self, figures: list[float], computed: Any = None) -> list[list[float]]:
        """Return every process's value of each figure, and then of each in the tensor `computed`.

        This is the one place at which an update waits for the GPU.
        """
        more = [] if computed is None else [computed]
        if self.world_size == 1:
            return [[figure] for figure in [*figures, *(n for t in more for n in t.tolist())]]
        own = torch.cat([self.to_device(torch.tensor(figures, dtype=torch.float64)), *more])
        table = own.new_zeros(len(own), self.world_size)
        table[:, self.rank] = own
        distributed.all_reduce(table)
        return list(table.tolist())
