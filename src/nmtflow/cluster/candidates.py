"""This module works out how much of a job's request one partition can give.

A request includes a safety margin, which may shrink so that the job fits.
"""

from dataclasses import asdict, dataclass, replace

from nmtflow.cluster.accounts import LimitSet
from nmtflow.cluster.job import Job
from nmtflow.cluster.partitions import Node, Partition
from nmtflow.sizing.request import Request

_PER_NODE = ("threads", "mem_mb", "gpus")
# Too many GPUs bring too many CPUs and too much memory with them.
_BY_CAUSE = ("gpus", "nodes", "threads", "mem_mb", "minutes")


@dataclass(frozen=True)
class Limit:
    """A limit is the most that a job can have of one resource, with the name of what sets it."""

    most: int
    set_by: str


@dataclass(frozen=True)
class Candidate:
    """A candidate is a partition and a type of GPU, with what a job would get there."""

    partition: Partition
    gpu_type: str | None
    request: Request
    """This is as much of the job's request as the partition can give."""
    cut: dict[str, Limit]
    """For each field that is lower than the job asked, this holds the limit that lowered it."""
    insufficient: list[str]
    """These fields are lower than the job needs. If there are any, it cannot run here."""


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


def candidate(
    job: Job,
    partition: Partition,
    nodes: list[Node],
    gpu_type: str | None,
    limit_sets: list[LimitSet],
) -> Candidate:
    """Return what the job would get in this partition.

    `nodes` are those nodes of the partition that the user's `cluster` keys allow.
    """
    asked, title = job.request, f"the partition {partition.name}"

    def sizes(node: Node) -> dict[str, int]:
        return {"threads": node.threads, "mem_mb": node.mem_mb, "gpus": node.gpus_of(gpu_type)}

    def shortfall(node: Node) -> list[int]:
        has = sizes(node)
        too_small = sum(has[name] < job.least(name) for name in _PER_NODE)
        return [too_small, *(-min(has[name], getattr(asked, name)) for name in _PER_NODE[::-1])]

    best = sorted(nodes, key=shortfall)[: asked.nodes]
    able = [node for node in best if not shortfall(node)[0]] or best
    limits = [(name, Limit(size, title)) for node in able for name, size in sizes(node).items()]
    limits.append(("nodes", Limit(len(able), title)))
    limits += _policy_limits(partition, limit_sets, asked.nodes)
    amounts, cut = asdict(asked), {}
    for name, limit in limits:
        if limit.most < amounts.get(name, 0):
            amounts[name], cut[name] = limit.most, limit
    insufficient = [name for name in _BY_CAUSE if name in cut and cut[name].most < job.least(name)]
    return Candidate(partition, gpu_type, replace(asked, **amounts), cut, insufficient)
