"""Divides a machine's CPU cores among its training processes."""

import os
import socket
from contextlib import suppress
from pathlib import Path

Core = list[int]
"""The numbers of the CPUs that are hardware threads of one core."""


def _core_of(cpu: int) -> str:
    try:
        return Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
    except OSError:
        return str(cpu)


def available() -> tuple[str, list[Core]]:
    """Return this machine's name, and the cores that this process may use."""
    cores: dict[str, Core] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        cores.setdefault(_core_of(cpu), []).append(cpu)
    return socket.gethostname(), list(cores.values())


def own_cores(by_rank: list[tuple[str, list[Core]]], rank: int) -> list[Core]:
    """Return this rank's equal part of the cores that it shares with other processes.

    `by_rank` holds each process's `available()`; two "nodes" may be one machine. All the cores are
    divided, and not just as many as were asked for: where a cluster does not confine its jobs, they
    would otherwise all choose the same first few.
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
