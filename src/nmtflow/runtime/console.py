"""Writes a step's messages: all of them to its log, and the important ones to the terminal too.

While a local run is being shown, Snakemake's process owns the terminal. A job then leaves its
messages and its progress as files in the folder that the variable `WATCHED` names.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import NoReturn, TextIO

LOG_EVERY_SECONDS = 30.0
BAR_AFTER_SECONDS = 2.0
WATCHED, MESSAGES, BARS = "NMTFLOW_WATCHED", "messages", "*.bar"
_JOBS_LOG = "NMTFLOW_LOG"
_WRITE_BAR_EVERY_SECONDS = 0.5
_NAMES_SHOWN = 3

_terminal: TextIO | None = None
warnings: list[str] = []
"""Those that this process has given."""


def log_to(path: Path) -> None:
    """Send this process's output, and its children's, to the end of `path`."""
    global _terminal
    path.parent.mkdir(parents=True, exist_ok=True)
    os.environ.setdefault(_JOBS_LOG, str(path))  # A training's own processes report progress too.
    with path.open("ab") as file:
        # Under Slurm, standard error is the log already.
        if not os.path.sameopenfile(file.fileno(), 2):
            _terminal = os.fdopen(os.dup(2), "w", errors="backslashreplace")
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)


def restart() -> NoReturn:
    """Replace this process with a new one that has the same command, and the same terminal."""
    if _terminal:
        os.dup2(_terminal.fileno(), 2)
    os.execv(sys.executable, sys.orig_argv)


def log(message: str) -> None:
    """Write a message to the step's log only."""
    print(message, file=sys.stderr, flush=True)


def _watcher() -> Path | None:
    """Return the folder for a job's messages and progress, if this is a job that is watched."""
    return Path(os.environ[WATCHED]) if {WATCHED, _JOBS_LOG} <= os.environ.keys() else None


def _left_for_watcher(message: str) -> bool:
    if folder := _watcher():
        with suppress(OSError), (folder / MESSAGES).open("ab", buffering=0) as file:
            return bool(file.write(f"{json.dumps(message)}\n".encode()))
    return False


def tell(message: str) -> None:
    """Log a message that the user should see without opening the log."""
    # First, because the log may be on the disk that has just filled up.
    if _terminal and not _left_for_watcher(message):
        print(message, file=_terminal, flush=True)
    log(message)


def tell_result(message: str) -> None:
    """Tell of a result, unless the run is watched, and so ends with all of its results."""
    (log if _watcher() else tell)(message)


def warn(message: str) -> None:
    warnings.append(message)
    tell(f"warning: {message}")


def counted(jobs: int) -> str:
    """Return a number of jobs in words, such as `1 job` or `2 jobs`."""
    return f"{jobs} job{'s' * (jobs != 1)}"


def some_of(names: list[str]) -> str:
    """Return the first few names, and how many more there are."""
    more = f" and {len(names) - _NAMES_SHOWN} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(names[:_NAMES_SHOWN]) + more


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


def disk_size(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def amount_done(done: int, total: int | None, unit: str) -> str:
    """Return words like `3 of 40 MB`. A total that has proved too low is left out."""
    if unit == "bytes":
        done, total, unit = round(done / 1e6), round((total or 0) / 1e6), "MB"
    return f"{done:,} of {total:,} {unit}" if total and total >= done else f"{done:,} {unit}"


def _leave_bar(folder: Path, **bar: object) -> None:
    with suppress(OSError):
        draft = folder / str(os.getpid())
        draft.write_text(json.dumps({"log": os.environ[_JOBS_LOG], **bar}))
        draft.replace(folder / BARS.replace("*", draft.name))


@contextmanager
def progress(what: str, total: int | None, unit: str) -> Iterator[Callable[[int], None]]:
    """Yield `advance(n)`, which moves a bar on a terminal, and logs a line now and then."""
    screen, watcher = _terminal or sys.stderr, _watcher()
    bar = None
    if screen.isatty() and not watcher:
        from tqdm import tqdm  # Slow to import, and most jobs have no terminal.

        bar = tqdm(
            desc=what,
            total=total,
            unit=f" {unit}",
            unit_scale=total is None or total >= 100_000,
            file=screen,
            leave=False,
            delay=BAR_AFTER_SECONDS,
        )
    done, logged, left = 0, time.monotonic(), 0.0

    def advance(amount: int) -> None:
        nonlocal done, logged, left
        done += amount
        if watcher and time.monotonic() - left >= _WRITE_BAR_EVERY_SECONDS:
            left = time.monotonic()
            _leave_bar(watcher, what=what, done=done, total=total, unit=unit, at=left)
        if bar is not None:
            bar.update(amount)
        if time.monotonic() - logged >= LOG_EVERY_SECONDS and not sys.stderr.isatty():
            logged = time.monotonic()
            log(f"{what}: {amount_done(done, total, unit)}")

    with nullcontext() if bar is None else bar:
        yield advance
