"""Warns of uses of GPU nodes that Slurm accepts, and that the user will regret."""

import re

from nmtflow import console
from nmtflow.cluster.arguments import user_sets
from nmtflow.cluster.site import Site, split_commas
from nmtflow.project.gpus import possible_nodes, trainings
from nmtflow.project.graph import Graph

_OLD = re.compile(r"v100|p100|p40|gtx.?10[678]0|titan.?[vx]|volta|pascal", re.IGNORECASE)


def warn_of_old_ones(graph: Graph, site: Site) -> None:
    """Warn if a training may get a GPU that the default torch cannot use, judging by its name."""
    if site.cluster.trainer_python or site.cluster.trainer_env != "current":
        return
    nodes = (node for job, _ in trainings(graph) for node in possible_nodes(job, site))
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
