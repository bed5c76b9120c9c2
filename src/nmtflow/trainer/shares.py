"""How a step is divided among the processes. Needs no torch, so that requests can follow it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

_MOST_LOADER_WORKERS = 4
# Below this a GPU spends longer on starting kernels and exchanging gradients than on its batch.
_WORTH_A_GPU = {"tokens": 2048, "sents": 64}


@dataclass(frozen=True)
class Shares:
    gpus: int
    """Per node, whether or not they are used."""
    nodes: int
    device: str

    @property
    def on_gpu(self) -> bool:
        return self.gpus > 0 and self.device != "cpu"

    @property
    def per_node(self) -> int:
        """Training processes."""
        return max(1, self.gpus)

    @property
    def processes(self) -> int:
        return self.per_node * self.nodes

    def loader_workers(self, threads: int) -> int:
        """For each process, given the CPUs of a node. Training on CPUs can spare none."""
        spare = max(0, threads // self.per_node - 1)
        return min(spare, _MOST_LOADER_WORKERS) if self.on_gpu else 0

    def warning(self, per_step: int, batch_type: str) -> str | None:
        """`per_step` is `batch_size` times `accum_count`."""
        enough = _WORTH_A_GPU[batch_type]
        if self.gpus == 0 or self.processes == 1 or per_step / self.processes >= enough:
            return None
        return (
            f"each of {self.processes} GPUs gets only {per_step // self.processes:,} {batch_type} "
            f"a step, and will mostly wait for the others.\nUse at most "
            f"{max(1, per_step // enough)}, or raise `accum_count` in `train.options`."
        )


def share(batches: Sequence[Any], rank: int, processes: int) -> list[Any]:
    """An equal part of a step's batches, in as few pieces as can be. The parts cover them all."""
    pieces = []
    for number, rows in enumerate(batches):
        start, end = (
            len(rows) * min(max(edge * len(batches) - number * processes, 0), processes)
            for edge in (rank, rank + 1)
        )
        if len(piece := rows[start // processes : end // processes]):
            pieces.append(piece)
    return pieces
