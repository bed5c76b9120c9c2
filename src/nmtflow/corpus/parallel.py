"""Threads for work on blocks, most of which Arrow, NumPy and the unpackers do without the GIL."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_AHEAD = 3


def in_order(function: Callable[[T], R], items: Iterable[T], threads: int) -> Iterator[R]:
    """`map`, a few items ahead. Making the next item counts as the work of one of the threads."""
    if threads == 1:
        yield from map(function, items)
        return
    boxed = ((item,) for item in items)
    running: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        while box := pool.submit(lambda: next(boxed, None)).result():
            running.append(pool.submit(function, box[0]))
            while running and (running[0].done() or len(running) > threads):
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)


def read_ahead(items: Iterable[T]) -> Iterator[T]:
    """The same items, made a few ahead in a thread of their own."""
    boxed = ((item,) for item in items)
    pool = ThreadPoolExecutor(1)
    try:
        coming = deque(pool.submit(next, boxed, None) for _ in range(_AHEAD))
        while box := coming.popleft().result():
            coming.append(pool.submit(next, boxed, None))
            yield box[0]
    finally:
        pool.shutdown(cancel_futures=True)
