import os
import subprocess
import sys
import threading

import pytest

from nmtflow.data.parallel import Workers
from nmtflow.runtime.errors import UserError


def test_threads_work_at_once_and_keep_the_order():
    together = threading.Barrier(3, timeout=60)

    def meet(item):
        together.wait()
        return item

    with Workers(3) as workers:
        assert list(workers.map(meet, range(3))) == [0, 1, 2]


def test_reads_only_a_little_ahead():
    items = iter(range(100))
    with Workers(2) as workers:
        next(workers.map(str, items))
    assert next(items) == 3


def test_a_killed_worker_is_an_error_with_advice():
    with pytest.raises(UserError, match="more memory"), Workers(2, processes=True) as workers:
        list(workers.map_python(os._exit, [1]))


def test_workers_end_with_a_killed_parent():
    script = (
        "import os; from nmtflow.data.parallel import Workers\n"
        "with Workers(3, processes=True): print('started', flush=True); os.kill(os.getpid(), 9)"
    )
    # The pipe closes only when the workers, which share it, have ended too.
    result = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, timeout=60)
    assert result.stdout == b"started\n"
