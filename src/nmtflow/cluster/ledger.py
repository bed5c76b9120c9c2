"""Records which jobs were queued for one output folder, how each ended, and what its retry needs.

Slurm may have forgotten a job, so its log and its status file are evidence as well. Users have
stored ledgers, so the fields must keep their names.
"""

import json
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from enum import StrEnum
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Self

from filelock import BaseFileLock
from pydantic import BaseModel
from tenacity import retry_if_result

from nmtflow.cluster import slurm
from nmtflow.cluster.history import AFTER_A_KILL, note_kill
from nmtflow.cluster.job import Job
from nmtflow.cluster.partitions import Accounts
from nmtflow.config import migrations
from nmtflow.config.cluster import Cluster
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, lock, read_json, write_text
from nmtflow.runtime.locations import SUBMISSIONS
from nmtflow.runtime.paths import Output
from nmtflow.runtime.request import LEAST, Request
from nmtflow.runtime.usage import DAMAGE

FORMAT = 2
RECOVERY_JOB = "nmtflow-recovery"
_LOOK_AGAIN_SECONDS = (1, 2)

MOST_RETRIES = 4
"""This limits the retries in a row. An attempt that gets further than any before resets the count.
"""

_LOG_BYTES = 32_000
# Whole lines of Slurm's or Python's own, since a log may quote the user's text.
_FROM_SLURM = r"^(?:\[[^\]\n]*\] |slurmstepd[^:\n]*: |srun: )error: .*"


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
    """An earlier try at a job: its Slurm id, how it ended and what it was given."""

    id: str
    outcome: Outcome
    request: Request


class Entry(BaseModel):
    """The ledger's record of one job."""

    job: Job
    id: str = ""
    """Slurm's id. It is empty for a job that had finished before the submission."""
    queued_as: str = ""
    """The job's name on Slurm. A task of an array has the array's name."""
    terms: str = ""
    """This digest covers the settings for running the job, as opposed to what the job makes."""
    partition: str = ""
    whole_node: bool = False
    granted: Request | None = None
    """The request that was sent to Slurm, after any cut to fit the partition."""
    log_start: int = 0
    """The byte at which the current attempt begins in the job's log."""
    outcome: Outcome | None = None
    """None until some command has noticed that the job ended."""
    tries: list[Attempt] = []
    """The earlier attempts at the same work."""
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
    """A short job that finds out early whether some trainings can use their GPUs."""

    verdict: Path
    trainings: list[str]
    """The names of the trainings that it stands for."""
    as_large: list[str]
    """The ones among them whose model and batch are as large as its own."""


class Run(BaseModel):
    """The whole content of a ledger."""

    format: int = FORMAT
    folder: Path
    user: int
    output: str
    cluster: Cluster = Cluster()
    accounts: Accounts | None = None
    entries: dict[str, Entry] = {}
    current: list[str] = []
    """The names of the last submission's jobs, whether finished or not."""
    watcher: Entry | None = None
    """The recovery job, while one is in the queue."""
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
        """The Slurm comment on the run's jobs. A copy of the project has another."""

    @classmethod
    def all(cls) -> list[Self]:
        """Return the ledger of each output folder that this project has submitted jobs for."""
        return [cls(_read(file).output) for file in sorted(SUBMISSIONS.glob("*/jobs.json"))]

    def exists(self) -> bool:
        return self._file.exists()

    def lock(self) -> BaseFileLock:
        return lock(self._file)

    @contextmanager
    def lock_if_writable(self) -> Iterator[None]:
        """Hold the lock, unless the disk is full. No submission can take it then either."""
        with ExitStack() as stack:
            if self.folder.exists():
                with suppress(OSError):
                    stack.enter_context(self.lock())
            yield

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

    def catch_up(self, run: Run) -> tuple[dict[str, slurm.Queued], list[slurm.Queued]]:
        """Return the same, and set the outcome of each entry whose job has left the queue."""
        listed, orphans = self.listed(run)
        _record_outcomes(self, run, listed)
        return listed, orphans

    def _refuse_while_live(self, run: Run, how: str) -> None:
        listed = self.listed(run)[0] if slurm.reachable() else {}
        if ids := [job.id for job in listed.values() if job.live]:
            raise UserError(
                f"this folder still has jobs that were queued {how}.\n"
                f"Wait for them, or have them stopped with: scancel {' '.join(ids)}"
            )


def _read(file: Path) -> Run:
    with suppress(ValueError, TypeError, KeyError, AttributeError):
        if (run := Run.model_validate(migrations.ledger(read_json(file)))).format == FORMAT:
            return run
    raise UserError(
        f"{file} is damaged, or was written by a later nmtflow.\n"
        "Upgrade, or delete it: this project's queued jobs will then be replaced."
    )


RECOVERABLE = {Outcome.MEMORY, Outcome.TIME, Outcome.LOST, Outcome.PREEMPTED, Outcome.PAUSED}
SHORT_OF = {Outcome.MEMORY: "mem_mb", Outcome.TIME: "minutes"}


def reached(job: Job) -> int:
    """Return the optimizer update that a training job has reached, or 0 for any other job."""
    with suppress(*DAMAGE):
        return int(read_json(job.progress)["step"]) if job.progress else 0
    return 0


def failures(entry: Entry) -> int:
    """Return how often the job has failed in a row with no progress, counting this attempt."""
    if entry.outcome == Outcome.PAUSED or reached(entry.job) > entry.reached:
        return 0
    return entry.retries + (entry.outcome in RECOVERABLE)


