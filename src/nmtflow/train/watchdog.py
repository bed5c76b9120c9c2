"""Ends a training in which one process hangs, while the others wait for it on their GPUs.

NCCL's own timeout has to be long, since it also runs while the main process writes to a slow disk.
The main process knows when it is not writing, and so can be stricter.
"""

import faulthandler
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from nmtflow.runtime.errors import UserError
from nmtflow.train import processes
from nmtflow.train.failures import GO_ON

PATIENCE_SECONDS = 240.0
_PATIENCE_IN_STEPS = 10


class Watchdog:
    """If it is not `active`, it does nothing."""

    def __init__(self, active: bool) -> None:
        self._watched: tuple[str, float] | None = None
        self._slowest = 0.0
        if active:
            threading.Thread(target=self._watch, daemon=True).start()

    @contextmanager
    def during(self, what: str) -> Iterator[None]:
        """Watch a piece of work that needs all the processes."""
        self._watched = what, (start := time.monotonic())
        try:
            yield
        finally:
            self._watched, self._slowest = None, max(self._slowest, time.monotonic() - start)

    def _watch(self) -> None:
        # It adds up its own sleeps, since the clock goes on while a job is suspended.
        last, seconds = None, 0.0
        while True:
            time.sleep(pause := PATIENCE_SECONDS / 100)
            watched = self._watched
            last, seconds = watched, seconds + pause if watched is last else 0
            if watched and seconds > max(PATIENCE_SECONDS, _PATIENCE_IN_STEPS * self._slowest):
                faulthandler.dump_traceback()
                processes.abort(
                    UserError(
                        f"training has hung for {seconds:.0f} seconds in {watched[0]}: one of its "
                        f"processes, GPUs, disks or network links does not answer.\n{GO_ON} If it "
                        "hangs again, add `export NCCL_DEBUG=INFO` to `cluster.gpu.setup`, and "
                        "show this step's log to your cluster's staff."
                    )
                )
