"""What this project has put in the queue."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from nmtflow.cluster import slurm
from nmtflow.errors import UserError
from nmtflow.files import digest, write_text
from nmtflow.locations import PROJECT_STATE
from nmtflow.sizing.request import Request

FORMAT = 1
LOCK = PROJECT_STATE / "lock"
_FILE = PROJECT_STATE / "jobs.json"
_SECOND_LOOK_SECONDS = 2


class Entry(BaseModel, frozen=True):
    name: str
    slot: str
    work: str
    terms: str
    partition: str
    request: Request
    reads: frozenset[str]
    writes: frozenset[str]


class _Stored(BaseModel):
    format: int
    folder: Path
    user: int
    jobs: dict[str, Entry]


@dataclass(frozen=True)
class Live:
    id: str
    state: str
    entry: Entry


@dataclass(frozen=True)
class Snapshot:
    live: list[Live]
    strays: list[str]
    """Jobs of this project that no finished submission vouches for, as when one was killed."""


def marker() -> str:
    """The comment on this folder's jobs. A copy of the folder has another."""
    return f"nmtflow:{digest(str(Path.cwd()))}"


def exists() -> bool:
    return _FILE.exists()


def _read() -> dict[str, Entry]:
    if not exists():
        return {}
    try:
        stored = _Stored.model_validate_json(_FILE.read_bytes())
    except ValidationError:
        stored = None
    if stored is None or stored.format != FORMAT:
        raise UserError(
            f"{_FILE} is damaged, or was written by a later nmtflow.\n"
            "Upgrade, or delete it: this project's queued jobs will then be replaced."
        )
    here = stored.folder == Path.cwd()
    if here and stored.user == os.getuid():
        return stored.jobs
    if here or not stored.folder.exists():  # Else this is a copy, and those are not its jobs.
        _refuse_while_live(stored, "by another user" if here else f"when it was {stored.folder}")
    return {}


def _is_entered(job: slurm.Queued, entries: dict[str, Entry]) -> bool:
    # Ids are used again. Some sites rewrite a job's name, and some its comment.
    return job.id in entries and (entries[job.id].name == job.name or job.comment == marker())


def _refuse_while_live(stored: _Stored, how: str) -> None:
    if ids := [job.id for job in slurm.queue(stored.user) if _is_entered(job, stored.jobs)]:
        raise UserError(
            f"this folder still has jobs that were queued {how}.\n"
            f"Wait for them, or have them stopped with: scancel {' '.join(ids)}"
        )


def write(jobs: dict[str, Entry]) -> None:
    stored = _Stored(format=FORMAT, folder=Path.cwd(), user=os.getuid(), jobs=jobs)
    write_text(_FILE, stored.model_dump_json())


def snapshot() -> Snapshot:
    entries = _read()
    queue = slurm.queue(os.getuid())
    if entries and not queue:  # A controller that is restarting may list nothing, and succeed.
        time.sleep(_SECOND_LOOK_SECONDS)
        queue = slurm.queue(os.getuid())
    live, strays = [], []
    for job in queue:
        if _is_entered(job, entries):
            live.append(Live(job.id, job.state, entries[job.id]))
        elif job.comment == marker():
            strays.append(job.id)
    return Snapshot(live, strays)
