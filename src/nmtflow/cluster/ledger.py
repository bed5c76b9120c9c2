"""What has been queued for one output folder, and what became of it."""

import json
import os
from contextlib import suppress
from enum import StrEnum
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Self

from filelock import FileLock
from pydantic import BaseModel, ValidationError
from tenacity import retry_if_result

from nmtflow.cluster import slurm
from nmtflow.cluster.accounts import Accounts
from nmtflow.cluster.job import Job
from nmtflow.config.cluster import Cluster
from nmtflow.errors import UserError
from nmtflow.locations import SUBMISSIONS
from nmtflow.runtime.files import digest, write_text
from nmtflow.sizing.request import Request

FORMAT = 1
RECOVERY_JOB = "nmtflow-recovery"
_LOOK_AGAIN_SECONDS = (1, 2)


class Outcome(StrEnum):
    DONE = "done"
    MEMORY = "memory"
    TIME = "time"
    LOST = "node"
    PREEMPTED = "preempted"
    PAUSED = "paused"
    ERROR = "error"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"
    """It never ran, since a job before it did not succeed."""


class Attempt(BaseModel, frozen=True):
    id: str
    outcome: Outcome
    request: Request


class Entry(BaseModel):
    job: Job
    id: str = ""
    """Empty for a step that had finished before."""
    queued_as: str = ""
    """Its name on Slurm, which for a task is its array's."""
    terms: str = ""
    """A digest of how it is to be run, as opposed to what it makes."""
    partition: str = ""
    granted: Request | None = None
    log_start: int = 0
    outcome: Outcome | None = None
    """None until somebody has seen that it ended."""
    tries: list[Attempt] = []
    """The earlier ones at this same work."""
    retries: int = 0
    """In a row, with no progress between them."""
    reached: int = 0
    """How far earlier tries came, if its work has steps."""
    given_up: str = ""
    """Why recovery did not queue it again."""


class Run(BaseModel):
    format: int = FORMAT
    folder: Path
    user: int
    output: str
    cluster: Cluster = Cluster()
    accounts: Accounts | None = None
    entries: dict[str, Entry] = {}
    current: list[str] = []
    """The jobs of the last submission, finished or not."""
    watcher: Entry | None = None

    def in_order(self) -> list[Entry]:
        """Each after those that it depends on, and else as they were queued."""
        graph = {name: entry.job.after for name, entry in self.entries.items()}
        names = TopologicalSorter(graph).static_order()
        return [self.entries[name] for name in names if name in self.entries]

    def everything(self) -> list[Entry]:
        return [*self.entries.values(), *filter(None, [self.watcher])]


class Ledger:
    def __init__(self, output: str) -> None:
        self.output = os.path.relpath(output)
        self.folder = SUBMISSIONS / digest(self.output)
        self._file = self.folder / "jobs.json"
        self.marker = f"nmtflow:{digest([str(Path.cwd()), self.output])}"
        """The comment on its jobs. A copy of the project has another."""

    @classmethod
    def all(cls) -> list[Self]:
        return [cls(_read(file).output) for file in sorted(SUBMISSIONS.glob("*/jobs.json"))]

    def exists(self) -> bool:
        return self._file.exists()

    def lock(self) -> FileLock:
        self.folder.mkdir(parents=True, exist_ok=True)
        return FileLock(self.folder / "lock")

    def status_file(self, job: Job) -> Path:
        """Where the job itself notes that it began, and then its exit status."""
        return self.folder / "endings" / job.name

    def read(self) -> Run:
        if self.exists():
            run = _read(self._file)
            here = run.folder == Path.cwd()
            if here and run.user == os.getuid():
                return run
            if here or not run.folder.exists():  # Else this is a copy, and those are not its jobs.
                self._refuse_while_live(run, "by another user" if here else f"in {run.folder}")
        return Run(folder=Path.cwd(), user=os.getuid(), output=self.output)

    def write(self, run: Run) -> None:
        stored = run.model_dump(mode="json")
        # Which keys `gpu` leaves out decides what it inherits.
        stored["cluster"] = run.cluster.model_dump(mode="json", exclude_unset=True)
        write_text(self._file, json.dumps(stored))

    def listed(self, run: Run) -> tuple[dict[str, slurm.Queued], list[str]]:
        """What the queue says of the run's jobs, by name; and the ids of its orphans.

        Strays are jobs that no finished submission vouches for, as when one was killed.
        """
        entries = {entry.id: entry for entry in run.everything() if entry.id}
        # A controller that is restarting may list nothing.
        expected = any(entry.outcome is None for entry in entries.values())
        if_empty = retry_if_result(lambda queue: expected and not queue)
        ours, orphans = {}, []
        for job in slurm.retrying(if_empty, _LOOK_AGAIN_SECONDS)(slurm.queue, run.user):
            marked = job.comment == self.marker
            # Ids are used again. Some sites rewrite a job's name, and some its comment.
            if job.id in entries and (marked or entries[job.id].queued_as == job.name):
                ours[entries[job.id].job.name] = job
            elif marked and job.live:
                orphans.append(job.id)
        return ours, orphans

    def _refuse_while_live(self, run: Run, how: str) -> None:
        listed = self.listed(run)[0] if slurm.reachable() else {}
        if ids := [job.id for job in listed.values() if job.live]:
            raise UserError(
                f"this folder still has jobs that were queued {how}.\n"
                f"Wait for them, or have them stopped with: scancel {' '.join(ids)}"
            )


def _read(file: Path) -> Run:
    with suppress(ValidationError):
        if (run := Run.model_validate_json(file.read_bytes())).format == FORMAT:
            return run
    raise UserError(
        f"{file} is damaged, or was written by a later nmtflow.\n"
        "Upgrade, or delete it: this project's queued jobs will then be replaced."
    )
