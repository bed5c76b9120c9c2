"""The jobs of one run, as the checks, the plan and the status see them."""

from dataclasses import dataclass

from nmtflow.cluster.job import Job
from nmtflow.plan.ownership import JobFiles
from nmtflow.plan.project import Project


@dataclass(frozen=True)
class Graph:
    project: Project
    jobs: list[Job]
    """Every job, finished or not, each after those that it depends on."""
    needed: list[Job]
    """The jobs whose outputs are missing or stale."""
    needs_trainer: bool
    written: list[JobFiles]
    """What each of the needed jobs will write."""
