"""Temporary folders and processes for the checks, which leave nothing behind."""

import os
import shlex
import signal
import subprocess
import sys
import threading
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from nmtflow.cluster.sbatch import preamble
from nmtflow.plan.project import Project
from nmtflow.runtime.cache import Cache
from nmtflow.runtime.console import some_of
from nmtflow.train.launch import Shell

_TRAINER_SECONDS = 900  # Importing torch from a busy network disk can take minutes.


@cache
def _version() -> str:
    return version("nmtflow")


def passed(*about: object) -> Cache:
    """Return the note that a check has passed, given all that the check depends on."""
    return Cache("checked", _version(), *about)


@contextmanager
def scratch_folder() -> Iterator[Path]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                # An exception, unlike the default action, lets the folder be removed.
                if signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, lambda number, _: sys.exit(128 + number))
                    stack.callback(signal.signal, number, signal.SIG_DFL)
        folder = TemporaryDirectory(prefix="nmtflow-check-", ignore_cleanup_errors=True)
        yield Path(stack.enter_context(folder))


class ScriptResult(NamedTuple):
    status: int | None
    """None if it was stopped at the time limit."""
    output: str


def run_script(script: Path, lines: Sequence[str], seconds: float) -> ScriptResult:
    """Write `script` and run it with bash, in the project's folder and with no terminal."""
    script.write_text("\n".join([*lines, ""]), encoding="utf-8", errors="surrogateescape")
    log = script.with_suffix(".log")
    with log.open("wb") as output:
        process = subprocess.Popen(
            ["bash", script],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            status = process.wait(seconds)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
    return ScriptResult(status, log.read_text(errors="replace"))


def as_a_job(setup: list[str], folder: Path, command: str) -> list[str]:
    """Return a script that runs `command` after the `setup` lines, on one CPU thread.

    It runs in `folder`, where all that it records of itself goes too.
    """
    variables = {
        "NMTFLOW_REHEARSAL": "1",
        "CUDA_VISIBLE_DEVICES": "",
        "OMP_NUM_THREADS": "1",
        "XDG_STATE_HOME": str(folder / "state"),
        "XDG_CONFIG_HOME": str(folder / "config"),
        "XDG_CACHE_HOME": str(folder / "cache"),  # Snakemake's, which a real job does without.
        "TMPDIR": str(folder),
    }
    return [
        *preamble(setup),
        # Inside an allocation, the trainer would take its nodes and its time limit for its own.
        "unset ${!SLURM_@} ${!LSB_@} ${!SNAKEMAKE_@} NMTFLOW_JOB NMTFLOW_GRANTED",
        shlex.join(["export", *(f"{name}={value}" for name, value in variables.items())]),
        shlex.join(["cd", str(folder)]),
        f"exec {command}",
    ]


def job_shell(setup: list[str], folder: Path) -> Shell:
    """Return a shell in which the trainer's Python starts as it would in a job."""
    return lambda line: run_script(
        folder / "probe", as_a_job(setup, folder, line), _TRAINER_SECONDS
    )


def whose(names: Collection[str], project: Project) -> str:
    """Return the start of a message about some experiments, or nothing if it is about all."""
    if len(names) in (0, len(project.experiments)):
        return ""
    ordered = [name for name in project.experiments if name in names]
    return f"experiment{'s' * (len(names) > 1)} {some_of(ordered)}: "
