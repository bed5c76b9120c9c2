"""Says how many processes train, and how the cores and each update are divided among them."""

import os
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_MOST_LOADER_WORKERS = 4
# Below this a GPU spends longer on starting kernels and exchanging gradients than on its batch.
_WORTH_A_GPU = {"tokens": 2048, "sents": 64}

Core = list[int]
"""The numbers of the CPUs that are hardware threads of one core."""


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


def _core_of(cpu: int) -> str:
    try:
        return Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
    except OSError:
        return str(cpu)


def available_cores() -> tuple[str, list[Core]]:
    """Return this machine's name, and the cores that this process may use."""
    cores: dict[str, Core] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        cores.setdefault(_core_of(cpu), []).append(cpu)
    return socket.gethostname(), list(cores.values())


def own_cores(by_rank: list[tuple[str, list[Core]]], rank: int) -> list[Core]:
    """Return this rank's equal part of the cores that it shares with other processes.

    `by_rank` holds each process's `available_cores()`; two "nodes" may be one machine. All the
    cores are divided, and not just as many as were asked for: where a cluster does not confine its
    jobs, they would otherwise all choose the same first few.
    """
    cores = by_rank[rank][1]
    sharing = [other for other, theirs in enumerate(by_rank) if theirs == by_rank[rank]]
    start, end = ((sharing.index(rank) + n) * len(cores) // len(sharing) for n in (0, 1))
    return cores[start : max(end, start + 1)]


def bind(cores: list[Core]) -> None:
    """Bind every thread of this process to these cores, and so whatever it starts later."""
    for thread in Path("/proc/self/task").iterdir():
        with suppress(ProcessLookupError):
            os.sched_setaffinity(int(thread.name), [cpu for core in cores for cpu in core])
