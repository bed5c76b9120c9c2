"""Warns of uses of GPU nodes that Slurm accepts, and that the user will regret."""

import re

from nmtflow import console
from nmtflow.cluster.arguments import user_sets
from nmtflow.cluster.site import Site, split_commas
from nmtflow.project.graph import Graph

_OLD = re.compile(r"v100|p100|p40|gtx.?10[678]0|titan.?[vx]|volta|pascal", re.IGNORECASE)


def warn_of_old_ones(graph: Graph, site: Site) -> None:
    """Warn if a training may get a GPU that the default torch cannot use, judging by its name."""
    cluster, experiments = site.cluster, graph.project.experiments
    if cluster.trainer_python or cluster.trainer_env != "current":
        return
    kinds = set(split_commas(cluster.gpu_type))
    old: set[str] = set()
    on_gpu = {name for name, each in experiments.items() if each.config.train.on_gpu}
    for job in graph.needed:
        if job.request.gpus and job.owners & on_gpu:
            places = site.resolve(job).partition.split(",")
            possible = (each for each in site.partitions if each.name in places or places == [""])
            for node in (node for each in possible for node in each.nodes):
                types = kinds & {*node.gpus} if kinds else {*node.gpus}
                if types and node.has(cluster.gpu.constraint):
                    old.update(filter(_OLD.search, [*types, *node.features]))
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
