"""Reads from the driver how much of the time a GPU is running kernels."""

import subprocess
import threading
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

_EVERY_MILLISECONDS = 500
_REMEMBERED = 240


def _collect(lines: Iterable[str], shares: deque[float]) -> None:
    for line in lines:
        if line.strip().isdecimal():  # A MIG slice has no such figure.
            shares.append(int(line) / 100)


@contextmanager
def sampled(uuid: str) -> Iterator[deque[float]]:
    """Yield the recent busy shares of a GPU, which stay empty if the driver does not give them."""
    shares: deque[float] = deque(maxlen=_REMEMBERED)
    command = ["nvidia-smi", f"--id=GPU-{uuid}", f"--loop-ms={_EVERY_MILLISECONDS}"]
    command += ["--query-gpu=utilization.gpu", "--format=csv,noheader,nounits"]
    try:
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    except OSError:
        yield shares
        return
    threading.Thread(target=_collect, args=(process.stdout, shares), daemon=True).start()
    try:
        yield shares
    finally:
        process.kill()
        process.wait()
