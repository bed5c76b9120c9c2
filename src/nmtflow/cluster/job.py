"""A job, which is one run of a workflow step, as the cluster sees it."""

import dataclasses
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from nmtflow.config.cluster import FLOORS, Cluster
from nmtflow.runtime.request import Estimate, Request


class Job(BaseModel, frozen=True):
    """A shell command with its files and its request.

    Jobs are stored in the ledger, so the fields must keep their names.
    """

    rule: str
    name: str
    """The name is unique within the run."""
    title: str = ""
    """Shown in place of a name that holds a digest."""
    command: str
    log: Path
    request: Request
    estimate: Estimate
    own: frozenset[str] = frozenset()
    """The user set these fields of `request`, so they are never lowered to fit a partition."""
    resumable: bool = False
    """If true, it exits with EX_TEMPFAIL before its time limit, and resumes when run again."""
    reads: frozenset[str] = frozenset()
    writes: frozenset[str] = frozenset()
    after: tuple[str, ...] = ()
    """The names of the jobs that write what this job reads."""
    work: str = ""
    """This digest covers all that decides the outputs, and so no request or `cluster` key."""
    manner: str = ""
    """This digest covers the command, except for the figures that the history may change."""
    array: str | None = None
    """Jobs that name the same array are queued as one job array, if their requests agree."""
    owners: frozenset[str] = frozenset()
    """These experiments own the job by name. Others may need it through their jobs' `after`."""
    sweep: str | None = None
    gathers: bool = False
    """If true, it reads the results of all experiments, and takes `--without NAME...`."""
    without: frozenset[str] = frozenset()
    """It leaves out these experiments, which were cancelled."""
    usage: Path | None = None
    progress: Path | None = None
    is_obsolete: bool = False
    """If true, nmtflow was upgraded after the job was queued, and its command cannot start."""

    @classmethod
    def sized(cls, rule: str, estimate: Estimate, **more: object) -> Self:
        """Return a job that no rule of the workflow makes, and that asks for its estimate."""
        plain = {"rule": rule, "name": rule, "command": "", "log": Path(), "estimate": estimate}
        return cls.model_validate(plain | {"request": estimate.request} | more)

    @property
    def shown(self) -> str:
        """Return the name that users see, in the queue and in our tables."""
        return self.title or self.name

    @property
    def own_figures(self) -> dict[str, int]:
        """Return the parts of the request that the user set, by field."""
        return {field: getattr(self.request, field) for field in sorted(self.own)}

    def least(self, field: str) -> int:
        """Return the lowest value to which a field of the request may shrink to fit a partition."""
        asked: int = getattr(self.request, field)
        floors = {
            "mem_mb": self.estimate.least_mb,
            "minutes": 1 if self.resumable else self.estimate.least_minutes,
            "threads": max(1, self.request.gpus),
        }
        return asked if field in self.own else min(asked, floors.get(field, asked))


@dataclass(frozen=True)
class JobSpec:
    """A request resolved for this cluster: where to run, and what to tell sbatch."""

    partition: str
    """Empty where Slurm chooses."""
    request: Request
    arguments: list[str]
    """All the sbatch arguments for which Slurm may refuse the job."""
    set_by: dict[str, str] = dataclasses.field(default_factory=dict)
    """This names the limit or the minimum behind each field that is not as the job asked."""
    whole_node: bool = False
    gpu_type: str | None = None


def with_floors(estimate: Estimate, cluster: Cluster) -> Estimate:
    """Return the estimate with its floors. Like a margin, they may shrink to fit a partition.

    Under cgroups a job is also charged for file cache, and Python's start from a cold network file
    system can take minutes. No scheduler starts a job sooner for being smaller than the floors.
    """
    floors = {field: getattr(cluster, key) for field, key in FLOORS.items()}
    higher = {name: n for name, n in floors.items() if n > getattr(estimate.request, name)}
    why = {name: f"cluster.{FLOORS[name]}" for name in higher}
    return replace(estimate, request=replace(estimate.request, **higher), raised=why)
