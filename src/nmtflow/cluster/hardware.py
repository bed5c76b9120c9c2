"""This module tells from their names which nodes and GPUs the jobs cannot use."""

import platform
import re

from nmtflow.cluster.partitions import Node
from nmtflow.config.cluster import Cluster
from nmtflow.sizing.request import Request

_AMD_CARD = re.compile(r"(?<![a-z])(mi\d{2,3}|rocm|instinct|radeon|gfx\d)", re.IGNORECASE)
_MIG_SLICE = re.compile(r"\dg[._](\d+)gb", re.IGNORECASE)
_SMALLEST_SLICE_GB = 10


def why_unusable(node: Node, request: Request, cluster: Cluster) -> str:
    """Return why the job cannot run on this node, with what to do, or nothing if it can."""
    if node.arch not in ("", platform.machine()):
        return (
            f"its nodes are {node.arch}, and nmtflow is installed for {platform.machine()}.\n"
            f"Install nmtflow on an {node.arch} node, such as inside `srun --pty bash` there, and "
            "submit from that installation"
        )
    amd = any(map(_AMD_CARD.search, [*node.gpus, *node.features])) or "amd" in node.gpus
    if request.gpus and amd and not cluster.trainer_python:
        return (
            "its GPUs are AMD's, and the torch that nmtflow installs is for NVIDIA's.\n"
            "Set `cluster.trainer_python` to a Python that has the trainer with torch for ROCm"
        )
    return ""


def slice_gb(gpu_type: str | None) -> int:
    """Return the memory of a type of GPU that is a MIG slice, or 0 for a whole GPU."""
    return int(found[1]) if (found := _MIG_SLICE.search(gpu_type or "")) else 0


def why_unusable_slice(gpu_type: str | None, request: Request, named: bool) -> str:
    """Do the same for a type of GPU. `named` says whether the user asked for this type."""
    if not (gigabytes := slice_gb(gpu_type)):
        return ""
    if request.gpus * request.nodes > 1:
        return (
            f"its GPUs are MIG slices ({gpu_type}), and one training cannot use several.\n"
            "Set `train.gpus` and `train.nodes` to 1"
        )
    if gigabytes < _SMALLEST_SLICE_GB and not named:
        return (
            f"its GPUs are MIG slices of {gigabytes} GB, which few models fit in.\n"
            f"If yours does, set `cluster.gpu_type: {gpu_type}`"
        )
    return ""
