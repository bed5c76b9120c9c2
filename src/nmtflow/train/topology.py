"""Says how many processes train, and how an update is divided among them.

This module needs no torch, so that the workflow can use it to size its requests.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_MOST_LOADER_WORKERS = 4
# Below this a GPU spends longer on starting kernels and exchanging gradients than on its batch.
_WORTH_A_GPU = {"tokens": 2048, "sents": 64}


@dataclass(frozen=True)
class Topology:
    """The nodes and devices that a training runs on."""

    gpus: int
    """The GPUs of each node, whether or not they are used."""
    nodes: int
    device: str

    @property
    def on_gpu(self) -> bool:
        return self.gpus > 0 and self.device != "cpu"

    @property
    def per_node(self) -> int:
        """The number of training processes on each node."""
        return max(1, self.gpus)

    @property
    def world_size(self) -> int:
        """The number of training processes on all nodes together."""
        return self.per_node * self.nodes

    def loader_workers(self, threads: int) -> int:
        """Return each process's workers, given a node's CPUs. Training on CPUs can spare none."""
        spare = max(0, threads // self.per_node - 1)
        return min(spare, _MOST_LOADER_WORKERS) if self.on_gpu else 0

    def warning(self, size: int, batch_type: str) -> str | None:
        """Return a warning if an effective batch of this `size` is too small for so many GPUs."""
        enough = _WORTH_A_GPU[batch_type]
        if self.gpus == 0 or self.world_size == 1 or size / self.world_size >= enough:
            return None
        return (
            f"each of {self.world_size} GPUs gets only {size // self.world_size:,} {batch_type} "
            f"a step, and will mostly wait for the others.\nUse at most "
            f"{max(1, size // enough)}, or raise `accum_count` in `train.options`."
        )


def shard(batches: Sequence[Any], rank: int, processes: int) -> list[Any]:
    """Return a rank's equal part of an update's batches, in as few pieces as can be.

    The parts of all the ranks cover every row once.
    """
    pieces = []
    for number, rows in enumerate(batches):
        start, end = (
            len(rows) * min(max(edge * len(batches) - number * processes, 0), processes)
            for edge in (rank, rank + 1)
        )
        if len(piece := rows[start // processes : end // processes]):
            pieces.append(piece)
    return pieces
