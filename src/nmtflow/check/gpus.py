"""Finds uses of GPU nodes that Slurm accepts, and that the user will regret."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress

from nmtflow import console
from nmtflow.check.wording import whose
from nmtflow.cluster.arguments import user_sets
from nmtflow.cluster.hardware import LARGEST_GB, gpu_gigabytes
from nmtflow.cluster.job import Job
from nmtflow.cluster.site import Site, split_commas
from nmtflow.errors import UserError
from nmtflow.project.experiment import Experiment
from nmtflow.project.graph import Graph
from nmtflow.sizing.network import network

_OLD = re.compile(r"v100|p100|p40|gtx.?10[678]0|titan.?[vx]|volta|pascal", re.IGNORECASE)


def _possible(job: Job, site: Site) -> Iterator[tuple[set[str], Collection[str]]]:
    """Yield the types of GPU and the features of each node that a job may get."""
    kinds, places = set(split_commas(site.cluster.gpu_type)), site.resolve(job).partition.split(",")
    possible = (each for each in site.partitions if each.name in places or places == [""])
    for node in (node for each in possible for node in each.nodes):
        types = kinds & {*node.gpus} if kinds else {*node.gpus}
        if types and node.has(site.cluster.gpu.constraint):
            yield types, node.features


def _trainings(graph: Graph) -> Iterator[tuple[Job, Experiment]]:
    for job in (job for job in graph.needed if job.request.gpus):
        owners = (graph.project.experiments[name] for name in sorted(job.owners))
        if owner := next((each for each in owners if each.config.train.on_gpu), None):
            yield job, owner


def too_small_ones(graph: Graph, site: Site | None) -> Iterator[UserError]:
    """Yield an error for each published model that cannot fit on a GPU that it may get."""
    for job, experiment in _trainings(graph):
        if not (experiment.is_published and experiment.parent):
            continue
        sizes = {"the largest known": LARGEST_GB}
        with suppress(UserError):  # A job that fits no partition is refused elsewhere.
            for types, features in _possible(job, site) if site else ():
                sizes |= {each: gpu_gigabytes(each, features) or LARGEST_GB for each in types}
        shape, net = experiment.parent.architecture, network(experiment.workload)
        tokens = net.per_process(job.request.gpus * job.request.nodes)[1]
        needed, smallest = shape.gpu_gigabytes(tokens, True), min(sizes, key=sizes.__getitem__)
        if needed <= sizes[smallest]:
            continue
        larger = sorted(name for name in list(sizes)[1:] if sizes[name] >= needed)
        advice = f"Set `cluster.gpu_type: {larger[0]}`" if larger else "Choose a smaller model"
        if shape.gpu_gigabytes(tokens / 8, True) <= sizes[smallest]:
            advice += ", or lower `batch_size` and raise `accum_count` in `train.options`"
        yield UserError(
            f"{whose([experiment.name], graph.project)}fine-tuning {experiment.parent.name} needs "
            f"about {needed:.0f} GB on each GPU, even with gradient checkpointing. It may get one "
            f"with {sizes[smallest]} GB ({smallest}), and more GPUs do not share that.\n{advice}."
        )


def warn_of_old_ones(graph: Graph, site: Site) -> None:
    """Warn if a training may get a GPU that the default torch cannot use, judging by its name."""
    if site.cluster.trainer_python or site.cluster.trainer_env != "current":
        return
    nodes = (node for job, _ in _trainings(graph) for node in _possible(job, site))
    old = {name for types, features in nodes for name in (*types, *features) if _OLD.search(name)}
    if old:
        console.warn(
            f"the default torch cannot use a GPU that training may get ({min(old)}).\n"
            "Set `cluster.trainer_env: older-gpus`, or choose newer ones with `cluster.gpu_type`."
        )


def warn_of_idle_ones(graph: Graph, site: Site) -> None:
    """Warn if steps that use no GPU would be given one, or be sent to nodes that have one."""
    if user_sets("gres", site.cluster) and any(not job.request.gpus for job in graph.needed):
        console.warn(
            "`cluster.sbatch` asks for GPUs for every job, also for steps that use none.\n"
            "To ask only for the training, move that argument to `cluster.gpu.sbatch`."
        )
    named = set(split_commas(site.cluster.partition))
    without = {each.name for each in site.partitions if not (each.has_gpus or each.hidden)}
    if named and without and not named & without and any(not j.request.gpus for j in graph.needed):
        console.warn(
            "`cluster.partition` sends steps that need no GPU to a partition with GPUs.\n"
            "To send only the training there, name it in `cluster.gpu.partition`."
        )
