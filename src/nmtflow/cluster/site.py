"""The user's `cluster` keys, applied to the cluster as it is."""

import math
from dataclasses import dataclass
from functools import cached_property

from nmtflow.cluster import accounts, partitions, refusal, slurm
from nmtflow.cluster.accounts import Accounts
from nmtflow.cluster.fit import Fit, fit
from nmtflow.cluster.job import Job
from nmtflow.cluster.partitions import Partition
from nmtflow.config.cluster import Cluster, Placement
from nmtflow.errors import UserError
from nmtflow.sizing.request import Request

_SOME_DAY, _NEVER = "some day", "~"  # In this order, they sort after every date.


@dataclass(frozen=True)
class Place:
    partition: str
    request: Request
    arguments: list[str]
    """For sbatch: all those for which Slurm may refuse the job."""
    cut_by: str = ""
    """The limit that took some of the request's margin, if one did."""


def one_by_one(names: list[str]) -> list[str]:
    return [name for several in names for name in several.split(",")]


class Site:
    def __init__(self, cluster: Cluster, check: bool, known: Accounts | None = None) -> None:
        """Without `check`, a job that fits nowhere is left for Slurm to refuse, or to keep.

        `known` stands in where accounting does not answer, as on many a compute node.
        """
        self.cluster, self.check, self._known = cluster, check, known
        self._answers: dict[tuple[str, ...], str | slurm.Refused] = {}

    @cached_property
    def partitions(self) -> list[Partition]:
        return partitions.offered()

    @cached_property
    def accounts(self) -> Accounts:
        offered = accounts.offered()
        return offered if offered.qos else self._known or offered

    def answer(self, arguments: list[str]) -> str | slurm.Refused:
        """When Slurm would start such a job, or why it never would."""
        if (key := tuple(arguments)) not in self._answers:
            try:
                self._answers[key] = slurm.would_start(arguments)
            except slurm.Refused as refused:
                # It says this of nodes that are only down, too. `fit` has judged their sizes.
                for_now = refused.passing or "not available" in str(refused)
                self._answers[key] = _SOME_DAY if for_now else refused
        return self._answers[key]

    def job_limit(self, job: Job, place: Place) -> tuple[float, str]:
        """How many jobs the user may have queued there, and what says so."""
        keys = self.cluster.placement(job.request.gpus)
        for partition in (each for each in self.partitions if each.name == place.partition):
            for grant in self.accounts.grants(keys.account, keys.qos, partition):
                if "jobs" in grant.limits:
                    return grant.limits["jobs"], grant.title
        return math.inf, ""

    def place(self, job: Job) -> Place:
        keys = self.cluster.placement(job.request.gpus)
        named, fits = one_by_one(keys.partition), self._fits(job, keys)
        usable = [each for each in fits if not each.lacking]
        if not usable:
            if self.check and self.partitions:
                raise self._why_not(job, keys, fits)
            partition = ",".join(named) or next((each.partition.name for each in fits), "")
            kind = next(iter(self.cluster.gpu_type), None)
            return Place(partition, job.request, self._arguments(job.request, partition, kind))
        best = self._best(usable)
        alike = [each for each in usable if each.request == best.request]
        names = {each.partition.name for each in alike if each.gpu_type == best.gpu_type}
        partition = ",".join(name for name in named if name in names) or best.partition.name
        arguments = self._arguments(best.request, partition, best.gpu_type)
        cut_by = next((limit.set_by for limit in best.cut.values()), "")
        return Place(partition, best.request, arguments, cut_by)

    def _fits(self, job: Job, keys: Placement) -> list[Fit]:
        """In each partition that it may use, with each type of GPU. The best come first."""
        named, listed, gpus = one_by_one(keys.partition), self._listed(keys), job.request.gpus
        kinds: list[str | None] = [*one_by_one(self.cluster.gpu_type)] if gpus else []
        fits = []
        for partition in self.partitions:
            if partition.name in named if named else not partition.hidden:
                grants = self.accounts.grants(keys.account, keys.qos, partition)
                nodes = [node for node in partition.nodes if node.has(keys.constraint)]
                nodes = [node for node in nodes if node.name in listed or not listed]
                for kind in kinds or [None]:
                    if having := [node for node in nodes if not kind or node.gpus_of(kind)]:
                        fits.append(fit(job, partition, having, kind, grants))
        return sorted(
            fits,
            key=lambda each: (
                len(each.lacking),
                not each.partition.up,
                each.partition.name not in one_by_one(self.cluster.partition),
                each.partition.has_gpus != bool(gpus),
                -each.request.minutes,
                -each.request.mem_mb,
                -each.request.gpus,
                not each.partition.default,
            ),
        )

    def _best(self, usable: list[Fit]) -> Fit:
        """Only Slurm knows where this user may run, and which type of GPU is free first."""

        def start(each: Fit) -> str:
            when = self.answer(self._arguments(each.request, each.partition.name, each.gpu_type))
            return when if isinstance(when, str) else _NEVER

        if len(usable) == 1:
            return usable[0]
        first = next((each for each in usable if start(each) != _NEVER), usable[0])
        rivals = [each for each in usable if each.gpu_type and each.request == first.request]
        return min([first, *rivals], key=start)

    def _why_not(self, job: Job, keys: Placement, fits: list[Fit]) -> UserError:
        if fits:
            alike = (each for each in fits if each.lacking == fits[0].lacking)
            nearest = max(alike, key=lambda each: each.cut[each.lacking[0]].most)
            return refusal.too_large(job, nearest, self.partitions)
        wishes = {
            "partition": ",".join(keys.partition),
            "constraint": keys.constraint or "",
            "nodelist": ",".join(keys.nodelist),
            "gpu_type": ",".join(self.cluster.gpu_type) if job.request.gpus else "",
        }
        return refusal.no_node(job, wishes, self.partitions)

    def _listed(self, keys: Placement) -> set[str]:
        written = ",".join(keys.nodelist)
        if "[" not in written:
            return set(one_by_one(keys.nodelist))
        return set(slurm.ask_if_offered("scontrol", "show", "hostnames", written) or [written])

    def _nodes(self, keys: Placement, request: Request, partition: str) -> list[str]:
        listed = self._listed(keys)
        if len(listed) <= request.nodes or not self.partitions:
            return [f"--nodelist={','.join(keys.nodelist)}"] if listed else []
        # Before Slurm 23.02, --nodelist asks for every node that it names.
        inside = (each for each in self.partitions if each.name in partition.split(","))
        others = sorted({node.name for each in inside for node in each.nodes} - listed)
        return [f"--exclude={','.join(others)}"] if others else []

    def _arguments(self, request: Request, partition: str, gpu_type: str | None) -> list[str]:
        keys = self.cluster.placement(request.gpus)
        per_cpu = math.ceil(request.mem_mb / request.threads)
        options = {
            "partition": partition,
            "nodes": request.nodes,
            "ntasks": request.nodes,
            "ntasks-per-node": request.nodes > 1 and 1,
            "cpus-per-task": request.threads,
            "mem": self.cluster.memory == "per_node" and f"{request.mem_mb}M",
            "mem-per-cpu": self.cluster.memory == "per_cpu" and f"{per_cpu}M",
            "time": request.minutes,
            "gres": request.gpus and ":".join(filter(None, ["gpu", gpu_type, str(request.gpus)])),
            "account": keys.account,
            "qos": keys.qos,
            "constraint": keys.constraint,
        }
        given = [f"--{option}={value}" for option, value in options.items() if value]
        return [*given, *self._nodes(keys, request, partition), *keys.sbatch]
