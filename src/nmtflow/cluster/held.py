"""This module submits jobs with `--hold`, so that none starts until Slurm has accepted all."""

import os
from graphlib import TopologicalSorter
from itertools import count
from pathlib import Path

from nmtflow.cluster import refusal, script, slurm
from nmtflow.cluster.job import Job
from nmtflow.cluster.ledger import Ledger
from nmtflow.cluster.site import JobSpec


class TooManyJobs(Exception):
    """This is raised when the user may queue no more jobs. The message is Slurm's own."""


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
            return found or slurm.submit(arguments, script.batch(bodies))

        try:
            return slurm.retrying(slurm.IF_TRANSIENT)(attempt)
        except slurm.Refused as refused:
            if "MaxSubmit" in str(refused) or "GrpSubmit" in str(refused):
                raise TooManyJobs(str(refused).splitlines()[0]) from None
            if "dependency problem" in str(refused):
                raise slurm.DependencyGone(refused) from None
            if refused.transient:
                raise slurm.SlurmUnavailable(refused) from None
            raise refusal.by_slurm(name, str(refused), spec.arguments) from None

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
