"""Works out whether a partition can run a job, with how much of its request, or says why not.

A request includes a safety margin, which may shrink so that the job fits.
"""

import math
import platform
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace
from difflib import get_close_matches

from nmtflow.cluster import sbatch
from nmtflow.cluster.job import Job
from nmtflow.cluster.partitions import Accounts, LimitSet, Node, Partition
from nmtflow.config.cluster import Cluster
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.request import UNITS, Request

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

_PER_NODE = ("threads", "mem_mb", "gpus")
# Too many GPUs bring too many CPUs and too much memory with them.
_BY_CAUSE = ("gpus", "nodes", "threads", "mem_mb", "minutes")

# The option by which the user sets each field of a request.
_FLAGS = {
    "threads": "--set-threads {}=NUMBER",
    "mem_mb": "--set-resources {}:mem_mb=MB",
    "minutes": "--set-resources {}:runtime=MINUTES",
    "gpus": "--set-resources {}:gpu=NUMBER",
    "nodes": "--set-resources {}:nodes=NUMBER",
}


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


@dataclass(frozen=True)
class Limit:
    """The most or the least of one resource for a job, with the name of what sets it."""

    amount: int
    set_by: str


@dataclass(frozen=True)
class Candidate:
    """A partition and a type of GPU, with what a job would get there."""

    partition: Partition
    gpu_type: str | None
    request: Request
    """The job's request, within what the partition allows."""
    most: dict[str, Limit]
    """The lowest limit on each field that has one."""
    raised: dict[str, Limit]
    """For each field that is higher than the job asked, this holds the minimum that raised it."""
    insufficient: list[str]
    """These fields are lower than the job needs."""
    barred: str
    """If the job could not run here for another reason, this gives it."""
    only_denied: bool
    """Nothing keeps the job out but the partition's lists of accounts or QOS."""
    doubtful: bool
    """The partition admits only some accounts or QOS, and the job's own are not known."""

    @property
    def usable(self) -> bool:
        return not (self.insufficient or self.barred)


def _policy_limits(
    partition: Partition, limit_sets: list[LimitSet], nodes: int
) -> list[tuple[str, Limit]]:
    """Return the limits per node that the partition, the QOS and the account set, by field."""
    title = f"the partition {partition.name}"
    own = {name: Limit(int(most), title) for name, most in partition.limits.items()}
    granted: dict[str, Limit] = {}
    for limit_set in reversed(limit_sets):
        if "PartitionTimeLimit" in limit_set.flags:
            own.pop("minutes", None)
        for name, most in limit_set.limits.items():
            granted[name] = Limit(int(most / (nodes if name in _PER_NODE else 1)), limit_set.title)
    return [*own.items(), *granted.items()]


def _minimums(partition: Partition, limit_sets: list[LimitSet], nodes: int) -> dict[str, Limit]:
    least = {
        name: Limit(math.ceil(amount / (nodes if name in _PER_NODE else 1)), limit_set.title)
        for limit_set in reversed(limit_sets)
        for name, amount in limit_set.minimums.items()
    }
    exempt = any("PartitionMinNodes" in each.flags for each in limit_sets)
    if partition.min_nodes > nodes and not exempt:
        least["nodes"] = Limit(partition.min_nodes, "its setting MinNodes")
    return least


def _below_the_minimum(field: str, least: Limit, partition: Partition) -> str:
    """Return the reason for barring a job that cannot be raised to a minimum."""
    unit = UNITS[field].replace("GPUs", "GPU") if least.amount == 1 else UNITS[field]
    reason = f"{least.set_by} takes only jobs with at least {least.amount:,} {unit}"
    if least.set_by.startswith("the QOS") and least.set_by != f"the QOS {partition.qos}":
        reason += ".\nChange `cluster.qos`. A QOS for GPU jobs belongs in `cluster.gpu.qos`"
    return reason


def _node_limits(job: Job, nodes: list[Node], gpu_type: str | None) -> list[tuple[str, int]]:
    """Return the sizes of the nodes that suit the job best, and how many of them will do."""

    def sizes(node: Node) -> dict[str, int]:
        mem_mb = node.mem_mb or job.request.mem_mb
        return {"threads": node.threads, "mem_mb": mem_mb, "gpus": node.gpus_of(gpu_type)}

    def shortfall(node: Node) -> list[int]:
        has = sizes(node)
        too_small = sum(has[name] < job.least(name) for name in _PER_NODE)
        enough = (-min(has[name], getattr(job.request, name)) for name in _PER_NODE[::-1])
        return [too_small, *enough, -node.threads]

    best = sorted(nodes, key=shortfall)[: job.request.nodes]
    able = [node for node in best if not shortfall(node)[0]] or best
    return [*(size for node in able for size in sizes(node).items()), ("nodes", len(able))]


