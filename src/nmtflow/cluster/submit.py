"""Brings the queue in line with what a run needs, whole or not at all."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from nmtflow.cluster import refusal, retry, script, slurm, watcher
from nmtflow.cluster.held import Held, TooManyJobs, grouped, waiting_for
from nmtflow.cluster.job import Job
from nmtflow.cluster.ledger import Entry, Ledger, Outcome
from nmtflow.cluster.outcome import settle
from nmtflow.cluster.reconcile import Changes, Live, reconcile
from nmtflow.cluster.site import Place, Site
from nmtflow.errors import UserError
from nmtflow.runtime.files import digest


class Submission:
    """Make one while holding the ledger's lock, and only then look at what is missing.

    In that order, a job that ends meanwhile is seen either in the queue or by its outputs.
    """

    def __init__(self, ledger: Ledger, site: Site, recovering: bool = False) -> None:
        self.ledger, self.site, self._recovering = ledger, site, recovering
        self.run = ledger.read()
        self.listed, self._strays = ledger.listed(self.run)
        settle(ledger, self.run, self.listed)
        self.live = {
            name: Live(self.listed[name].state, entry)
            for name, entry in self.run.entries.items()
            if name in self.listed and self.listed[name].live
        }

    def next_try(self, job: Job) -> Job:
        return retry.raised(job, retry.earlier_tries(job, self.run.entries.get(job.name)))

    def _terms(self, job: Job) -> str:
        """Not our own figures, or a job would lose its place whenever the history grew."""
        cluster, gpus = self.site.cluster, job.request.gpus
        keys = cluster.placement(gpus).model_dump(include=set(type(cluster.gpu).model_fields))
        kinds = cluster.gpu_type if gpus else []
        shape = [gpus, job.request.nodes, job.own_figures]
        return digest([keys, kinds, cluster.memory, shape, job.manner])

    def changes(self, jobs: list[Job]) -> Changes:
        if self._recovering:
            return reconcile(jobs, self.live, lambda job: self.live[job.name].entry.terms)
        # One that is completing without having made its outputs has failed, or was cancelled.
        ending = {name for name, each in self.live.items() if each.state == "COMPLETING"}
        live = {name: each for name, each in self.live.items() if name not in ending}
        changes = reconcile(jobs, live, self._terms)
        changes.superseded.extend(self.live[job.name].entry for job in jobs if job.name in ending)
        for job in (job for job in jobs if job.resumable and job.name in changes.kept):
            changes.kept[job.name].entry.job = job  # Its next part gets the new request.
        return changes

    def owed(self, changes: Changes) -> list[str]:
        """Jobs outside this submission that recovery has yet to queue again, with what follows."""
        remade = {path for job in changes.new for path in job.writes}
        owed: list[str] = []
        for entry in self.run.in_order() if self.run.watcher else []:
            job = entry.job
            mendable = entry.outcome in retry.RECOVERABLE and not entry.given_up
            follows = entry.outcome == Outcome.SKIPPED and {*owed} & {*job.after}
            if (mendable or follows) and not remade & (job.reads | job.writes):
                owed.append(job.name)
        return [name for name in owed if name in self.run.current]

    def apply(self, changes: Changes, record: Callable[[Job], None] = lambda job: None) -> None:
        """`record` is told of each new job once its old outputs are gone, before it can start."""
        run = self.run
        places = {job.name: self.site.place(self.next_try(job)) for job in changes.new}
        slurm.cancel(self._strays)
        held = Held(self.ledger, {job.id for job in self.listed.values()})
        leaving = {entry.job.name for entry in changes.superseded}
        entries = {name: each.entry for name, each in self.live.items() if name not in leaving}
        old = run.watcher
        stays = (
            old and not (changes.new or self._recovering) and old.terms == watcher.terms(self.site)
        )
        try:
            for group in grouped(changes.new, places):
                entries |= self._hold(held, group, places[group[0].name], entries)
            new = old if stays else None
            if entries and not stays:
                owed = not self._recovering and self.owed(changes)
                new = watcher.queue(held, self.site, run, [] if owed else list(entries.values()))
            # Slurm has accepted every job. Only now is anything old given up.
            slurm.cancel([entry.id for entry in changes.superseded])
            for job in changes.new:
                self._clear(job, keep_log=entries[job.name].log_start > 0)
                record(job)
            slurm.release(held.ids)
        except BaseException as error:
            self._take_back(held)
            if isinstance(error, TooManyJobs):
                raise self._too_many(changes, places, str(error)) from None
            raise
        for entry in changes.superseded:
            entry.outcome = Outcome.CANCELLED
        run.entries, run.watcher, run.cluster = run.entries | entries, new, self.site.cluster
        run.accounts = self.site.accounts
        self.ledger.write(run)
        if old and old is not new and not self._recovering:
            with suppress(UserError, KeyboardInterrupt):  # If it wakes, it knows to leave.
                watcher.dismiss(old.id)

    def _hold(
        self, held: Held, jobs: list[Job], place: Place, queued: dict[str, Entry]
    ) -> dict[str, Entry]:
        setup = self.site.cluster.placement(place.request.gpus).setup
        bodies = [script.for_job(job, place, setup, self.ledger.ending(job)) for job in jobs]
        after = [[queued[name].id for name in job.after if name in queued] for job in jobs]
        if len(jobs) > 1:
            name = str(jobs[0].array)
            ids = held.array(name, jobs, place, bodies, after)
        else:
            name = jobs[0].name
            ids = [held.one(jobs[0], place, bodies[0], *waiting_for(after[0]))]
        return {j.name: self._entry(j, id, name, place) for j, id in zip(jobs, ids, strict=True)}

    def _entry(self, job: Job, id: str, queued_as: str, place: Place) -> Entry:
        before = self.run.entries.get(job.name)
        entry = Entry(job=job, id=id, queued_as=queued_as, terms=self._terms(job))
        entry.partition, entry.granted = place.partition, place.request
        entry.tries = retry.earlier_tries(job, before)
        if entry.tries and job.log.exists():
            entry.log_start = job.log.stat().st_size
        if self._recovering and before:
            entry.retries = retry.failures(before)
            entry.reached = max(before.reached, retry.reached(job))
        return entry

    def _clear(self, job: Job, keep_log: bool) -> None:
        """An old output that stayed would pass as the new job's if that never ran."""
        for path in [self.ledger.ending(job), *map(Path, job.writes), *[job.log] * (not keep_log)]:
            path.unlink(missing_ok=True)
            path.parent.mkdir(parents=True, exist_ok=True)

    def _take_back(self, held: Held) -> None:
        if held.ids and self.site.cluster.mail_user:
            watcher.silence(held.ids[-1])  # If the watcher is among them, it is the last.
        # An sbatch that timed out may have queued its job all the same.
        slurm.cancel({*held.ids, *self.ledger.listed(self.run)[1]})

    def _too_many(self, changes: Changes, places: dict[str, Place], said: str) -> UserError:
        limits = [self.site.job_limit(job, places[job.name]) for job in changes.new]
        most, whose = min(limits, default=(0, ""))
        limit = f"{whose} lets you have {most:.0f} in all" if whose else "Slurm takes no more"
        return refusal.too_many(len(changes.new) + 1, f"{limit} ({said})")
