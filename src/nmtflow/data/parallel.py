"""Spreads a job's work over its threads, and returns the results in order."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import ExitStack
from itertools import count, takewhile
from typing import Any, Self, TypeVar

from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError

Item = TypeVar("Item")
Result = TypeVar("Result")


def _in_order(
    pool: Executor | None, function: Callable[[Item], Result], items: Iterable[Item], ahead: int
) -> Iterator[Result]:
    """Work like `map`, with up to `ahead` more items under way in the pool.

    `Executor.map` would take in all the items at once, and so hold a whole corpus in memory.
    """
    if pool is None:
        yield from map(function, items)
        return
    running: deque[Future[Result]] = deque()
    for item in items:
        running.append(pool.submit(function, item))
        if len(running) > ahead:
            yield running.popleft().result()
    while running:
        yield running.popleft().result()


def _follow_parent() -> None:
    """Make this worker process end when its parent does.

    The workers of a `ProcessPoolExecutor` would wait for ever once their parent is killed.
    """

    def wait() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=wait, daemon=True).start()


class Workers:
    """A job's pool of threads, and of processes if they are asked for.

    With one thread there is no pool, and everything runs in the caller's thread.
    """

    def __init__(self, threads: int, processes: bool = False) -> None:
        self._count = threads
        self._stack = ExitStack()
        self._sides = self._threads = self._processes = None
        if threads == 1:
            return
        # Closed last: a side that is still busy fails at its next task, and removes its drafts.
        self._sides = self._stack.enter_context(ThreadPoolExecutor(2))
        self._threads = ThreadPoolExecutor(threads)
        self._stack.callback(self._threads.shutdown, cancel_futures=True)
        if processes:
            fork = multiprocessing.get_context("fork")
            self._processes = ProcessPoolExecutor(threads, fork, _follow_parent)
            self._stack.callback(self._processes.shutdown, cancel_futures=True)
            self._processes.submit(int).result()  # Forks now, while no thread holds a lock.

    def showing(self, what: str, total: int, unit: str) -> Self:
        """Show the work's progress until the pool is closed. `advance(n)` then moves it on."""
        self.advance = self._stack.enter_context(console.progress(what, total, unit))
        return self

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        self._stack.close()
        if isinstance(error, BrokenProcessPool):
            raise UserError(
                "a worker process was killed, most likely for lack of memory.\n"
                "Give the job more memory and run again."
            )

    def each_side(self, function: Callable[..., Result], *arguments: Iterable[Any]) -> list[Result]:
        """Call `function` for both languages at once, with arguments as `map` takes them.

        It should hand most of its work to the two methods below, which keep to the job's threads.
        """
        return list((self._sides.map if self._sides else map)(function, *arguments))

    def map(self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Map in threads. This suits NumPy, Arrow and the unpackers, which release the GIL."""
        return _in_order(self._threads, function, items, self._count)

    def map_python(
        self, function: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """Map in processes. This suits work in Python itself, and needs `processes=True`."""
        return _in_order(self._processes, function, items, self._count)


def read_ahead(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the same blocks, none of which may be empty, while a thread reads the next few."""
    with ThreadPoolExecutor(1) as pool:
        yield from takewhile(bool, _in_order(pool, lambda _: next(blocks, b""), count(), 3))
