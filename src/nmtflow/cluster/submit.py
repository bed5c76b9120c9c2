"""This module brings the queue in line with what a run needs, either wholly or not at all."""

from collections.abc import Callable
from contextlib import suppress
from itertools import starmap
from pathlib import Path

from nmtflow.cluster import recovery_job, refusal, retry, script, slurm
from nmtflow.cluster.held import HeldJobs, TooManyJobs, grouped
from nmtflow.cluster.job import Job
from nmtflow.cluster.ledger import Entry, Ledger, Outcome
from nmtflow.cluster.outcome import record_outcomes
from nmtflow.cluster.reconcile import QueueChanges, reconcile
from nmtflow.cluster.site import JobSpec, Site
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, write_text


class Submission:
    """A submission reads the queue, works out what must change, and makes those changes.

    Create it while holding the ledger's lock, and only then look at which outputs are missing. In
    that order, a job that ends meanwhile is seen either in the queue or by its outputs.
    """

    def __init__(self, ledger: Ledger, site: Site, recovering: bool = False) -> None:
        self.ledger, self.site, self._recovering = ledger, site, recovering
        self.run = ledger.read()
        self.listed, self._orphans = ledger.listed(self.run)
        record_outcomes(ledger, self.run, self.listed)
        live = {name for name, job in self.listed.items() if job.live}
        self.live = {name: entry for name, entry in self.run.entries.items() if name in live}

    def next_try(self, job: Job) -> Job:
        """Return the job with more of whatever its earlier attempts ran out of."""
        tries = retry.earlier_tries(job, self.run.entries.get(job.name))
        return retry.with_raised_request(job, tries)

    def _settings_digest(self, job: Job) -> str:
        """Return a digest of the user's settings for running the job, for `Entry.terms`.

        It leaves out estimated figures, or a waiting job would lose its place in the queue whenever
        the history grew.
        """
        cluster, gpus = self.site.cluster, job.request.gpus
        keys = cluster.placement(gpus).model_dump(include=set(type(cluster.gpu).model_fields))
        kinds = cluster.gpu_type if gpus else []
        shape = [gpus, job.request.nodes, job.own_figures]
        floors = cluster.changed_floors().items()
        return digest([keys, kinds, cluster.memory, shape, job.manner, *floors])

    def _can_keep(self, job: Job) -> bool:
        """Return whether the job of this name that is in the queue still does what is needed."""
        entry, pending = self.live[job.name], self.listed[job.name].state == "PENDING"
        # A changed request is no reason to throw away work that has begun.
        outdated = pending and not self._recovering and entry.terms != self._settings_digest(job)
        return entry.job.work == job.work and not outdated

    def changes(self, jobs: list[Job]) -> QueueChanges:
        """Return the changes that the queue needs in order to run these jobs."""
        states = {name: self.listed[name].state for name in self.live}
        # One that is completing without having made its outputs has failed, or was cancelled.
        ending = {name for name in states if states[name] == "COMPLETING" and not self._recovering}
        live = {name: entry for name, entry in self.live.items() if name not in ending}
        reusable = {j.name: states[j.name] for j in jobs if j.name in live and self._can_keep(j)}
        changes = reconcile(jobs, live, reusable)
        changes.superseded.extend(self.live[job.name] for job in jobs if job.name in ending)
        for job in (job for job in jobs if job.resumable and job.name in changes.kept):
            self.live[job.name].job = job  # Its next part gets the new request.
        return changes

    def awaiting_retry(self, changes: QueueChanges) -> list[str]:
        """Return the names of jobs outside this submission that are waiting for a retry.

        The recovery job has yet to queue them again. Jobs that depend on them are included.
        """
        remade = {path for job in changes.new for path in job.writes}
        owed: set[str] = set()
        for entry in self.run.in_order() if self.run.watcher else []:
            job = entry.job
            recoverable = entry.outcome in retry.RECOVERABLE and not entry.given_up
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
                raise refusal.too_many(len(specs) + 1, most, set_by, str(error)) from None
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
                recovery_job.dismiss(old.id)

    def _submit(
        self, held: HeldJobs, changes: QueueChanges, specs: dict[str, JobSpec]
    ) -> tuple[dict[str, Entry], Entry | None]:
        """Submit the new jobs. Return the entries of all that are queued, and the recovery job."""
        leaving = {entry.job.name for entry in changes.superseded}
        entries = {name: entry for name, entry in self.live.items() if name not in leaving}
        for group in grouped(changes.new, specs):
            entries |= self._hold(held, group, specs[group[0].name], entries)
        old = self.run.watcher
        same_settings = old and old.terms == recovery_job.settings_digest(self.site)
        if same_settings and not (changes.new or self._recovering):
            return entries, old
        owed = not self._recovering and self.awaiting_retry(changes)
        watched = [] if owed else list(entries.values())
        return entries, recovery_job.queue(held, self.site, self.run, watched) if entries else None

    def _hold(
        self, held: HeldJobs, jobs: list[Job], spec: JobSpec, queued: dict[str, Entry]
    ) -> dict[str, Entry]:
        """Submit one group of jobs on hold, and return their entries by name."""
        setup = self.site.cluster.placement(spec.request.gpus).setup
        bodies = [
            script.for_job(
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
        entry.tries = retry.earlier_tries(job, before)
        if entry.tries and job.log.exists():
            entry.log_start = job.log.stat().st_size
        if self._recovering and before:
            entry.retries = retry.failures(before)
            entry.reached = max(before.reached, retry.reached(job))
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
            recovery_job.silence(held.ids[-1])  # If the recovery job is among them, it is the last.
        # An sbatch that timed out may have queued its job all the same.
        slurm.cancel({*held.ids, *(job.id for job in self.ledger.listed(self.run)[1])})
