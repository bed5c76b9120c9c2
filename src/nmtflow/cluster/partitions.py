"""Reads what the cluster offers the user: partitions and nodes, accounts and QOS, and their limits.

A site without accounting has no accounts. `Accounts` is stored in the ledger, so its fields must
keep their names.
"""

import getpass
import grp
import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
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

_MEGABYTES = {"K": 2**-10, "M": 1, "": 1, "G": 2**10, "T": 2**20, "P": 2**30}
_LISTS_COVER_SUBACCOUNTS = (23, 2)
_UNKNOWN = "?"  # This stands for the parent of an account where the site hides it.
_TRES = {"cpu": "threads", "mem": "mem_mb", "gres/gpu": "gpus", "node": "nodes"}


@dataclass(frozen=True)
class Node:
    name: str
    threads: int
    mem_mb: int
    """0 where the site does not count memory."""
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
    """The lists AllowAccounts, DenyAccounts, AllowQos and DenyQos, where they are set."""
    groups: list[str] = field(default_factory=list)
    """The list AllowGroups, where it is set."""
    admits_the_user: bool = True
    """False if the user is in none of those groups."""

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


def offered_partitions() -> list[Partition]:
    """Ask Slurm for the partitions that take jobs. A site that keeps them private lists none."""
    ask = partial(slurm.ask, may_be_private=True)
    found = parse(
        ask("scontrol", "--all", "--oneliner", "show", "partition"),
        ask("sinfo", "--all", "--noheader", "--Node", f"--format={_NODE_FORMAT}"),
        slurm.ask_if_offered("scontrol", "--all", "--oneliner", "show", "node") or [],
    )
    _judge_groups([each for each in found if each.groups])
    return found


@dataclass(frozen=True)
class LimitSet:
    """The limits that one QOS or one association puts on jobs."""

    title: str
    limits: dict[str, float]
    """Each key is a field of a request, limited for a job as a whole, or else `jobs`.

    `jobs` limits how many jobs the user may have in the queue.
    """
    flags: str = ""
    minimums: dict[str, float] = field(default_factory=dict)
    """The least that a job as a whole must ask for, by field."""


@dataclass(frozen=True)
class Association:
    """An association is Slurm's record that the user may charge jobs to an account."""

    account: str
    partition: str
    qos: list[str]
    default_qos: str
    grant: LimitSet
    """The association's own limits."""


def _limits(wall: str, jobs: str, *tres: str) -> dict[str, float]:
    """Return the finite limits in sacctmgr's columns for time, queued jobs and resources."""
    counts = map(float, re.findall(r"\d+", jobs))
    limits = {"minutes": minutes(wall), "jobs": min(counts, default=math.inf)}
    for name, number, unit in re.findall(r"([\w/:.-]+)=([\d.]+)([KMGTP]?)", ",".join(tres)):
        if ours := _TRES.get(name):
            amount = float(number) * (_MEGABYTES[unit] if name == "mem" else 1)
            limits[ours] = min(amount, limits.get(ours, amount))
    return {name: limit for name, limit in limits.items() if limit < math.inf}


