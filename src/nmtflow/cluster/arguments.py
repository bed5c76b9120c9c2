"""Turns a request and the user's `cluster` keys into the arguments of sbatch."""

import math
import re

from nmtflow.config.cluster import Placement
from nmtflow.sizing.request import Request

# For some of our options, those of the user's that Slurm would refuse beside it, or add to it.
_RIVALS = {
    "gres": r"-G|--gpus|--gres[= ](.*,)?gpu|--tres-per-task[= ].*gpu",
    "mem": r"--mem(-per-[cg]pu)?[= ]",
    "mem-per-cpu": r"--mem(-per-[cg]pu)?[= ]",
    "cpus-per-task": r"--cpus-per-gpu",
}


def user_sets(option: str, keys: Placement) -> bool:
    """Return whether the user's `sbatch` list has something in place of this option of ours."""
    rivals = _RIVALS.get(option)
    return bool(rivals and re.search(f"(?:^| )(?:{rivals})", " ".join(keys.sbatch)))


def for_request(
    request: Request, keys: Placement, partition: str, gpu_type: str | None, memory: str
) -> list[str]:
    """Return our own arguments. `memory` is a value of `cluster.memory`."""
    options = {
        "partition": partition,
        "nodes": request.nodes,
        "ntasks": request.nodes,
        "ntasks-per-node": request.nodes > 1 and 1,
        "cpus-per-task": request.threads,
        "mem": memory == "per_node" and f"{request.mem_mb}M",
        "mem-per-cpu": memory == "per_cpu" and f"{math.ceil(request.mem_mb / request.threads)}M",
        "time": request.minutes,
        "gres": request.gpus and ":".join(filter(None, ["gpu", gpu_type, str(request.gpus)])),
        "account": keys.account,
        "qos": keys.qos,
        "constraint": keys.constraint,
    }
    return [f"--{name}={v}" for name, v in options.items() if v and not user_sets(name, keys)]
