"""Decides when to save a checkpoint, and when to stop so as to end before the job's time limit."""

import math
import time
from collections import deque

SAVE_EVERY_SECONDS = 600.0
_MOST_OF_TIME_SAVING = 0.05
_SLOW_DISK_BYTES_PER_SECOND = 50e6
# At worst, two snapshots and a checkpoint are under way, and another checkpoint follows them.
_WEIGHTS_WRITTEN_AT_WORST = 8
# The processes need time to end and to queue the next job: this, plus 1% of the job, up to 60 s.
_EXIT_SECONDS = 15


class JobTimer:
    """Times updates and saves, in order to know how long before the deadline to stop."""

    def __init__(self, deadline: float | None, weight_bytes: int) -> None:
        self._deadline = math.inf if deadline is None else deadline
        self._saved = time.time()
        left = max(0, self._deadline - self._saved)
        self._exit = min(60, _EXIT_SECONDS + left / 100)
        # A guess at the time that saving takes must not use up a short job by itself.
        guess = _WEIGHTS_WRITTEN_AT_WORST * weight_bytes / _SLOW_DISK_BYTES_PER_SECOND
        self._guess = min(guess, left / 3)
        self._slowest_save = 0.0
        self._updates = deque([0.0], maxlen=20)

    def record_update(self, seconds: float) -> None:
        self._updates.append(seconds)

    def record_save(self, seconds: float) -> None:
        self._saved, self._slowest_save = time.time(), max(self._slowest_save, seconds)

    def must_save(self) -> bool:
        interval = max(SAVE_EVERY_SECONDS, self._slowest_save / _MOST_OF_TIME_SAVING)
        return time.time() - self._saved >= interval

    def must_stop(self) -> bool:
        margin = 2 * max(self._updates) + max(self._guess, 3 * self._slowest_save) + self._exit
        return time.time() + margin >= self._deadline
