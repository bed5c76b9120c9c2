"""This module turns a request and the user's `cluster` keys into the arguments of sbatch."""

import math
import os
import re

from nmtflow.config.cluster import Placement
from nmtflow.runtime.request import Request

# For some of our options, those of the user's that Slurm would refuse beside it, or add to it.
_RIVALS = {
    "gres": r"-G|--gpus|--gres[= ](.*,)?gpu|--tres-per-task[= ].*gpu",
    "mem": r"--mem(-per-[cg]pu)?[= ]",
    "mem-per-cpu": r"--mem(-per-[cg]pu)?[= ]",
    "cpus-per-task": r"--cpus-per-gpu",
}


def _users_value(keys: Placement, *names: str) -> str | None:
    """Return the value that the user's `sbatch` list gives last to an option of these names."""
    starts = "|".join(f"{name}[= ]" if name.startswith("--") else f"{name} ?" for name in names)
    values: list[str] = re.findall(rf"(?:^| )(?:{starts})(\S+)", " ".join(keys.sbatch))
    return values[-1] if values else None


def charged(keys: Placement) -> tuple[str | None, str | None]:
    """Return the account and the QOS that the user chose, in any of the ways that sbatch obeys."""
    account = _users_value(keys, "--account", "-A") or keys.account
    qos = _users_value(keys, "--qos", "-q") or keys.qos
    return account or os.environ.get("SBATCH_ACCOUNT"), qos or os.environ.get("SBATCH_QOS")


def users_gpu_type(keys: Placement) -> str | None:
    """Return the type of GPU that the user's `sbatch` list asks for, if it names one."""
    options = r"(?:(?:^| )(?:-G ?|--gpus[\w-]*[= ])|[ =,/]gpu:)"
    found = re.search(rf"{options}([^\s:,=]+)[:=]\d", " ".join(keys.sbatch))
    return found[1] if found else None


def with_the_users(ours: list[str], keys: Placement) -> list[str]:
    """Return our arguments and then the user's. Where both give a list, the job gets both lists.

    Slurm obeys only the last `--gres`, so one for a local disk would cost a training its GPU.
    """
    joined = []
    for option, *short in [["--gres"], ["--exclude", "-x"]]:
        if theirs := _users_value(keys, option, *short):
            joined += [f"{word},{theirs}" for word in ours if word.startswith(f"{option}=")]
    return [*ours, *keys.sbatch, *joined]


def obeyed(words: list[str]) -> dict[str, str]:
    """Return the value that sbatch obeys for each option, which is the last one given."""
    return dict(word.partition("=")[::2] for word in words)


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