def candidate(
    job: Job,
    partition: Partition,
    nodes: list[Node],
    gpu_type: str | None,
    cluster: Cluster,
    accounts: Accounts,
) -> Candidate:
    """Return what the job would get in this partition.

    `nodes` are those nodes of the partition that the user's `cluster` keys allow.
    """
    asked, title = job.request, f"the partition {partition.name}"
    keys = cluster.placement(asked.gpus)
    account, qos = sbatch.charged(keys)
    limit_sets = accounts.limit_sets(account, qos, partition)
    suitable = [node for node in nodes if not why_unusable(node, asked, cluster)]
    limits = [(n, Limit(size, title)) for n, size in _node_limits(job, suitable or nodes, gpu_type)]
    limits += _policy_limits(partition, limit_sets, asked.nodes)
    amounts = asdict(asked)
    counted = amounts.keys() - ({"mem_mb"} if cluster.memory == "none" else set())
    most = {n: each for n, each in sorted(limits, key=lambda p: -p[1].amount) if n in counted}
    amounts |= {name: min(amounts[name], limit.amount) for name, limit in most.items()}
    insufficient = [name for name in _BY_CAUSE if amounts[name] < job.least(name)]
    named = bool(cluster.gpu_type or sbatch.users_gpu_type(keys))
    groups = f"AllowGroups admits {', '.join(partition.groups)}, and you are in no such group"
    reasons = [
        "" if partition.admits_the_user else groups,
        "" if suitable else why_unusable(nodes[0], asked, cluster),
        why_unusable_slice(gpu_type, asked, named),
    ]
    raised = {}
    for name, least in _minimums(partition, limit_sets, asked.nodes).items():
        if name not in counted or least.amount <= amounts[name]:
            continue
        if name in {"gpus", "nodes", *job.own} or least.amount > most[name].amount:
            reasons.append(_below_the_minimum(name, least, partition))
        else:
            amounts[name], raised[name] = least.amount, least
    denial = accounts.denial(account, qos, partition)
    return Candidate(
        partition,
        gpu_type,
        replace(asked, **amounts),
        most,
        raised,
        insufficient,
        barred=next(filter(None, [denial, *reasons]), ""),
        only_denied=bool(denial) and not (insufficient or any(reasons)),
        doubtful=denial is None,
    )


def amount(number: int, field: str) -> str:
    """Return a number with the unit of this field of a request, such as `2,000 MB`."""
    return f"{number:,} {UNITS[field]}"


def flag(job: Job, field: str) -> str:
    """Return the Snakemake option by which the user sets this field of the job's request."""
    return _FLAGS[field].format(job.rule)


def _offers(partitions: list[Partition]) -> str:
    lines = (f"  {each}\n" for each in partitions if not each.hidden)
    return "".join(["The cluster offers:\n", *lines])


def unknown_value(key: str, value: str, known: Iterable[str], more: str = "") -> UserError:
    """Return the error for a `cluster` key whose value the cluster does not offer."""
    known = list(known)
    near = "".join(f" Did you mean `{name}`?" for name in get_close_matches(value, known, n=1))
    choices = f"Choose from: {', '.join(known)}." if known else "There is none: remove the key."
    return UserError(f"cluster.{key}: `{value}` is not offered to you here.{near}\n{more}{choices}")


def unknown_partition(key: str, value: str, partitions: list[Partition]) -> UserError:
    names = [each.name for each in partitions if not each.hidden]
    return unknown_value(key, value, names, _offers(partitions))


def refused_for_nodes(job: Job, wishes: dict[str, str], partitions: list[Partition]) -> UserError:
    """Return the error for `cluster` keys that together match no node."""
    keys = " and ".join(f"`{key}: {value}`" for key, value in wishes.items() if value)
    nodes = (node for partition in partitions for node in partition.nodes)
    features = sorted({feature for node in nodes for feature in node.features} - {"(null)"})
    return UserError(
        f"no node for a job {'with' if job.request.gpus else 'without'} a GPU matches {keys}.\n"
        + _offers(partitions)
        + (f"Its features are: {', '.join(features)}.\n" if wishes.get("constraint") else "")
        + f"Change those keys under `cluster{'.gpu' if job.request.gpus else ''}`."
    )


def refused_for_size(job: Job, nearest: Candidate, partitions: list[Partition]) -> UserError:
    """Return the error for a job that fits nowhere. `nearest` is where it came closest."""
    field = nearest.insufficient[0]
    limit, key = nearest.most[field], f"cluster.{'gpu.' if job.request.gpus else ''}partition"
    verb, how = "asks for", f"ask for less: {flag(job, field)}"
    if field not in job.own and field in ("gpus", "nodes"):
        how = f"lower `train.{field}`"
    elif field not in job.own:
        verb, how = "needs about", f"if you know that it needs less, say so: {flag(job, field)}"
    return UserError(
        f"{job.shown} {verb} {amount(job.least(field), field)}, but {limit.set_by} can give it "
        f"{limit.amount:,} at most.\n{_offers(partitions)}"
        f"Change `{'cluster.qos' if 'QOS' in limit.set_by else key}`, or {how}"
    )


def refused_by_partition(job: Job, nearest: Candidate, partitions: list[Partition]) -> UserError:
    """Return the error for a job that fits only into partitions where it could never run."""
    key = f"cluster.{'gpu.' if job.request.gpus else ''}partition"
    return UserError(
        f"{job.shown} cannot run in the partition {nearest.partition.name}: {nearest.barred}.\n"
        f"{_offers(partitions)}You can choose another with `{key}`."
    )


def refused_by_slurm(name: str, said: str, asked: list[str]) -> UserError:
    """Return the error for a job that sbatch refused with the message `said`."""
    advice = "Look at the `cluster` keys and at any --set-resources."
    if not any(word.startswith("--partition") for word in asked):
        advice += " This site may need `cluster.partition` or `cluster.gpu.partition`."
    if "mem" in said.lower():
        advice = "If this site forbids --mem, set `cluster.memory` to per_cpu or none."
    return UserError(
        f"Slurm refuses the job {name}:\n"
        + "".join(f"  {line}\n" for line in said.splitlines())
        + f"It asked for: {' '.join(asked)}\n{advice}"
    )


def refused_for_count(count: int, most: float, set_by: str, said: str) -> UserError:
    """Return the error for a run that needs more jobs in the queue than the user may have."""
    limit = f"{set_by} lets you have {most:.0f} in all" if set_by else "Slurm takes no more"
    return UserError(
        f"this run needs {count} more jobs in the queue, but {limit} ({said}).\n"
        "Wait for your other jobs, or queue a part at a time: "
        "first `snakemake data --profile slurm`, or one experiment's scores.json."
    )
