"""This module tells from their names which nodes and GPUs the jobs cannot use."""

import platform
import re
from collections.abc import Iterable

from nmtflow.cluster.partitions import Node
from nmtflow.config.cluster import Cluster
from nmtflow.runtime.request import Request

_AMD_CARD = re.compile(r"(?<![a-z])(mi\d{2,3}|rocm|instinct|radeon|gfx\d)", re.IGNORECASE)
_MIG_SLICE = re.compile(r"\dg[._](\d+)gb", re.IGNORECASE)
_SMALLEST_SLICE_GB = 10
_STATED_GB = re.compile(r"(?<![\d.])(\d{2,3}) ?gb?(?![a-z])", re.IGNORECASE)
# Where a card comes in several sizes, this is the largest, so that no job that fits is refused.
_GB = {
    11: "1080|2080",
    16: "t4|p100|a4000",
    24: "l4|a10g?|a30|p40|a5000|3090|4090",
    32: "v100s?|5090",
    48: "a40|l40s?|a6000|rtx.?8000",
    80: "a100",
    96: "h100",
    141: "h200",
}
LARGEST_GB = 288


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


def gpu_gigabytes(gpu_type: str, features: Iterable[str]) -> int:
    """Return the memory of a GPU by its type, or by its node's features. It is 0 if not known."""
    if known := slice_gb(gpu_type):
        return known
    for name in (gpu_type, *features):
        card = (
            gb for gb, cards in _GB.items() if re.search(rf"(?<!\d)({cards})(?!\d)", name, re.I)
        )
        most, stated = next(card, 0), _STATED_GB.search(name)
        # A feature that states only a size may mean the node's own memory.
        if most or (stated and name == gpu_type):
            return int(stated[1]) if stated else most
    return 0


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
