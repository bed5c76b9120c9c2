"""Finds the processes of a run without Slurm, since their lock files outlive a kill."""

import json
import os
import socket
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from nmtflow.runtime import usage
from nmtflow.runtime.files import read_json, write_note
from nmtflow.runtime.locations import PROJECT_STATE

FORMAT = 1
_NOTES = PROJECT_STATE / "running"
_SILENT_SECONDS = 180  # A step writes its usage at least once a minute.


class Process(NamedTuple):
    name: str
    host: str
    pid: int
    started: float
    """A time at which it was running already. A later process may have the same id."""

    def __str__(self) -> str:
        return f"{self.name} (process {self.pid} on {self.host})"

    def is_alive(self) -> bool | None:
        """Return None if it is on another machine."""
        if self.host != socket.gethostname():
            return None
        with suppress(psutil.Error):
            found = psutil.Process(self.pid)
            return bool(found.create_time() < self.started + 2 and found.status() != "zombie")
        return False


def _noted() -> Iterator[tuple[Path, Process]]:
    for path in _NOTES.glob("*.json"):
        with suppress(*usage.DAMAGE):
            yield path, Process(*read_json(path)["process"])


@contextmanager
def noting_snakemake() -> Iterator[None]:
    """Note that this process is a Snakemake at work in the project, until the block ends."""
    own = Process("Snakemake", socket.gethostname(), os.getpid(), time.time())
    if not is_locked():  # Any earlier one has been killed, and the folder unlocked since.
        for path, _ in _noted():
            path.unlink(missing_ok=True)
    path = _NOTES / f"{uuid.uuid4().hex}.json"
    write_note(path, json.dumps({"format": FORMAT, "process": own}))
    try:
        yield
    finally:
        path.unlink(missing_ok=True)


def is_locked() -> bool:
    return any(Path(".snakemake/locks").glob("*.lock"))


def snakemakes() -> list[Process]:
    """Return those that are at work here, and those on other machines that still hold the lock."""
    alive = ((each, each.is_alive()) for _, each in _noted())
    return [each for each, known in alive if known or (known is None and is_locked())]


def running_steps(usage_folder: Path) -> list[Process]:
    """Return the steps that are running, even if the Snakemake that started them is gone."""
    found = []
    for used in (each for each in usage.read_all(usage_folder) if each.status is None):
        process = Process(used.name, used.host, used.pid, used.started)
        heard_of = time.time() - used.started - used.seconds < _SILENT_SECONDS
        if heard_of if (alive := process.is_alive()) is None else alive:
            found.append(process)
    return found


def remarks(usage_folder: Path | None) -> list[str]:
    """Return sentences on what is at work outside Slurm, or on the lock that a killed run left.

    `usage_folder` is None if the project's steps run on Slurm.
    """
    if found := snakemakes():
        return [
            f"{each} is running. To stop it, press Ctrl-C there, or use: kill -INT {each.pid}"
            if each.is_alive()
            else f"{each} may still be running. If it is not, run: snakemake --unlock"
            for each in found
        ]
    if not is_locked():
        return []
    steps = running_steps(usage_folder) if usage_folder else []
    return [
        "A Snakemake was killed in this folder. First run: snakemake --unlock"
        + "\nIf a step was running, add --rerun-incomplete to the next run." * bool(usage_folder),
        *(f"{each} is still running. To stop it, use: kill {each.pid}" for each in steps),
    ]