def earlier_tries(job: Job, entry: Entry | None) -> list[Attempt]:
    """Return the earlier attempts that the next request should take into account.

    They are attempts at the same work. An attempt is left out if the user has since set a new
    figure for the resource that it ran out of.
    """
    if not entry or entry.job.work != job.work or entry.outcome == Outcome.DONE:
        return []
    tries = list(entry.tries)
    if entry.outcome in RECOVERABLE and entry.granted:
        tries.append(Attempt(id=entry.id, outcome=entry.outcome, request=entry.granted))
    changed = {name for name, _ in job.own_figures.items() - entry.job.own_figures.items()}
    return [each for each in tries if SHORT_OF.get(each.outcome) not in changed]


def with_raised_request(job: Job, tries: list[Attempt]) -> Job:
    """Return the job with a higher request for just the resources that ran out.

    Like a margin, the increase may shrink again to fit a partition.
    """
    for each in tries:
        field = SHORT_OF.get(each.outcome)
        if each.outcome == Outcome.PAUSED and "minutes" not in job.own:
            field = "minutes"  # Fewer parts, and so fewer waits in the queue.
        if field:
            had = getattr(each.request, field)
            ours = getattr(job.estimate.request, field)
            more = max(had * AFTER_A_KILL[field], ours, getattr(job.request, field))
            floor = {LEAST[field]: had}
            request = replace(job.request, **{field: more})
            estimate, own = replace(job.estimate, **floor), job.own - {field}
            job = job.model_copy(update={"request": request, "estimate": estimate, "own": own})
    return job


_STATES = {
    "COMPLETED": Outcome.DONE,
    "OUT_OF_MEMORY": Outcome.MEMORY,
    "TIMEOUT": Outcome.TIME,
    "NODE_FAIL": Outcome.LOST,
    "BOOT_FAIL": Outcome.LOST,
    "PREEMPTED": Outcome.PREEMPTED,
}
_SIGNS = {
    Outcome.MEMORY: _FROM_SLURM
    + r"(?:[Ee]xceeded (?:job |step )?memory limit|oom[-_]kill|Out Of Memory)"
    + r"|^(?!torch\.)[\w.]*MemoryError\b(?!.*CUDA)",  # torch's own is about the GPU.
    Outcome.TIME: _FROM_SLURM + "DUE TO TIME LIMIT",
    Outcome.LOST: _FROM_SLURM + "DUE TO NODE FAILURE",
    Outcome.PREEMPTED: _FROM_SLURM + "DUE TO PREEMPTION",
    Outcome.CANCELLED: _FROM_SLURM + r"\*\*\* JOB .* CANCELLED AT",
}


def log_end(log: Path, start: int = 0) -> str:
    """Return the last part of a log, from no earlier than byte `start`."""
    try:
        with log.open("rb") as file:
            file.seek(max(start, log.stat().st_size - _LOG_BYTES))
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def classify(state: str | None, status: str | None, log: str) -> Outcome:
    """Return a job's outcome from Slurm's state for it, its status file and its log.

    `status` is None if the job never began, and empty if it was killed before it could write its
    exit status. `state` is None if Slurm no longer knows the job.
    """
    if state in _STATES:
        return _STATES[state]
    if status == "0" and state is None:
        return Outcome.DONE
    signs = [outcome for outcome, sign in _SIGNS.items() if re.search(sign, log, re.MULTILINE)]
    if state == "CANCELLED":  # Some versions call a kill for memory that.
        return Outcome.MEMORY if Outcome.MEMORY in signs else Outcome.CANCELLED
    if status == str(os.EX_TEMPFAIL):
        return Outcome.PAUSED
    # Slurm may have run this job before, and requeued it. FAILED was then the last time.
    if signs := [each for each in signs if each == Outcome.MEMORY or state is None]:
        return signs[0]
    if state or status:
        return Outcome.ERROR
    return Outcome.CANCELLED if status is None else Outcome.LOST


def _read_status_file(ledger: Ledger, entry: Entry) -> str | None:
    try:
        return ledger.status_file(entry.job).read_text().strip()
    except OSError:
        return None


def _record_outcomes(ledger: Ledger, run: Run, listed: dict[str, slurm.Queued]) -> None:
    live = {name for name, job in listed.items() if job.live}
    entries = [*run.in_order(), *run.trials.values()]
    ended = [e for e in entries if e.outcome is None and e.job.name not in live]
    states = slurm.accounting_states([entry.id for entry in ended])
    for entry in ended:
        job, status = entry.job, _read_status_file(ledger, entry)
        state = states.get(entry.id)
        if job.name in listed and state != "OUT_OF_MEMORY":
            state = listed[job.name].state
        entry.outcome = classify(state, status, log_end(job.log, entry.log_start))
        if state is None and status is None and job.writes and all(map(os.path.exists, job.writes)):
            entry.outcome = Outcome.DONE  # Its old outputs were removed when it was queued.
        if entry.granted and (field := SHORT_OF.get(entry.outcome)):
            note_kill(Output(run.output).kills, job.estimate, field, vars(entry.granted)[field])
        before = {run.entries[name].outcome for name in job.after if name in run.entries}
        if entry.outcome == Outcome.CANCELLED and status is None and before - {Outcome.DONE, None}:
            entry.outcome = Outcome.SKIPPED
    if run.watcher and run.watcher.job.name not in live:
        run.watcher = None
