"""This module reads the user's Slurm accounts and QOS, and the limits that they set.

A site without accounting has none. These classes are stored in the ledger, so their fields must
keep their names.
"""

import getpass
import math
import re
from dataclasses import dataclass, field

from nmtflow.cluster import slurm
from nmtflow.cluster.partitions import Partition, minutes

_MEGABYTES = {"K": 2**-10, "M": 1, "": 1, "G": 2**10, "T": 2**20, "P": 2**30}
_TRES = {"cpu": "threads", "mem": "mem_mb", "gres/gpu": "gpus", "node": "nodes"}


@dataclass(frozen=True)
class LimitSet:
    """A limit set holds the limits that one QOS or one association puts on jobs."""

    title: str
    limits: dict[str, float]
    """Each key is a field of a request, limited for a job as a whole, or else `jobs`.

    `jobs` limits how many jobs the user may have in the queue.
    """
    flags: str = ""


@dataclass(frozen=True)
class Association:
    """An association is Slurm's record that the user may charge jobs to an account."""

    account: str
    partition: str
    qos: list[str]
    default_qos: str
    grant: LimitSet
    """These are the association's own limits."""


def _limits(wall: str, jobs: str, *tres: str) -> dict[str, float]:
    """Return the finite limits in sacctmgr's columns for time, queued jobs and resources."""
    limits = {"minutes": minutes(wall), "jobs": float(jobs) if jobs.isdigit() else math.inf}
    for name, number, unit in re.findall(r"([\w/:.-]+)=([\d.]+)([KMGTP]?)", ",".join(tres)):
        if ours := _TRES.get(name):
            amount = float(number) * (_MEGABYTES[unit] if name == "mem" else 1)
            limits[ours] = min(amount, limits.get(ours, amount))
    return {name: limit for name, limit in limits.items() if limit < math.inf}


@dataclass
class Accounts:
    """This holds all that Slurm's accounting says about the user."""

    default: str = ""
    associations: list[Association] = field(default_factory=list)
    qos: dict[str, LimitSet] = field(default_factory=dict)

    def names(self) -> list[str]:
        return sorted({each.account for each in self.associations})

    def qos_of(self, account: str | None) -> list[str]:
        """Return the QOS that the user may choose under this account, or the default one."""
        return sorted({name for each in self._of(account) for name in each.qos})

    def _of(self, account: str | None) -> list[Association]:
        return [each for each in self.associations if each.account == (account or self.default)]

    def limit_sets(
        self, account: str | None, qos: str | None, partition: Partition
    ) -> list[LimitSet]:
        """Return the limit sets that apply to a job, in Slurm's order of precedence.

        The first set that has a limit decides that limit.
        """
        mine = [each for each in self._of(account) if each.partition in (partition.name, "")]
        association = max(mine, key=lambda each: each.partition, default=None)
        if association and not qos:
            only = association.qos[0] if len(association.qos) == 1 else "normal"
            qos = association.default_qos or only
        jobs, partitions = self.qos.get(qos or ""), self.qos.get(partition.qos or "")
        both = [jobs, partitions] if jobs and "OverPartQOS" in jobs.flags else [partitions, jobs]
        return [grant for grant in [*both, association and association.grant] if grant]


def _show(columns: str, *what: str) -> list[list[str]]:
    """Return the rows of one of sacctmgr's tables. There are none if it does not answer."""
    command = ("sacctmgr", "--noheader", "--parsable2", "show", *what, f"format={columns}")
    lines = slurm.ask_if_offered(*command) or []
    return [line.split("|") for line in lines if line.count("|") == columns.count(",")]


def offered() -> Accounts:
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
    for name, flags, *limits in _show("Name,Flags,MaxWall,MaxSubmitPU,MaxTRES,MaxTRESPU", "qos"):
        found.qos[name] = LimitSet(f"the QOS {name}", _limits(*limits), flags)
    return found
