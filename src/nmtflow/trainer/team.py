"""The processes that train one model together. One alone needs no torch.distributed."""

import os
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as distributed

# For a process that hangs: one that dies is noticed at once. The others wait this long while the
# first reads a new corpus or writes to a slow disk.
_PATIENCE = timedelta(minutes=30)


@dataclass(frozen=True)
class Team:
    rank: int
    size: int
    device: Any

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def meet(self, where: str) -> None:
        if self.size == 1:
            return
        if where.startswith(("file:", "tcp://127.")):
            # gloo would look this machine's name up, which fails on a laptop or in a container.
            os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
        backend = "nccl" if self.device.type == "cuda" else "gloo"
        distributed.init_process_group(
            backend, init_method=where, rank=self.rank, world_size=self.size, timeout=_PATIENCE
        )

    def part(self) -> None:
        """Returns once the first process has written all it has to."""
        if self.size > 1:
            self.exchange([0])
            distributed.destroy_process_group()

    def gather(self, value: Any) -> list[Any]:
        """Each process's value, by rank."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values

    def add_up(self, tensor: Any) -> None:
        if self.size > 1:
            distributed.all_reduce(tensor)

    def exchange(self, figures: list[float]) -> list[list[float]]:
        """For each figure, every process's value. Cheap enough for each step."""
        if self.size == 1:
            return [[figure] for figure in figures]
        table = torch.zeros(len(figures), self.size, dtype=torch.float64)
        table[:, self.rank] = torch.tensor(figures, dtype=torch.float64)
        table = table.to(self.device)
        self.add_up(table)
        values: list[list[float]] = table.tolist()
        return values