@dataclass
class Accounts:
    """All that Slurm's accounting says about the user."""

    default: str = ""
    associations: list[Association] = field(default_factory=list)
    qos: dict[str, LimitSet] = field(default_factory=dict)
    ancestors: dict[str, list[str]] = field(default_factory=dict)
    """For each account, these are the ones above it that a partition's lists also stand for."""

    def names(self) -> list[str]:
        return sorted({each.account for each in self.associations})

    def qos_of(self, account: str | None) -> list[str]:
        """Return the QOS that the user may choose under this account, or the default one."""
        return sorted({name for each in self._of(account) for name in each.qos})

    def _of(self, account: str | None) -> list[Association]:
        name = (account or self.default).lower()
        return [each for each in self.associations if each.account == name]

    def _charged(
        self, account: str | None, qos: str | None, partition: Partition
    ) -> tuple[Association | None, str]:
        """Return the association and the QOS that a job would get, as far as they are known."""
        mine = [each for each in self._of(account) if each.partition in (partition.name, "")]
        association = max(mine, key=lambda each: each.partition, default=None)
        if association and not qos:
            only = association.qos[0] if len(association.qos) == 1 else "normal"
            qos = association.default_qos or only
        return association, (qos or "").lower()

    def denial(self, account: str | None, qos: str | None, partition: Partition) -> str | None:
        """Return why a partition bars the job's account or QOS, "" if not, or None if unknown.

        Slurm accepts such a job, even in a test, and then never starts it.
        """
        account = (account or self.default).lower()
        own = {
            "Accounts": ("account", [account, *self.ancestors.get(account, [])]),
            "Qos": ("qos", [self._charged(account, qos, partition)[1]]),
        }
        for kind, (key, names) in own.items():
            allowed, denied = (partition.access.get(f"{how}{kind}") for how in ("Allow", "Deny"))
            if (allowed or denied) and (not names[0] or (allowed and _UNKNOWN in names)):
                return "" if allowed and names[0] in allowed else None
            if allowed and not {*names} & {*allowed}:
                return (
                    f"Allow{kind} admits {', '.join(allowed)}, and not your {names[0]}.\n"
                    f"If one of those is yours too, name it in `cluster.{key}`"
                )
            if not allowed and {*names} & {*(denied or [])}:
                return f"Deny{kind} bars your {names[0]}.\nName another in `cluster.{key}`"
        return ""

    def limit_sets(
        self, account: str | None, qos: str | None, partition: Partition
    ) -> list[LimitSet]:
        """Return the limit sets that apply to a job, in Slurm's order of precedence.

        The first set that has a limit decides that limit.
        """
        association, qos = self._charged(account, qos, partition)
        jobs, partitions = self.qos.get(qos), self.qos.get(partition.qos or "")
        both = [jobs, partitions] if jobs and "OverPartQOS" in jobs.flags else [partitions, jobs]
        return [grant for grant in [*both, association and association.grant] if grant]


def _show(columns: str, *what: str) -> list[list[str]]:
    """Return the rows of one of sacctmgr's tables. There are none if it does not answer."""
    command = ("sacctmgr", "--noheader", "--parsable2", "show", *what, f"format={columns}")
    lines = slurm.ask_if_offered(*command) or []
    return [line.split("|") for line in lines if line.count("|") == columns.count(",")]


def _above(account: str, parents: dict[str, str]) -> Iterator[str]:
    while account not in ("root", _UNKNOWN):
        yield (account := parents.get(account, _UNKNOWN))


def offered_accounts() -> Accounts:
    """Ask Slurm for the user's accounts and QOS."""
    user, cluster = getpass.getuser(), f"cluster={slurm.cluster_name()}"
    columns = "Account,Partition,QOS,DefaultQOS,MaxWall,MaxSubmit,MaxTRES"
    found, rows = Accounts(), _show(columns, "associations", f"user={user}", cluster)
    if not rows:
        return found
    for account, partition, allowed, default, *limits in rows:
        qos = [name for name in allowed.split(",") if name]
        grant = LimitSet(f"the account {account}", _limits(*limits))
        found.associations.append(Association(account, partition, qos, default, grant))
    found.default = next((account for _, account in _show("User,DefaultAccount", "user", user)), "")
    columns = "Name,Flags,MinTRES,MaxWall,MaxSubmitPU,MaxSubmitPA,GrpSubmit,MaxTRES,MaxTRESPU"
    for name, flags, least, wall, *more in _show(columns, "qos"):
        most = _limits(wall, " ".join(more[:3]), *more[3:])
        least = re.sub(r"gres/gpu:[^=]+", "gres/gpu", least)  # Such a job needs a GPU in any case.
        found.qos[name] = LimitSet(f"the QOS {name}", most, flags, _limits("", "", least))
    if slurm.version() >= _LISTS_COVER_SUBACCOUNTS:
        rows = _show("Account,ParentName", "associations", "user=", cluster)
        parents = {account: parent for account, parent in rows if parent}
        found.ancestors = {name: list(_above(name, parents)) for name in found.names()}
    return found
