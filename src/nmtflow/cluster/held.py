"""Puts jobs in the queue so that none can start yet."""

import os
import time
from graphlib import TopologicalSorter
from pathlib import Path

from nmtflow.cluster import refusal, script, slurm
from nmtflow.cluster.job import Job
from nmtflow.cluster.ledger import Ledger
from nmtflow.cluster.site import Place

_LOOK_UP_PAUSES = (1, 3, 10)


class TooManyJobs(Exception):
    """The user may queue no more. The message is Slurm's."""


def _pattern(path: Path) -> str:
    return str(path.absolute()).replace("%", "%%")


class Held:
    def __init__(self, ledger: Ledger, known: set[str]) -> None:
        """`known` are the ids of the run's jobs that are in the queue already."""
        self._ledger, self._known = ledger, known
        self.ids: list[str] = []

    def one(self, job: Job, place: Place, body: str, *more: str) -> str:
        arguments = [f"--output={_pattern(job.log)}", *more]
        self.ids.append(self._submit(job.name, place, [body], arguments))
        return self.ids[-1]

    def array(
        self, name: str, jobs: list[Job], place: Place, bodies: list[str], after: list[list[str]]
    ) -> list[str]:
        """Each task has its own log, and waits only for its own `after`."""
        logs = self._ledger.folder / "arrays"
        logs.mkdir(exist_ok=True)
        arguments = [
            f"--array=0-{len(jobs) - 1}",
            f"--output={_pattern(logs)}/%A_%a",
            *waiting_for(sorted({id for ids in after for id in ids})),
        ]
        array = self._submit(name, place, bodies, arguments)
        tasks = [f"{array}_{number}" for number in range(len(jobs))]
        self.ids += tasks
        for task, job, ids in zip(tasks, jobs, after, strict=True):
            (logs / task).unlink(missing_ok=True)
            (logs / task).symlink_to(job.log.absolute())
            if any(others != ids for others in after):  # If refused, it waits for all of them.
                slurm.update(task, f"Dependency={'afterok:' * bool(ids)}{':'.join(ids)}")
        return tasks

    def _submit(self, name: str, place: Place, bodies: list[str], more: list[str]) -> str:
        arguments = [
            *(f"--job-name={name}", f"--comment={self._ledger.marker}", f"--chdir={Path.cwd()}"),
            *("--hold", "--open-mode=append", *more, *place.arguments),
        ]
        pauses = iter(_LOOK_UP_PAUSES)
        while True:
            try:
                return slurm.submit(arguments, script.batch(bodies))
            except slurm.Refused as refused:
                if "MaxSubmit" in str(refused) or "GrpSubmit" in str(refused):
                    raise TooManyJobs(str(refused).splitlines()[0]) from None
                if not refused.passing:
                    raise refusal.by_slurm(name, str(refused), place.arguments) from None
                if not (pause := next(pauses, 0)):
                    raise slurm.SlurmUnavailable(refused) from None
            time.sleep(pause)
            if found := self._queued_after_all(name):
                return found

    def _queued_after_all(self, name: str) -> str | None:
        """An sbatch that timed out may have queued its job."""
        for job in slurm.queue(os.getuid()):
            ours = (job.name, job.comment) == (name, self._ledger.marker)
            if ours and job.live and job.id not in {*self._known, *self.ids}:
                return job.id.partition("_")[0]
        return None


def waiting_for(ids: list[str]) -> list[str]:
    return [f"--dependency=afterok:{':'.join(ids)}", "--kill-on-invalid-dep=yes"] if ids else []


def grouped(jobs: list[Job], places: dict[str, Place]) -> list[list[Job]]:
    """Those of an array together, and every group after the jobs that it depends on."""
    keys = {job.name: (job.array or job.name, *places[job.name].arguments) for job in jobs}
    groups: dict[tuple[str, ...], list[Job]] = {}
    order: TopologicalSorter[tuple[str, ...]] = TopologicalSorter()
    for job in jobs:
        groups.setdefault(keys[job.name], []).append(job)
        order.add(keys[job.name], *(keys[name] for name in job.after if name in keys))
    return [groups[key] for key in order.static_order()]
