"""Runs a node's training processes with torch.multiprocessing, which ends all if one fails."""

import multiprocessing
import os
import signal
import socket
import time
from collections.abc import Callable
from typing import Any, NoReturn, TypeVar

from torch.multiprocessing import ProcessExitedException, spawn

from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.train.failures import KILLED, PeerLost

Result = TypeVar("Result")

_SECONDS_FOR_THE_CAUSE = 2
_ERROR_REPORTED = os.EX_SOFTWARE

_outcomes: Any = None
"""The queue to the parent, in a process that `run_all` has started."""


def abort(error: UserError | OSError) -> NoReturn:
    """End this process with an error, from any thread. An orderly exit could wait for others."""
    if _outcomes:
        _outcomes.put(error)
        os._exit(_ERROR_REPORTED)
    console.tell(UserError(str(error)).report())
    os._exit(1)


def _child(local_rank: int, work: Callable[[int], Any], outcomes: Any) -> None:
    """Do one process's work, and put its error, or the first process's result, in `outcomes`."""
    global _outcomes
    _outcomes = outcomes
    # A process that outlived its job would write into the next job's checkpoints. torch has SIGINT
    # sent when the parent dies, but the parent may have died while this process was starting.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    if not ((parent := multiprocessing.parent_process()) and parent.is_alive()):
        return
    try:
        result = work(local_rank)
    except (UserError, OSError) as error:
        if isinstance(error, PeerLost):  # Let the process that has the cause be reported first.
            time.sleep(_SECONDS_FOR_THE_CAUSE)
        abort(error)
    if local_rank == 0:
        outcomes.put(result)


def run_all(work: Callable[[int], Result], count: int) -> Result:
    """Call `work(local_rank)` in `count` processes, and return the result of `work(0)`."""
    if count == 1:
        return work(0)
    outcomes = multiprocessing.get_context("spawn").SimpleQueue()
    children = spawn(_child, (work, outcomes), count, join=False)  # CUDA does not survive a fork.
    try:
        while not children.join():
            pass
    except ProcessExitedException as error:
        if (status := error.exit_code) != _ERROR_REPORTED:
            end = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
            name = f"training process {error.error_index} on {socket.gethostname()}"
            raise UserError(f"{name} {end}.\n{KILLED}") from None
    finally:
        for process in children.processes:  # They are still running if this job was interrupted.
            process.kill()
    outcome: Result | Exception = outcomes.get()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome
