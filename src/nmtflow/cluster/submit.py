"""Brings the queue in line with what a run needs, either wholly or not at all.

Jobs are submitted with `--hold`, so that none starts until Slurm has accepted all. The last is the
recovery job, which starts when another job fails or the run ends, and runs the `recover` module.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from graphlib import TopologicalSorter
from itertools import count, starmap
from pathlib import Path
from typing import Self

import tenacity

from nmtflow.cluster import sbatch, slurm
from nmtflow.cluster.job import Job, JobSpec, with_floors
from nmtflow.cluster.ledger import (
    RECOVERABLE,
    RECOVERY_JOB,
    Entry,
    Ledger,
    Outcome,
    Run,
    earlier_tries,
    failures,
    reached,
    with_raised_request,
)
from nmtflow.cluster.placement import refused_by_slurm, refused_for_count
from nmtflow.cluster.site import Site
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, write_text
from nmtflow.runtime.locations import python_module
from nmtflow.runtime.paths import Output
from nmtflow.runtime.request import Estimate, Request

_RECOVERY_REQUEST = Request(threads=1, mem_mb=200, minutes=5)

# The next look at the queue finds that the job has ended, and judges it by its outputs.
again_if_a_dependency_ends = tenacity.retry(
    retry=tenacity.retry_if_exception_type(slurm.DependencyGone),
    stop=tenacity.stop_after_attempt(5),
    reraise=True,
)


@dataclass(frozen=True)
class QueueChanges:
    """The changes say which queued jobs stay, which jobs to submit and which to cancel."""

    kept: dict[str, str]
    """The Slurm state of each job that stays, by name."""
    new: list[Job]
    superseded: list[Entry]


def reconcile(jobs: list[Job], live: dict[str, Entry], reusable: dict[str, str]) -> QueueChanges:
    """Return the changes that make the queue hold what the run needs.

    `jobs` are those whose outputs are missing or stale, each after those that it depends on. `live`
    holds the jobs in the queue, and `reusable` the Slurm state of those that still do the right
    work. A reusable job is replaced all the same if one of its inputs will be made again.
    """
    kept: dict[str, str] = {}
    new: dict[str, Job] = {}
    for job in jobs:
        if job.name in reusable and not new.keys() & job.after:
            kept[job.name] = reusable[job.name]
        else:
            new[job.name] = job

    # This also reaches jobs outside the run's targets: a training whose data is to be made anew.
    remade = {path for job in new.values() for path in job.writes}
    owners = {owner for job in new.values() if not job.resumable for owner in job.owners}
    others = {name: entry for name, entry in live.items() if name not in kept}
    superseded: list[Entry] = []
    while affected := [
        name
        for name, entry in others.items()
        if name in new
        or remade & (entry.job.reads | entry.job.writes)
        or owners & entry.job.without
    ]:
        superseded += map(others.pop, affected)
        remade.update(path for entry in superseded for path in entry.job.writes)
    return QueueChanges(kept, list(new.values()), superseded)


class TooManyJobs(Exception):
    """Raised when the user may queue no more jobs. The message is Slurm's own."""


def _output_pattern(path: Path) -> str:
    return str(path.absolute()).replace("%", "%%")


class HeldJobs:
    """This submits the held jobs of one submission, and collects their ids in `ids`."""

    def __init__(self, ledger: Ledger, known: set[str], hold: bool = True) -> None:
        """Start with no jobs. `known` has the ids of the run's jobs that are already queued."""
        self._ledger, self._known, self._hold = ledger, known, hold
        self.ids: list[str] = []

    def one(self, job: Job, spec: JobSpec, body: str, *more: str) -> str:
        """Submit one job with the script `body` and `more` sbatch arguments. Return its id."""
        arguments = [f"--output={_output_pattern(job.log)}", *more]
        self.ids.append(self._submit(job.shown, spec, [body], arguments))
        return self.ids[-1]

    def group(
        self, name: str, jobs: list[Job], spec: JobSpec, bodies: list[str], after: list[list[str]]
    ) -> list[str]:
        """Submit one of the groups that `grouped` makes, and return the id of each job.

        Several jobs become one job array. Each task has its own log, and waits only for the ids in
        its own item of `after`.
        """
        if len(jobs) == 1:
            return [self.one(jobs[0], spec, bodies[0], *_waiting_for(after[0]))]
        logs = self._ledger.folder / "arrays"
        logs.mkdir(exist_ok=True)
        arguments = [
            f"--array=0-{len(jobs) - 1}",
            f"--output={_output_pattern(logs)}/%A_%a",
            *_waiting_for(sorted({id for ids in after for id in ids})),
        ]
        array = self._submit(name, spec, bodies, arguments)
        tasks = [f"{array}_{number}" for number in range(len(jobs))]
        self.ids += tasks
        differ = any(ids != after[0] for ids in after)
        for task, job, ids in zip(tasks, jobs, after, strict=True):
            (logs / task).unlink(missing_ok=True)
            (logs / task).symlink_to(job.log.absolute())
            if differ:  # If this is refused, the task waits for all of them.
                slurm.update(task, f"Dependency={'afterok:' * bool(ids)}{':'.join(ids)}")
        return tasks

    def _submit(self, name: str, spec: JobSpec, bodies: list[str], more: list[str]) -> str:
        """Run sbatch and return the id. If Slurm is busy, try again without queueing twice."""
        arguments = [
            *(f"--job-name={name}", f"--comment={self._ledger.marker}", f"--chdir={Path.cwd()}"),
            *(*["--hold"] * self._hold, "--open-mode=append", *more, *spec.arguments),
        ]
        attempts = count()

        def attempt() -> str:
            found = self._find_queued(name) if next(attempts) else None
            return found or slurm.submit(arguments, sbatch.batch_script(bodies))

        try:
            return slurm.retrying(slurm.IF_TRANSIENT)(attempt)
        except slurm.Refused as refused:
            if "MaxSubmit" in str(refused) or "GrpSubmit" in str(refused):
                raise TooManyJobs(str(refused).splitlines()[0]) from None
            if "dependency problem" in str(refused):
                raise slurm.DependencyGone(refused) from None
            if refused.transient:
                raise slurm.SlurmUnavailable(refused) from None
            raise refused_by_slurm(name, str(refused), spec.arguments) from None

    def _find_queued(self, name: str) -> str | None:
        """Return the id of a new job of this name. An sbatch that timed out may have queued it."""
        for job in slurm.queue(os.getuid()):
            ours = (job.name, job.comment) == (name, self._ledger.marker)
            if ours and job.live and job.id not in {*self._known, *self.ids}:
                return job.id.partition("_")[0]
        return None


def _waiting_for(ids: list[str]) -> list[str]:
    """Return the sbatch arguments that make a job wait until these jobs have succeeded."""
    return [f"--dependency=afterok:{':'.join(ids)}", "--kill-on-invalid-dep=yes"] if ids else []


def grouped(jobs: list[Job], specs: dict[str, JobSpec]) -> list[list[Job]]:
    """Return the jobs in groups that can each be submitted by one sbatch.

    The jobs of an array form one group. Each group comes after the jobs that it depends on.
    """
    keys = {job.name: (job.array or job.name, *specs[job.name].arguments) for job in jobs}
    groups: dict[tuple[str, ...], list[Job]] = {}
    order: TopologicalSorter[tuple[str, ...]] = TopologicalSorter()
    for job in jobs:
        groups.setdefault(keys[job.name], []).append(job)
        order.add(keys[job.name], *(keys[name] for name in job.after if name in keys))
    return [groups[key] for key in order.static_order()]


def _queue_recovery(held: HeldJobs, site: Site, run: Run, watched: list[Entry]) -> Entry:
    """Submit a held recovery job that starts when a watched job fails or a final job ends.

    If there is nothing to watch, it starts as soon as it is released.
    """
    estimate = with_floors(Estimate(_RECOVERY_REQUEST, least_mb=100, least_minutes=1), site.cluster)
    command = python_module("nmtflow.cluster.recover", run.output)
    log = Output(run.output).log(RECOVERY_JOB)
    job = Job.sized(RECOVERY_JOB, estimate, command=command, log=log)
    spec = site.resolve(job)
    awaited = {name for entry in watched for name in entry.job.after}
    wakes = (f"{'afternotok' if e.job.name in awaited else 'afterany'}:{e.id}" for e in watched)
    arguments = [f"--dependency={'?'.join(wakes)}"] if watched else []
    if site.cluster.mail_user:  # Every recovery job but the last is silenced.
        arguments += [f"--mail-user={site.cluster.mail_user}", "--mail-type=END,FAIL"]
    job.log.parent.mkdir(parents=True, exist_ok=True)
    id = held.one(job, spec, sbatch.recovery_script(job, site.cluster.setup), *arguments)
    terms = digest(site.cluster.model_dump())
    return Entry(job=job, id=id, queued_as=RECOVERY_JOB, terms=terms, partition=spec.partition)


def silence_recovery(id: str) -> None:
    """Turn off the mail that this recovery job would send."""
    slurm.update(id, "MailType=NONE")


def dismiss_recovery(id: str) -> None:
    """Cancel a recovery job without sending mail."""
    silence_recovery(id)
    slurm.cancel([id])


class Submission:
    """A submission reads the queue, works out what must change, and makes those changes.

    Create it while holding the ledger's lock, and only then look at which outputs are missing. In
    that order, a job that ends meanwhile is seen either in the queue or by its outputs.
    """

    def __init__(self, ledger: Ledger, site: Site, recovering: bool = False) -> None:
        self.ledger, self.site, self._recovering = ledger, site, recovering
        self.run = ledger.read()
        self.listed, self._orphans = ledger.catch_up(self.run)
        live = {name for name, job in self.listed.items() if job.live}
        self.live = {name: entry for name, entry in self.run.entries.items() if name in live}

    @classmethod
    def of_recovery(cls, ledger: Ledger, run: Run) -> Self:
        """Return one that goes by the stored run's own settings, and reads no config."""
        return cls(ledger, Site(run.cluster, check=False, known=run.accounts), recovering=True)

    def next_try(self, job: Job) -> Job:
        """Return the job with more of whatever its earlier attempts ran out of."""
        tries = earlier_tries(job, self.run.entries.get(job.name))
        return with_raised_request(job, tries)

    def _settings_digest(self, job: Job) -> str:
        """Return a digest of the user's settings for running the job, for `Entry.terms`.

        It leaves out estimated figures, or a waiting job would lose its place in the queue whenever
        the history grew.
        """
        cluster, gpus = self.site.cluster, job.request.gpus
        keys = cluster.placement(gpus).model_dump(include=set(type(cluster.gpu).model_fields))
        kinds = cluster.gpu_type if gpus else []
        shape = [gpus, job.request.nodes, job.own_figures]
        floors = [cluster.min_memory, cluster.min_minutes]
        return digest([keys, kinds, cluster.memory, shape, job.manner, floors])

    def _can_keep(self, job: Job) -> bool:
        """Return whether the job of this name that is in the queue still does what is needed."""
        entry, pending = self.live[job.name], not self.has_started(job.name)
        # A changed request is no reason to throw away work that has begun.
        outdated = pending and not self._recovering and entry.terms != self._settings_digest(job)
        return entry.job.work == job.work and not outdated

    def has_started(self, name: str) -> bool:
        """Return whether this job is in the queue, and no longer waits."""
        return name in self.live and self.listed[name].state != "PENDING"

    def changes(self, jobs: list[Job]) -> QueueChanges:
        """Return the changes that the queue needs in order to run these jobs."""
        states = {name: self.listed[name].state for name in self.live}
        # One that is completing without having made its outputs has failed, or was cancelled.
        ending = {name for name in states if states[name] == "COMPLETING" and not self._recovering}
        stuck = {n for n, e in self.live.items() if e.job.is_obsolete and not self.has_started(n)}
        live = {name: entry for name, entry in self.live.items() if name not in ending | stuck}
        reusable = {j.name: states[j.name] for j in jobs if j.name in live and self._can_keep(j)}
        changes = reconcile(jobs, live, reusable)
        changes.superseded.extend(self.live[job.name] for job in jobs if job.name in ending)
        changes.superseded.extend(self.live[name] for name in sorted(stuck))
        for job in (job for job in jobs if job.name in changes.kept):
            if job.resumable or self.live[job.name].job.is_obsolete:
                self.live[job.name].job = job  # Its next part or try gets the new command.
        return changes

    def awaiting_retry(self, changes: QueueChanges) -> list[str]:
        """Return the names of jobs outside this submission that are waiting for a retry.

        The recovery job has yet to queue them again. Jobs that depend on them are included.
        """
        remade = {path for job in changes.new for path in job.writes}
        owed: set[str] = set()
        for entry in self.run.in_order() if self.run.watcher else []:
            job = entry.job
            recoverable = entry.outcome in RECOVERABLE and not entry.given_up
            follows = entry.outcome == Outcome.SKIPPED and owed & {*job.after}
            if (recoverable or follows) and not remade & (job.reads | job.writes):
                owed.add(job.name)
        return [name for name in self.run.current if name in owed]

    def apply(
        self, changes: QueueChanges, record: Callable[[Job], None] = lambda job: None
    ) -> None:
        """Make the changes and write the ledger. If that fails, cancel the new jobs.

        `record` is called for each new job after its old outputs are gone and before it can start.
        """
        run, old = self.run, self.run.watcher
        self.site.jobs_to_queue = len(changes.new)
        specs = {job.name: self.site.resolve(self.next_try(job)) for job in changes.new}
        interrupted_before, gave_up_old = self.ledger.was_interrupted(), False
        # A recovery job knows only the ledger, so it can make up only for another recovery.
        by_the_user = not self._recovering or self.ledger.interrupted_submission()
        write_text(self.ledger.unfinished, "submission" * by_the_user)
        slurm.cancel([job.id for job in self._orphans])
        held = HeldJobs(self.ledger, known := {job.id for job in self.listed.values()})
        try:
            entries, new = self._submit(held, changes, specs)
            # Slurm has accepted every job. Only now is anything old given up.
            gave_up_old = True
            slurm.cancel([entry.id for entry in changes.superseded])
            for job in changes.new:
                self._clear(job, keep_log=entries[job.name].log_start > 0)
                record(job)
            if not slurm.release(held.ids):
                self._roll_back(held)
                held = HeldJobs(self.ledger, known, hold=False)
                entries, new = self._submit(held, changes, specs)
        except BaseException as error:
            self._roll_back(held)
            if not (interrupted_before or gave_up_old):
                self.ledger.unfinished.unlink()
            if isinstance(error, TooManyJobs):
                places = {(spec.partition, spec.request.gpus) for spec in specs.values()}
                most, set_by = min(starmap(self.site.job_limit, places), default=(0, ""))
                raise refused_for_count(len(specs) + 1, most, set_by, str(error)) from None
            raise
        for entry in changes.superseded:
            entry.outcome = Outcome.CANCELLED
        run.entries, run.watcher, run.cluster = run.entries | entries, new, self.site.cluster
        run.accounts = self.site.accounts
        self.ledger.write(run)
        if not (by_the_user and self._recovering):
            self.ledger.unfinished.unlink()
        if old and old is not new and not self._recovering:
            with suppress(UserError, KeyboardInterrupt):  # If it does start, it exits at once.
                dismiss_recovery(old.id)

    def _submit(
        self, held: HeldJobs, changes: QueueChanges, specs: dict[str, JobSpec]
    ) -> tuple[dict[str, Entry], Entry | None]:
        """Submit the new jobs. Return the entries of all that are queued, and the recovery job."""
        leaving = {entry.job.name for entry in changes.superseded}
        entries = {name: entry for name, entry in self.live.items() if name not in leaving}
        for group in grouped(changes.new, specs):
            entries |= self._hold(held, group, specs[group[0].name], entries)
        old = self.run.watcher
        same_settings = old and old.terms == digest(self.site.cluster.model_dump())
        if same_settings and not (changes.new or self._recovering):
            return entries, old
        owed = not self._recovering and self.awaiting_retry(changes)
        watched = [] if owed else list(entries.values())
        return entries, _queue_recovery(held, self.site, self.run, watched) if entries else None

    def _hold(
        self, held: HeldJobs, jobs: list[Job], spec: JobSpec, queued: dict[str, Entry]
    ) -> dict[str, Entry]:
        """Submit one group of jobs on hold, and return their entries by name."""
        setup = self.site.cluster.placement(spec.request.gpus).setup
        bodies = [
            sbatch.job_script(
                job, spec, setup, self.ledger.status_file(job), self.ledger.trial_file(job.name)
            )
            for job in jobs
        ]
        after = [[queued[name].id for name in job.after if name in queued] for job in jobs]
        name = str(jobs[0].array) if len(jobs) > 1 else jobs[0].shown
        ids = held.group(name, jobs, spec, bodies, after)
        return {j.name: self._entry(j, id, name, spec) for j, id in zip(jobs, ids, strict=True)}

    def _entry(self, job: Job, id: str, queued_as: str, spec: JobSpec) -> Entry:
        before = self.run.entries.get(job.name)
        entry = Entry(job=job, id=id, queued_as=queued_as, terms=self._settings_digest(job))
        entry.partition, entry.granted = spec.partition, spec.request
        entry.whole_node = spec.whole_node
        entry.tries = earlier_tries(job, before)
        if entry.tries and job.log.exists():
            entry.log_start = job.log.stat().st_size
        if self._recovering and before:
            entry.retries = failures(before)
            entry.reached = max(before.reached, reached(job))
        return entry

    def _clear(self, job: Job, keep_log: bool) -> None:
        """Remove the job's old files.

        An old output that stayed would be taken for the new job's if that job never ran.
        """
        logs = [] if keep_log else [job.log]
        for path in [self.ledger.status_file(job), *map(Path, job.writes), *logs]:
            path.unlink(missing_ok=True)
            path.parent.mkdir(parents=True, exist_ok=True)

    def _roll_back(self, held: HeldJobs) -> None:
        """Cancel the jobs that this submission has queued so far."""
        if held.ids and self.site.cluster.mail_user:
            silence_recovery(held.ids[-1])  # If the recovery job is among them, it is the last.
        # An sbatch that timed out may have queued its job all the same.
        slurm.cancel({*held.ids, *(job.id for job in self.ledger.listed(self.run)[1])})
