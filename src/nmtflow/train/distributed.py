"""Starts the processes that train one model together, and keeps them in step."""

import faulthandler
import multiprocessing
import os
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from multiprocessing.connection import wait
from typing import Any, NoReturn, TypeVar

import torch
import torch.distributed as distributed
from torch.multiprocessing import ProcessExitedException, spawn

from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.train.failures import GO_ON, KILLED, PeerLost

# The others may have to wait long while the main process reads a new corpus or writes to a slow
# disk. A process that dies is noticed at once, and on GPUs the watchdog notices one that hangs.
_TIMEOUT = timedelta(minutes=30)

CHUNK_WEIGHTS = 8_000_000

Result = TypeVar("Result")

_SECONDS_FOR_THE_CAUSE = 2
_ERROR_REPORTED = os.EX_SOFTWARE

_outcomes: Any = None
"""The queue to the parent, in a process that `run_all` has started."""

PATIENCE_SECONDS = 240.0
_PATIENCE_IN_STEPS = 10


@dataclass(frozen=True)
class ProcessGroup:
    """One process's view of its group. A process that trains alone needs no torch.distributed."""

    rank: int
    world_size: int
    device: Any

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def init(self, rendezvous: str) -> None:
        """Wait until all the processes have joined at the URL `rendezvous`."""
        if self.world_size == 1:
            return
        if rendezvous.startswith(("file:", "tcp://127.")):
            # gloo would look this machine's name up, which fails on a laptop or in a container.
            os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
        library = "nccl" if self.device.type == "cuda" else "gloo"
        distributed.init_process_group(library, rendezvous, _TIMEOUT, self.world_size, self.rank)

    def destroy(self) -> None:
        """Leave the group, once the main process has written all that it has to."""
        if self.world_size > 1:
            self.all_gather_floats([0])  # This is the barrier.
            distributed.destroy_process_group()

    def all_gather_object(self, value: Any) -> list[Any]:
        """Return each process's value, by rank."""
        values = [value] * self.world_size
        if self.world_size > 1:
            distributed.all_gather_object(values, value)
        return values

    def start_all_reduce(self, tensor: Any) -> Any:
        """Start to add the tensor up over all processes, in place. Return what to `wait` on."""
        return distributed.all_reduce(tensor, async_op=True)

    def to_device(self, tensor: Any) -> Any:
        """Return the tensor on this process's device, without waiting for the copy."""
        if self.device.type == "cpu":
            return tensor
        return tensor.pin_memory().to(self.device, non_blocking=True)

    def all_gather_floats(self, figures: list[float], computed: Any = None) -> list[list[float]]:
        """Return every process's value of each figure, and then of each in the tensor `computed`.

        This is the one place at which an update waits for the GPU.
        """
        more = [] if computed is None else [computed]
        if self.world_size == 1:
            return [[figure] for figure in [*figures, *(n for t in more for n in t.tolist())]]
        own = torch.cat([self.to_device(torch.tensor(figures, dtype=torch.float64)), *more])
        table = own.new_zeros(len(own), self.world_size)
        table[:, self.rank] = own
        distributed.all_reduce(table)
        return list(table.tolist())


class Gradients:
    """Holds a module's gradients as views of one buffer, and adds them up over the processes.

    The buffer is sent in chunks, each as soon as the backward pass has filled it. Every process
    sends the same chunks in the same order, even one that had no batch. torch's
    DistributedDataParallel cannot do that, nor repeat a pass that ran out of memory.
    """

    def __init__(self, module: Any, group: ProcessGroup) -> None:
        # A backward pass reaches the weights roughly from the last to the first.
        trained = [weights for weights in module.parameters() if weights.requires_grad][::-1]
        self.count = sum(weights.numel() for weights in trained)
        self._group, self._buffer = group, torch.zeros(self.count, device=group.device)
        self._members, edges, end = [0], [0], 0
        for weights in trained:
            if end - edges[-1] >= CHUNK_WEIGHTS:
                self._members.append(0)
                edges.append(end)
            start, end = end, end + weights.numel()
            weights.grad = self._buffer[start:end].view_as(weights)
            self._members[-1] += 1
            if group.world_size > 1:
                weights.register_post_accumulate_grad_hook(partial(self._filled, len(edges) - 1))
        self._chunks = self._buffer.tensor_split(edges[1:])
        self._missing: list[int] = []
        self._sent: list[Any] = []

    @property
    def are_under_way(self) -> bool:
        """Whether the other processes have been sent a part, which cannot be taken back."""
        return bool(self._sent)

    def clear(self) -> None:
        self._missing = []
        self._buffer.zero_()

    def expect_last_pass(self) -> None:
        """Send each chunk as soon as the next backward pass has added to all of it."""
        self._missing = list(self._members)

    def _filled(self, chunk: int, _: Any) -> None:
        if self._missing:
            self._missing[chunk] -= 1
            while len(self._sent) < len(self._chunks) and not self._missing[len(self._sent)]:
                self._sent.append(self._group.start_all_reduce(self._chunks[len(self._sent)]))

    def all_reduce(self) -> None:
        """Send what is left. Whatever is computed after this sees the sums over all processes."""
        if self._group.world_size > 1:
            rest = self._chunks[len(self._sent) :]
            for exchange in [*self._sent, *map(self._group.start_all_reduce, rest)]:
                exchange.wait()
        self._missing, self._sent = [], []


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


def watch_loader_workers() -> None:
    """Send SIGCHLD again when one of this process's children has ended.

    A worker that is killed leaves half a batch in its pipe. Only torch's handler of that signal
    ends the wait for the rest, and Python misses a signal that comes just before a read.
    """

    def watch() -> None:
        wait([each.sentinel for each in workers])
        time.sleep(_SECONDS_FOR_THE_CAUSE)
        signal.pthread_kill(reader, signal.SIGCHLD)

    workers, reader = multiprocessing.active_children(), threading.get_ident()
    threading.Thread(target=watch, daemon=True).start()


class Watchdog:
    """If it is `active`, it ends a training in which one process hangs while the others wait.

    NCCL's own timeout has to be long, since it also runs while the main process writes to a slow
    disk. The main process knows when it is not writing, and so can be stricter.
    """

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
                abort(
                    UserError(
                        f"training has hung for {seconds:.0f} seconds in {watched[0]}: one of its "
                        f"processes, GPUs, disks or network links does not answer.\n{GO_ON} If it "
                        "hangs again, add `export NCCL_DEBUG=INFO` to `cluster.gpu.setup`, and "
                        "show this step's log to your cluster's staff."
                    )
                )
