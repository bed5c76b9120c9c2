"""Writes a step's messages: all of them to its log, and the important ones to the terminal too."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import TextIO

LOG_EVERY_SECONDS = 30.0
_BAR_AFTER_SECONDS = 2.0

_terminal: TextIO | None = None
warnings: list[str] = []
"""Those that this process has given."""


def log_to(path: Path) -> None:
    """Send this process's output, and its children's, to the end of `path`."""
    global _terminal
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        # Under Slurm, standard error is the log already.
        if not os.path.sameopenfile(file.fileno(), 2):
            _terminal = os.fdopen(os.dup(2), "w", errors="backslashreplace")
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)


def log(message: str) -> None:
    """Write a message to the step's log only."""
    print(message, file=sys.stderr, flush=True)


def tell(message: str) -> None:
    """Log a message that the user should see without opening the log."""
    if _terminal:  # First, because the log may be on the disk that has just filled up.
        print(message, file=_terminal, flush=True)
    log(message)


def warn(message: str) -> None:
    warnings.append(message)
    tell(f"warning: {message}")


@contextmanager
def progress(what: str, total: int | None, unit: str) -> Iterator[Callable[[int], None]]:
    """Yield `advance(n)`, which moves a bar on a terminal, and logs a line now and then."""
    screen = _terminal or sys.stderr
    bar = None
    if screen.isatty():
        from tqdm import tqdm  # Slow to import, and most jobs have no terminal.

        bar = tqdm(
            desc=what,
            total=total,
            unit=f" {unit}",
            unit_scale=total is None or total >= 100_000,
            file=screen,
            leave=False,
            delay=_BAR_AFTER_SECONDS,
        )
    done, logged = 0, time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, logged
        done += amount
        if bar is not None:
            bar.update(amount)
        if time.monotonic() - logged >= LOG_EVERY_SECONDS and not sys.stderr.isatty():
            logged = time.monotonic()
            log(f"{what}: {done:,} of {total:,} {unit}" if total else f"{what}: {done:,} {unit}")

    with nullcontext() if bar is None else bar:
        yield advance
