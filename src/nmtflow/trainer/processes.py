"""Runs a node's training processes, and ends them all as soon as one fails."""

import multiprocessing
import os
import signal
import socket
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from typing import Any

from nmtflow.errors import UserError
from nmtflow.trainer.failures import KILLED, LostContact

_SECONDS_FOR_THE_CAUSE = 2


def _follow_parent() -> None:
    """A process that outlived its job would write into the next job's checkpoints."""
    parent = multiprocessing.parent_process()
    assert parent
    parent.join()
    os._exit(1)


def _child(work: Callable[[int], Any], number: int, answer: Connection) -> None:
    threading.Thread(target=_follow_parent, daemon=True).start()
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent ends it.
    try:
        answer.send(work(number))
    except (UserError, OSError) as error:
        answer.send(error)


def _outcome(process: Any, answer: Connection) -> Any:
    if answer.poll():
        try:
            return answer.recv()
        except EOFError:
            pass
    process.join()
    status = process.exitcode
    end = f"was killed by signal {-status}" if status < 0 else f"ended with status {status}"
    return UserError(f"{process.name} on {socket.gethostname()} {end}.\n{KILLED}")


def run_all(work: Callable[[int], Any], count: int) -> Any:
    """Returns what `work(0)` does."""
    if count == 1:
        return work(0)
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.
    running, outcomes = {}, {}
    try:
        for number in range(count):
            answer, their_end = context.Pipe(duplex=False)
            name = f"training process {number}"
            process = context.Process(target=_child, args=(work, number, their_end), name=name)
            process.start()
            their_end.close()
            running[number] = (process, answer)
        lost: list[Exception] = []
        while waiting := {n: pair for n, pair in running.items() if n not in outcomes}:
            answers = [answer for _, answer in waiting.values()]
            # A dead process's loaders may hold its pipe open, so ask after it now and then too.
            wait(answers, _SECONDS_FOR_THE_CAUSE)
            ended = [n for n, (p, answer) in waiting.items() if answer.poll() or not p.is_alive()]
            if lost and not ended:
                break
            for number in ended:
                outcomes[number] = outcome = _outcome(*waiting[number])
                if isinstance(outcome, LostContact):
                    lost.append(outcome)
                elif isinstance(outcome, Exception):
                    raise outcome
        if lost:
            raise lost[0]
        for process, _ in running.values():
            process.join(_SECONDS_FOR_THE_CAUSE)
        return outcomes[0]
    finally:
        for process, _ in running.values():
            process.kill()
            process.join()
