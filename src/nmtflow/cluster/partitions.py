"""This module reads what the cluster's partitions and nodes offer."""

import grp
import math
import os
import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from nmtflow.cluster import slurm

_NODE_FORMAT = "%R|%N|%c|%m|%G|%f"
_NODE = re.compile(r"([^|]+)\|([^|]+)\|(\d+)\+?\|(\d+)\+?\|([^|]*)\|(.*)")
_ACCESS = ("AllowAccounts", "DenyAccounts", "AllowQos", "DenyQos")
_WHOLE = ("NODE", "TOPO")
_ARCH = re.compile(r"NodeName=(\S+) .*?\bArch=(\w+)")
_GPUS = re.compile(r"(?:^|,)gpu:(?:([^:,(]+):)?(?:no_consume:)?(\d+)(?=$|[,(])")


@dataclass(frozen=True)
class Node:
    name: str
    threads: int
    mem_mb: int
    """This is 0 where the site does not count memory."""
    gpus: Counter[str]
    """This counts the GPUs by type. The type is empty where the site names none."""
    features: frozenset[str]
    arch: str = ""

    def gpus_of(self, kind: str | None) -> int:
        return self.gpus[kind] if kind else self.gpus.total()

    def has(self, constraint: str | None) -> bool:
        """Return whether the node's features meet a `--constraint`.

        A constraint with brackets or counts passes here, and is left for Slurm to judge.
        """
        if not constraint or re.search(r"[^\w.+|&,-]", constraint):
            return True
        either = (re.split("[&,]", part) for part in constraint.split("|"))
        return any(self.features.issuperset(needed) for needed in either)


@dataclass
class Partition:
    name: str
    default: bool = False
    hidden: bool = False
    up: bool = True
    qos: str | None = None
    limits: dict[str, float] = field(default_factory=dict)
    """Each key is the field of a request that is limited."""
    nodes: list[Node] = field(default_factory=list)
    min_nodes: int = 0
    exclusive: bool = False
    """If true, every job gets whole nodes."""
    access: dict[str, list[str]] = field(default_factory=dict)
    """These are the lists AllowAccounts, DenyAccounts, AllowQos and DenyQos, where they are set."""
    groups: list[str] = field(default_factory=list)
    """This is the list AllowGroups, where it is set."""
    admits_the_user: bool = True
    """This is false if the user is in none of those groups."""

    @property
    def has_gpus(self) -> bool:
        return any(node.gpus for node in self.nodes)

    def __str__(self) -> str:
        minutes = self.limits.get("minutes")
        kinds = sorted({kind for node in self.nodes for kind in node.gpus if kind})
        mem_mb = max(node.mem_mb for node in self.nodes)
        return (
            f"{self.name}: {len(self.nodes)} node{'s' * (len(self.nodes) > 1)} of up to "
            f"{max(node.threads for node in self.nodes)} CPUs"
            + (f", {mem_mb:,} MB" if mem_mb else "")
            + f" and {max(node.gpus.total() for node in self.nodes)} GPUs"
            + (f" ({', '.join(kinds)})" if kinds else "")
            + (f"; {minutes:,.0f} minutes" if minutes else "; no time limit")
        )


def minutes(limit: str) -> float:
    """Return a time limit, as Slurm prints it, in minutes."""
    return slurm.seconds(limit) / 60


def _partition(said: dict[str, str]) -> Partition:
    names = {"nodes": "MaxNodes", "threads": "MaxCPUsPerNode", "mem_mb": "MaxMemPerNode"}
    limits = {ours: float(said[key]) for ours, key in names.items() if said.get(key, "").isdigit()}
    if (time := minutes(said.get("MaxTime", ""))) < math.inf:
        limits["minutes"] = time
    return Partition(
        name=said["PartitionName"],
        default=said.get("Default") == "YES",
        hidden=said.get("Hidden") == "YES",
        up=said.get("State") == "UP",
        qos=None if said.get("QoS", "N/A") == "N/A" else said["QoS"],
        limits={name: limit for name, limit in limits.items() if limit},
        min_nodes=int(said["MinNodes"]) if said.get("MinNodes", "").isdigit() else 0,
        exclusive=said.get("OverSubscribe") == "EXCLUSIVE" or said.get("Exclusive") in _WHOLE,
        access={k: said[k].lower().split(",") for k in _ACCESS if said.get(k, "ALL") != "ALL"},
        groups=[name for name in said.get("AllowGroups", "ALL").split(",") if name != "ALL"],
    )


def parse(
    partition_lines: list[str], node_lines: list[str], node_details: Iterable[str] = ()
) -> list[Partition]:
    """Return the partitions that take jobs, from the three answers that `offered` asks for."""
    arch = {each[1]: each[2] for each in filter(None, map(_ARCH.match, node_details))}
    described = (dict(re.findall(r"(\w+)=(\S*)", line)) for line in partition_lines)
    # A partition that is down still queues jobs. One that is drained or inactive refuses them.
    found = {
        said["PartitionName"]: _partition(said)
        for said in described
        if "PartitionName" in said and said.get("State") in ("UP", "DOWN")
    }
    for row in filter(None, map(_NODE.fullmatch, node_lines)):
        partition, name, threads, mem_mb, gres, features = row.groups()
        gpus: Counter[str] = Counter()
        for kind, count in _GPUS.findall(gres.strip()):
            gpus[kind] += int(count)
        if partition in found:
            memory = int(mem_mb) * (mem_mb != "1")  # 1 is Slurm's default for RealMemory.
            node = Node(name, int(threads), memory, +gpus, frozenset(features.split(",")))
            found[partition].nodes.append(node)
    for each in found.values():
        # A node that is down does not say. It is probably like the others.
        usual = next((arch[node.name] for node in each.nodes if node.name in arch), "")
        each.nodes = [replace(node, arch=arch.get(node.name, usual)) for node in each.nodes]
    return [partition for partition in found.values() if partition.nodes]


def _in_one_of(groups: list[str]) -> bool:
    mine = {os.getgid(), *os.getgroups()}
    for name in groups:
        with suppress(KeyError):
            if grp.getgrnam(name).gr_gid in mine:
                return True
    return os.getuid() == 0


def _judge_groups(restricted: list[Partition]) -> None:
    """Mark the partitions that are for other groups. Slurm 26.05 queues a job there for ever.

    Without `--all`, Slurm leaves them out of its list. That says nothing of a hidden one.
    """
    lines = slurm.ask("scontrol", "--oneliner", "show", "partition") if restricted else []
    shown = re.findall(r"PartitionName=(\S+)", " ".join(lines))
    for each in restricted:
        each.admits_the_user = _in_one_of(each.groups) if each.hidden else each.name in shown


def offered() -> list[Partition]:
    """Ask Slurm for the partitions that take jobs. A site that keeps them private lists none."""
    ask = partial(slurm.ask, may_be_private=True)
    found = parse(
        ask("scontrol", "--all", "--oneliner", "show", "partition"),
        ask("sinfo", "--all", "--noheader", "--Node", f"--format={_NODE_FORMAT}"),
        slurm.ask_if_offered("scontrol", "--all", "--oneliner", "show", "node") or [],
    )
    _judge_groups([each for each in found if each.groups])
    return found
