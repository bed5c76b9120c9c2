"""Measures the memory and the time of the step that this process runs.

This reads /proc itself, because psutil costs too much here. To find a process's children, psutil
7.2 reads every process of the machine: a sample took 6 ms among 120 processes and 31 ms among 620,
against 0.3 ms, and a job takes up to ten samples a second. Importing it took a job's start from 17
to 20 MB and from 87 to 117 ms. It also lacks the kernel's record of a process's peak.
"""

import json
import os
import resource
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from nmtflow.runtime.files import write_json

FORMAT = 1
# A step that died this near to a limit was probably killed for it.
NEAR_LIMIT = 0.95
_MB = 2**20  # This is Slurm's megabyte.
_PAGE = resource.getpagesize()
_TICKS = os.sysconf("SC_CLK_TCK")

_told: dict[str, float] = {}


def did(share: float) -> None:
    """Record the share of the whole work that this job did, for a step that several jobs share."""
    _told["share"] = share


def children(pid: int) -> Iterator[int]:
    """Yield the ids of a process's direct children."""
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):  # The thread has just ended.
            yield from map(int, path.read_text().split())


def tree_usage(pid: int) -> tuple[float, float]:
    """Return resident MB and CPU seconds, summed as Slurm does over a process and all below it."""
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()
        below = [tree_usage(child) for child in children(pid)]
        own = (int(fields[21]) * _PAGE / _MB, sum(map(int, fields[11:15])) / _TICKS)
    except (OSError, IndexError):
        return 0, 0
    return own[0] + sum(mb for mb, _ in below), own[1] + sum(cpu for _, cpu in below)


def _own_peak_mb() -> float:
    """Return the kernel's record of this process's peak, which misses none between samples."""
    with suppress(OSError, IndexError):
        # On Linux, `ru_maxrss` starts at the size of the process that started this one.
        return int(Path("/proc/self/status").read_bytes().split(b"VmHWM:")[1].split()[0]) / 1024
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / _MB


class _Meter:
    """Samples one job's usage, and writes it to the job's file in `usage/`."""

    def __init__(self, job: dict[str, Any]) -> None:
        self.path = Path(job["file"]).absolute()
        self.start = time.monotonic()
        self.stop = threading.Event()
        self.record = {
            "format": FORMAT,
            "rule": job["rule"],
            "asked": job["asked"] | json.loads(os.environ.get("NMTFLOW_GRANTED") or "{}"),
            "basis": job.get("basis"),
            "rehearsal": os.environ.get("NMTFLOW_REHEARSAL") == "1",
            "started": time.time(),
            "host": os.uname().nodename,
            "pid": os.getpid(),
            "peak_mb": 0,
            "cpu_seconds": 0,
            "status": None,
        }

    def sample(self) -> None:
        megabytes, cpu = tree_usage(os.getpid())
        record = self.record
        record["peak_mb"] = round(max(record["peak_mb"], megabytes, _own_peak_mb()), 1)
        record["cpu_seconds"] = round(max(record["cpu_seconds"], cpu, sum(os.times()[:4])), 2)
        record["seconds"] = round(time.monotonic() - self.start, 2)

    def write(self) -> None:
        with suppress(OSError):  # A step's result is worth more than its usage.
            write_json(self.path, self.record | _told)

    def watch(self) -> None:
        """Sample until stopped. Write now and then, and as memory grows, since a kill may come."""
        written_mb = due = 0.0
        while True:
            self.sample()
            seconds, peak_mb = self.record["seconds"], self.record["peak_mb"]
            crossed = written_mb < NEAR_LIMIT * (self.record["asked"]["mem_mb"] or 0) <= peak_mb
            if crossed or seconds >= due or peak_mb > 1.1 * written_mb + 10:
                self.write()
                written_mb, due = peak_mb, seconds + min(60, 5 + seconds / 10)
            if self.stop.wait(min(1, 0.1 + seconds / 300)):
                return


@contextmanager
def measured() -> Iterator[dict[str, Any]]:
    """Measure the block, and yield the record for the caller to set its `status`.

    Outside a rule's job, nothing is measured.
    """
    # The variable is removed, so that a step which this one starts does not write the same file.
    if not (job := os.environ.pop("NMTFLOW_JOB", None)):
        yield {}
        return
    meter = _Meter(json.loads(job))
    watcher = threading.Thread(target=meter.watch, daemon=True)
    watcher.start()
    try:
        yield meter.record
    finally:
        meter.stop.set()
        watcher.join()
        meter.sample()
        meter.write()
