"""Finds the GPUs that the trainings may get, and refuses those that are too small."""

from collections.abc import Iterator
from contextlib import suppress

from nmtflow.cluster.gpus import possible_nodes
from nmtflow.cluster.job import Job
from nmtflow.cluster.placement import LARGEST_GB, gpu_gigabytes
from nmtflow.cluster.site import Site
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.graph import Graph
from nmtflow.plan.sizing.network import network
from nmtflow.runtime.errors import UserError

_USABLE = 0.91  # Of the memory that a card is sold with. torch sees 14.6 GB of a T4's 16.


def trainings(graph: Graph) -> Iterator[tuple[Job, Experiment]]:
    """Yield each job that will train on GPUs, with an experiment that it serves."""
    for job in (job for job in graph.needed if job.request.gpus):
        owners = (graph.project.experiments[name] for name in sorted(job.owners))
        if owner := next((each for each in owners if each.config.train.on_gpu), None):
            yield job, owner


def too_small_ones(graph: Graph, site: Site | None) -> Iterator[UserError]:
    """Yield an error for each published model that cannot fit on a GPU that it may get."""
    for job, experiment in trainings(graph):
        if not (experiment.is_published and experiment.parent):
            continue
        sizes = {"the largest known": LARGEST_GB}
        with suppress(UserError):  # A job that fits no partition is refused elsewhere.
            for types, features in possible_nodes(site.resolve(job), site) if site else ():
                sizes |= {each: gpu_gigabytes(each, features) or LARGEST_GB for each in types}
        shape, net = experiment.parent.architecture, network(experiment.workload)
        tokens = net.per_process(job.request.gpus * job.request.nodes)[1]
        needed, smallest = (
            shape.gpu_gigabytes(tokens, True) / _USABLE,
            min(sizes, key=sizes.__getitem__),
        )
        if needed <= sizes[smallest]:
            continue
        larger = sorted(name for name in list(sizes)[1:] if sizes[name] >= needed)
        advice = f"Set `cluster.gpu_type: {larger[0]}`" if larger else "Choose a smaller model"
        if shape.gpu_gigabytes(tokens / 8, True) / _USABLE <= sizes[smallest]:
            advice += ", or lower `batch_size` and raise `accum_count` in `train.options`"
        yield UserError(
            f"{job.shown}: fine-tuning {experiment.parent.name} needs "
            f"about {needed:.0f} GB on each GPU, even with gradient checkpointing. It may get one "
            f"with {sizes[smallest]} GB ({smallest}), and more GPUs do not share that.\n{advice}."
        )
