"""Learns which GPUs a project's trainings may get, before their torch and their time are chosen."""

from contextlib import suppress

from nmtflow.cluster.gpus import possible_gpus
from nmtflow.cluster.job import Job
from nmtflow.cluster.site import Site
from nmtflow.plan.project import Project
from nmtflow.plan.steps import STEPS
from nmtflow.runtime import cuda
from nmtflow.runtime.cuda import Gpu, known_verdicts
from nmtflow.runtime.errors import UserError


def of_this_machine(project: Project) -> None:
    if project.on_gpus:
        project.size_for(project.cluster_name, cuda.on_this_machine())


def _longest_trainings(project: Project) -> list[Job]:
    """Return a job for each number of GPUs and nodes. The others are taken to go where it goes."""
    estimates = (project.estimate(each, STEPS["train"]) for each in project.on_gpus)
    ordered = sorted(estimates, key=lambda each: each.request.minutes)
    longest = {(each.request.gpus, each.request.nodes): each for each in ordered}
    return [Job.sized("train", each, resumable=True) for each in longest.values()]


def of_slurm(project: Project, cluster_name: str) -> None:
    """Size the project for a cluster and its GPUs.

    The partition follows from the time, and the time from the partition's GPUs. So the training is
    placed once more after its time is known, and the GPUs of both places count.
    """
    project.size_for(cluster_name)
    if not project.on_gpus:
        return
    site, known = Site(project.config.cluster, check=False), known_verdicts(project.output.trials)
    site.jobs_to_queue = len(list(project.jobs()))
    found: set[Gpu] = set()
    with suppress(UserError):  # The plan and the submission ask Slurm again, and report it.
        for _ in range(2):
            for job in _longest_trainings(project):
                found |= possible_gpus(site.resolve(job), site, known)
            project.size_for(cluster_name, found)
