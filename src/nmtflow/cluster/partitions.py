"""What the cluster's partitions offer, and which of them suit a request."""

import math
import re
from dataclasses import dataclass, field

from nmtflow.cluster import slurm
from nmtflow.sizing.request import Request

_FORMAT = "%P|%a|%l|%c|%m|%G"
# A partition that is down still queues jobs. One that is drained or inactive refuses them.
_ROW = re.compile(r"([^|*]+)(\*?)\|(up|down)\|([^|]*)\|(\d+)\+?\|(\d+)\+?\|(.*)")


@dataclass(frozen=True)
class Node:
    threads: int
    mem_mb: int
    gpus: int


@dataclass
class Partition:
    name: str
    default: bool
    up: bool
    minutes: float
    nodes: set[Node] = field(default_factory=set)

    @property
    def has_gpus(self) -> bool:
        return any(node.gpus for node in self.nodes)

    def lacks(self, request: Request) -> list[str]:
        """The fields of the request that are too large for it, on the node that comes nearest."""

        def on(node: Node) -> list[str]:
            limits = vars(node) | {"minutes": self.minutes}
            return [name for name, limit in limits.items() if getattr(request, name) > limit]

        return min(sorted(map(on, self.nodes)), key=len)

    def fits(self, request: Request) -> bool:
        return not self.lacks(request)

    def __str__(self) -> str:
        limit = "no time limit" if math.isinf(self.minutes) else f"{self.minutes:,.0f} minutes"
        return (
            f"{self.name}: up to {max(node.threads for node in self.nodes)} CPUs, "
            f"{max(node.mem_mb for node in self.nodes):,} MB and "
            f"{max(node.gpus for node in self.nodes)} GPUs a node; {limit}"
        )


def _minutes(limit: str) -> float:
    """From sinfo's `[[days-]hours:]minutes:seconds`, or a word such as `infinite`."""
    found = re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):\d+", limit)
    if not found:
        return math.inf
    days, hours, minutes = (int(part or 0) for part in found.groups())
    return (24 * days + hours) * 60 + minutes


def _gpus(gres: str) -> int:
    """From a list such as `gpu:tesla-smx2:2(S:0,1),gpu:1,shard:8`."""
    return sum(int(count) for count in re.findall(r"(?:^|,)gpu:(?:[^:,(]+:)*(\d+)(?=$|[,(])", gres))


def parse(lines: list[str]) -> list[Partition]:
    partitions: dict[str, Partition] = {}
    for line in lines:
        if found := _ROW.fullmatch(line):
            name, default, state, limit, cpus, mem_mb, gres = found.groups()
            new = Partition(name, bool(default), state == "up", _minutes(limit))
            partition = partitions.setdefault(name, new)
            partition.nodes.add(Node(int(cpus), int(mem_mb), _gpus(gres.strip())))
    return list(partitions.values())


def offered() -> list[Partition]:
    """Those that take jobs, and that this user may see."""
    return parse(slurm.ask("sinfo", "--noheader", "--exact", f"--format={_FORMAT}"))


def ranked(partitions: list[Partition], request: Request, liked: list[str]) -> list[Partition]:
    """Those with GPUs if it needs them, best first. A CPU job keeps off GPU nodes if it can."""
    return sorted(
        (partition for partition in partitions if partition.has_gpus or not request.gpus),
        key=lambda partition: (
            not partition.fits(request),
            not partition.up,
            partition.name not in liked,
            partition.has_gpus,
            not partition.default,
        ),
    )
