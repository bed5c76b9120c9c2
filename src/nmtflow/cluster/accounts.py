"""This module reads the user's Slurm accounts and QOS, and the limits that they set.

A site without accounting has none. These classes are stored in the ledger, so their fields must
keep their names.
"""

import getpass
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from nmtflow.cluster import slurm
from nmtflow.cluster.partitions import Partition, minutes

_MEGABYTES = {"K": 2**-10, "M": 1, "": 1, "G": 2**10, "T": 2**20, "P": 2**30}
_LISTS_COVER_SUBACCOUNTS = (23, 2)
_UNKNOWN = "?"  # This stands for the parent of an account where the site hides it.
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
    minimums: dict[str, float] = field(default_factory=dict)
    """This holds the least that a job as a whole must ask for, by field."""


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
    counts = map(float, re.findall(r"\d+", jobs))
    limits = {"minutes": minutes(wall), "jobs": min(counts, default=math.inf)}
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
