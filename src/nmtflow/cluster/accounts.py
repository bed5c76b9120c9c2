"""The user's accounts and QOS, and their limits. A site without accounting has none."""

import getpass
import math
import re
from dataclasses import dataclass, field

from nmtflow.cluster import slurm
from nmtflow.cluster.partitions import Partition, minutes

_MEGABYTES = {"K": 2**-10, "M": 1, "": 1, "G": 2**10, "T": 2**20, "P": 2**30}
_TRES = {"cpu": "threads", "mem": "mem_mb", "gres/gpu": "gpus", "node": "nodes"}


@dataclass(frozen=True)
class Grant:
    """A QOS or an association."""

    title: str
    limits: dict[str, float]
    """By the field of a request, for a whole job; and `jobs`, for how many may be queued."""
    flags: str = ""


@dataclass(frozen=True)
class Association:
    account: str
    partition: str
    qos: list[str]
    default_qos: str
    grant: Grant


def _limits(wall: str, jobs: str, *tres: str) -> dict[str, float]:
    limits = {"minutes": minutes(wall), "jobs": float(jobs) if jobs.isdigit() else math.inf}
    for name, number, unit in re.findall(r"([\w/:.-]+)=([\d.]+)([KMGTP]?)", ",".join(tres)):
        if ours := _TRES.get(name):
            amount = float(number) * (_MEGABYTES[unit] if name == "mem" else 1)
            limits[ours] = min(amount, limits.get(ours, amount))
    return {name: limit for name, limit in limits.items() if limit < math.inf}


@dataclass
class Accounts:
    default: str = ""
    associations: list[Association] = field(default_factory=list)
    qos: dict[str, Grant] = field(default_factory=dict)

    def names(self) -> list[str]:
        return sorted({each.account for each in self.associations})

    def qos_of(self, account: str | None) -> list[str]:
        return sorted({name for each in self._of(account) for name in each.qos})

    def _of(self, account: str | None) -> list[Association]:
        return [each for each in self.associations if each.account == (account or self.default)]

    def grants(self, account: str | None, qos: str | None, partition: Partition) -> list[Grant]:
        """Those that apply, in Slurm's order: the first that sets a limit decides it."""
        mine = [each for each in self._of(account) if each.partition in (partition.name, "")]
        association = max(mine, key=lambda each: each.partition, default=None)
        if association and not qos:
            only = association.qos[0] if len(association.qos) == 1 else "normal"
            qos = association.default_qos or only
        jobs, partitions = self.qos.get(qos or ""), self.qos.get(partition.qos or "")
        both = [jobs, partitions] if jobs and "OverPartQOS" in jobs.flags else [partitions, jobs]
        return [grant for grant in [*both, association and association.grant] if grant]


def parse(users: list[str], associations: list[str], qos: list[str]) -> Accounts:
    def rows(lines: list[str], width: int) -> list[list[str]]:
        return [line.split("|") for line in lines if line.count("|") == width - 1]

    return Accounts(
        default=next((account for _, account in rows(users, 2)), ""),
        associations=[
            Association(
                account,
                partition,
                [name for name in allowed.split(",") if name],
                default,
                Grant(f"the account {account}", _limits(*limits)),
            )
            for account, partition, allowed, default, *limits in rows(associations, 7)
        ],
        qos={
            name: Grant(f"the QOS {name}", _limits(*limits), flags)
            for name, flags, *limits in rows(qos, 6)
        },
    )


def offered() -> Accounts:
    def show(*what: str) -> list[str]:
        return slurm.ask_if_offered("sacctmgr", "--noheader", "--parsable2", "show", *what) or []

    user, cluster = getpass.getuser(), f"cluster={slurm.cluster_name()}"
    columns = "format=Account,Partition,QOS,DefaultQOS,MaxWall,MaxSubmit,MaxTRES"
    if not (associations := show("associations", f"user={user}", cluster, columns)):
        return Accounts()
    return parse(
        show("user", user, "format=User,DefaultAccount"),
        associations,
        show("qos", "format=Name,Flags,MaxWall,MaxSubmitPU,MaxTRES,MaxTRESPU"),
    )
