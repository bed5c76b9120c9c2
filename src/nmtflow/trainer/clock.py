"""When to save, and when to stop so as to be gone before the deadline."""

import math
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

SAVE_EVERY_SECONDS = 600.0
_MOST_OF_TIME_SAVING = 0.05
_SLOW_DISK_BYTES_PER_SECOND = 50e6
# At worst, two snapshots and a checkpoint are under way, and another checkpoint follows them.
_WEIGHTS_WRITTEN_AT_WORST = 8
# For the processes to end and the next job to be queued: this, and 1% of the time, up to a minute.
_LEAVING_SECONDS = 15


class Clock:
    def __init__(self, deadline: float | None, weight_bytes: int) -> None:
        self._deadline = math.inf if deadline is None else deadline
        self._saved = time.time()
        left = max(0, self._deadline - self._saved)
        self._leaving = min(60, _LEAVING_SECONDS + left / 100)
        # A guess must not use up a short job by itself.
        guess = _WEIGHTS_WRITTEN_AT_WORST * weight_bytes / _SLOW_DISK_BYTES_PER_SECOND
        self._guess = min(guess, left / 3)
        self._slowest_save = 0.0
        self._steps = deque([0.0], maxlen=20)

    def stepped(self, seconds: float) -> None:
        self._steps.append(seconds)

    @contextmanager
    def saving(self) -> Iterator[None]:
        start = time.time()
        yield
        self._saved = time.time()
        self._slowest_save = max(self._slowest_save, self._saved - start)

    def must_save(self) -> bool:
        interval = max(SAVE_EVERY_SECONDS, self._slowest_save / _MOST_OF_TIME_SAVING)
        return time.time() - self._saved >= interval

    def must_stop(self) -> bool:
        margin = 2 * max(self._steps) + max(self._guess, 3 * self._slowest_save) + self._leaving
        return time.time() + margin >= self._deadline
