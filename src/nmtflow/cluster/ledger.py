"""The ledger records which jobs were queued for one output folder, and how each ended.

Queued recovery jobs read it after an upgrade, so its fields must keep their names.
"""

import json
import os
from contextlib import suppress
from enum import StrEnum
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Self

from filelock import BaseFileLock
from pydantic import BaseModel, ValidationError
from tenacity import retry_if_result

from nmtflow.cluster import slurm
from nmtflow.cluster.accounts import Accounts
from nmtflow.cluster.job import Job
from nmtflow.config.cluster import Cluster
from nmtflow.runtime import locks
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, write_text
from nmtflow.runtime.locations import SUBMISSIONS
from nmtflow.runtime.request import Request

FORMAT = 1
RECOVERY_JOB = "nmtflow-recovery"
_LOOK_AGAIN_SECONDS = (1, 2)


class Outcome(StrEnum):
    """An outcome says how a job ended."""

    DONE = "done"
    MEMORY = "memory"
    TIME = "time"
    LOST = "node"
    PREEMPTED = "preempted"
    PAUSED = "paused"
    ERROR = "error"
    CANCELLED = "cancelled"
    SKIPPED = "skipped"
    """The job never ran, because a job that it depends on did not succeed."""


class Attempt(BaseModel, frozen=True):
    """An attempt is an earlier try at a job: its Slurm id, how it ended and what it was given."""

    id: str
    outcome: Outcome
    request: Request


class Entry(BaseModel):
    """An entry is the ledger's record of one job."""

    job: Job
    id: str = ""
    """This is Slurm's id. It is empty for a job that had finished before the submission."""
    queued_as: str = ""
    """This is the job's name on Slurm. A task of an array has the array's name."""
    terms: str = ""
    """This digest covers the settings for running the job, as opposed to what the job makes."""
    partition: str = ""
    whole_node: bool = False
    granted: Request | None = None
    """This is the request that was sent to Slurm, after any cut to fit the partition."""
    log_start: int = 0
    """This is the byte at which the current attempt begins in the job's log."""
    outcome: Outcome | None = None
    """This is None until some command has noticed that the job ended."""
    tries: list[Attempt] = []
    """These are the earlier attempts at the same work."""
    retries: int = 0
    """This counts the retries in a row that had no progress between them."""
    reached: int = 0
    """For a training, this is the furthest optimizer update that an earlier attempt reached."""
    given_up: str = ""
    """This says why the recovery job did not queue the job again, if it gave up."""
    stopped_by: str = ""
    """For a training, this names the GPU trial that cancelled it."""

    @property
    def has_trained(self) -> bool:
        """Return whether an earlier attempt at this training has made updates."""
        return bool(self.tries and self.reached)


class Trial(Entry):
    """A trial is a short job that finds out early whether some trainings can use their GPUs."""

    verdict: Path
    trainings: list[str]
    """These are the names of the trainings that it stands for."""
    as_large: list[str]
    """These are the ones among them whose model and batch are as large as its own."""


class Run(BaseModel):
    """A run is the whole content of a ledger."""

    format: int = FORMAT
    folder: Path
    user: int
    output: str
    cluster: Cluster = Cluster()
    accounts: Accounts | None = None
    entries: dict[str, Entry] = {}
    current: list[str] = []
    """These are the names of the last submission's jobs, whether finished or not."""
    watcher: Entry | None = None
    """This is the recovery job, while one is in the queue."""
    trials: dict[str, Trial] = {}

    def in_order(self) -> list[Entry]:
        """Return the entries, each after those that it depends on and otherwise as queued."""
        graph = {name: entry.job.after for name, entry in self.entries.items()}
        names = TopologicalSorter(graph).static_order()
        return [self.entries[name] for name in names if name in self.entries]

    def everything(self) -> list[Entry]:
        """Return all entries, including those of the trials and of the recovery job."""
        return [*self.entries.values(), *self.trials.values(), *filter(None, [self.watcher])]


class Ledger:
    """A ledger reads, writes and locks the stored `Run` of one output folder."""

    def __init__(self, output: str) -> None:
        self.output = os.path.relpath(output)
        self.folder = SUBMISSIONS / digest(self.output)
        self._file = self.folder / "jobs.json"
        self.unfinished = self.folder / "submitting"
        """This file exists from a submission's first change to its last. A recovery's is empty."""
        self.marker = f"nmtflow:{digest([str(Path.cwd()), self.output])}"
        """This is the Slurm comment on the run's jobs. A copy of the project has another."""

    @classmethod
    def all(cls) -> list[Self]:
        """Return the ledger of each output folder that this project has submitted jobs for."""
        return [cls(_read(file).output) for file in sorted(SUBMISSIONS.glob("*/jobs.json"))]

    def exists(self) -> bool:
        return self._file.exists()

    def lock(self) -> BaseFileLock:
        return locks.lock(self._file)

    def was_interrupted(self) -> bool:
        """Return whether a submission was killed, so that the stored run may not be the last."""
        return self.unfinished.exists()

    def interrupted_submission(self) -> bool:
        """Return whether that was the user's own submission, and not a recovery job's."""
        return self.was_interrupted() and bool(self.unfinished.stat().st_size)

    def status_file(self, job: Job) -> Path:
        """Return the file that the job creates when it starts, and fills with its exit status."""
        return self.folder / "endings" / job.name

    def trial_file(self, training: str) -> Path:
        """Return the file with the id and the name of the trial that this training is to drop."""
        return self.folder / "trials" / training

    def read(self) -> Run:
        """Return the stored run, or an empty one if it was another user's or another folder's."""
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

    def listed(self, run: Run) -> tuple[dict[str, slurm.Queued], list[slurm.Queued]]:
        """Return the queue's records of the run's jobs by name, and those of any orphans.

        An orphan is a job that has this project's comment but is not in the ledger. A submission
        that is killed before it writes the ledger leaves orphans.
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
                orphans.append(job)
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
