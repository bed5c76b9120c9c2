"""Words a job for sbatch."""

import shlex
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from nmtflow.cluster import partitions, slurm
from nmtflow.cluster.job import Job
from nmtflow.config.cluster import Cluster
from nmtflow.errors import UserError
from nmtflow.files import digest
from nmtflow.sizing.request import Request

_LESS_OF = {
    "threads": ("CPUs", "ask for fewer: --set-threads {rule}=NUMBER"),
    "mem_mb": ("MB", "ask for less: --set-resources {rule}:mem_mb=MB"),
    "gpus": ("GPUs", "do without: --set-resources {rule}:gpu=0"),
    "minutes": (
        "minutes",
        "give the job less to do.\nThat time is a cautious estimate; if you know that the job "
        "needs less: --set-resources {rule}:runtime=MINUTES",
    ),
}


@dataclass(frozen=True)
class Batch:
    partition: str
    request: list[str]
    """The arguments for which Slurm may refuse it."""
    arguments: list[str]
    script: str


def _sized(request: Request) -> list[str]:
    return [
        "--nodes=1",
        "--ntasks=1",
        f"--cpus-per-task={request.threads}",
        f"--mem={request.mem_mb}M",
        f"--time={request.minutes}",
        *([f"--gres=gpu:{request.gpus}"] if request.gpus else []),
    ]


class Site:
    """The user's `cluster` keys, applied to the cluster as it is."""

    def __init__(self, cluster: Cluster, check: bool) -> None:
        self._cluster = cluster
        self._check = check
        self._chosen: dict[Request, str] = {}

    @cached_property
    def _partitions(self) -> list[partitions.Partition]:
        return partitions.offered()

    def terms(self, job: Job) -> str:
        """A digest of how a job is to be run, as opposed to what it makes."""
        return digest([self._options(job.request), self._script(job), self._named(job.request)])

    def batch(self, job: Job) -> Batch:
        if job.request not in self._chosen:
            self._chosen[job.request] = self._partition(job)
        partition = self._chosen[job.request]
        request = [
            *([f"--partition={partition}"] if partition else []),
            *self._options(job.request),
        ]
        arguments = [
            f"--job-name={job.name}",
            f"--chdir={Path.cwd()}",
            f"--output={str(job.log.absolute()).replace('%', '%%')}",
            "--open-mode=append",
            *request,
        ]
        return Batch(partition, request, arguments, self._script(job))

    def _named(self, request: Request) -> list[str]:
        names = self._cluster.placement(request.gpus).partition
        return [name for several in names for name in several.split(",")]

    def _options(self, request: Request) -> list[str]:
        placement = self._cluster.placement(request.gpus)
        given = {
            "account": placement.account,
            "qos": placement.qos,
            "constraint": placement.constraint,
            "nodelist": ",".join(placement.nodelist),
        }
        named = [f"--{option}={value}" for option, value in given.items() if value]
        return [*_sized(request), *named, *placement.sbatch]

    def _script(self, job: Job) -> str:
        setup = self._cluster.placement(job.request.gpus).setup
        # Snakemake's strict mode comes after the setup: `module` and `conda` read unset variables.
        back = ["set -uo pipefail", f"cd {shlex.quote(str(Path.cwd()))}"]
        return "\n".join(["#!/usr/bin/env bash", "set -e", *setup, *back, job.command])

    def _partition(self, job: Job) -> str:
        request = job.request
        if named := self._named(request):
            usable = [partition for partition in self._partitions if partition.name in named]
            if len(usable) == len(set(named)):  # Else it is hidden, or sbatch will refuse it.
                self._refuse_unless_one_fits(job, usable)
            return ",".join(named)
        usable = partitions.ranked(self._partitions, request, liked=self._cluster.partition)
        if self._partitions:
            self._refuse_unless_one_fits(job, usable)
        names = [partition.name for partition in usable if partition.fits(request)]
        if len(names) > 1:  # sinfo does not say which of them this account may use.
            for name in names:
                if slurm.would_accept([f"--partition={name}", *self._options(request)]):
                    return name
        return usable[0].name if usable else ""

    def _refuse_unless_one_fits(self, job: Job, usable: list[partitions.Partition]) -> None:
        """sbatch accepts too many CPUs or too long a time, and the job then waits for ever."""
        if not self._check or any(partition.fits(job.request) for partition in usable):
            return
        lacking = min((each.lacks(job.request) for each in usable), key=len, default=["gpus"])
        unit, advice = _LESS_OF[lacking[0]]
        named = " or ".join(self._named(job.request)) or "any partition"
        raise UserError(
            f"{job.name} asks for {getattr(job.request, lacking[0]):,} {unit}, which is more than "
            f"{named} can give it. The cluster offers:\n"
            + "".join(f"  {partition}\n" for partition in self._partitions)
            + f"Change `cluster.{'gpu.' if job.request.gpus else ''}partition`, or "
            f"{advice.format(rule=job.rule)}\nNothing was queued."
        )
