"""This module works out whether one partition can run a job, and with how much of its request.

A request includes a safety margin, which may shrink so that the job fits.
"""

import math
from dataclasses import asdict, dataclass, replace

from nmtflow.cluster import arguments, hardware
from nmtflow.cluster.accounts import Accounts, LimitSet
from nmtflow.cluster.job import Job
from nmtflow.cluster.partitions import Node, Partition
from nmtflow.config.cluster import Cluster
from nmtflow.runtime.request import UNITS, Request

_PER_NODE = ("threads", "mem_mb", "gpus")
# Too many GPUs bring too many CPUs and too much memory with them.
_BY_CAUSE = ("gpus", "nodes", "threads", "mem_mb", "minutes")


@dataclass(frozen=True)
class Limit:
    """A limit is the most or the least of one resource for a job, with the name of what sets it."""

    amount: int
    set_by: str


@dataclass(frozen=True)
class Candidate:
    """A candidate is a partition and a type of GPU, with what a job would get there."""

    partition: Partition
    gpu_type: str | None
    request: Request
    """This is the job's request, within what the partition allows."""
    most: dict[str, Limit]
    """This holds the lowest limit on each field that has one."""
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
    account, qos = arguments.charged(keys)
    limit_sets = accounts.limit_sets(account, qos, partition)
    suitable = [node for node in nodes if not hardware.why_unusable(node, asked, cluster)]
    limits = [(n, Limit(size, title)) for n, size in _node_limits(job, suitable or nodes, gpu_type)]
    limits += _policy_limits(partition, limit_sets, asked.nodes)
    amounts = asdict(asked)
    counted = amounts.keys() - ({"mem_mb"} if cluster.memory == "none" else set())
    most = {n: each for n, each in sorted(limits, key=lambda p: -p[1].amount) if n in counted}
    amounts |= {name: min(amounts[name], limit.amount) for name, limit in most.items()}
    insufficient = [name for name in _BY_CAUSE if amounts[name] < job.least(name)]
    named = bool(cluster.gpu_type or arguments.users_gpu_type(keys))
    groups = f"AllowGroups admits {', '.join(partition.groups)}, and you are in no such group"
    reasons = [
        "" if partition.admits_the_user else groups,
        "" if suitable else hardware.why_unusable(nodes[0], asked, cluster),
        hardware.why_unusable_slice(gpu_type, asked, named),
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
