"""This module applies the user's `cluster` keys to what the cluster offers."""

import math
from dataclasses import dataclass
from functools import cache, cached_property

from nmtflow.cluster import accounts, partitions, refusal, slurm
from nmtflow.cluster.accounts import Accounts
from nmtflow.cluster.candidates import Candidate, candidate
from nmtflow.cluster.job import Job
from nmtflow.cluster.partitions import Partition
from nmtflow.config.cluster import Cluster, Placement
from nmtflow.errors import UserError
from nmtflow.sizing.request import Request

_SOME_DAY, _NEVER = "some day", "~"  # In this order, they sort after every date.


@dataclass(frozen=True)
class JobSpec:
    """A job spec is a request resolved for this cluster: where to run, and what to tell sbatch."""

    partition: str
    request: Request
    arguments: list[str]
    """These are all the sbatch arguments for which Slurm may refuse the job."""
    cut_by: str
    """This names the limit that took some of the request's margin, if one did."""


def split_commas(names: list[str]) -> list[str]:
    """Return the names with each comma-separated item split into its parts."""
    return [name for several in names for name in several.split(",")]


def _test_start(*arguments: str) -> str | slurm.Refused:
    """Return when Slurm would start a job with these sbatch arguments, or why it never would."""
    try:
        return slurm.would_start(*arguments)
    except slurm.Refused as refused:
        # It says this of nodes that are only down, too. `candidate` has judged their sizes.
        return _SOME_DAY if refused.transient or "not available" in str(refused) else refused


class Site:
    """A site is one cluster together with the user's `cluster` keys. It resolves requests."""

    def __init__(self, cluster: Cluster, check: bool, known: Accounts | None = None) -> None:
        """Keep the settings. Slurm is asked only when an answer is first needed.

        Without `check`, a job that fits nowhere is left for Slurm to refuse or to keep waiting.
        `known` is used where accounting does not answer, as on many compute nodes.
        """
        self.cluster, self.check, self._known = cluster, check, known
        self.test_start = cache(_test_start)  # Many jobs ask for the same.

    @cached_property
    def partitions(self) -> list[Partition]:
        return partitions.offered()

    @cached_property
    def accounts(self) -> Accounts:
        offered = accounts.offered()
        return offered if offered.qos else self._known or offered

    def job_limit(self, spec: JobSpec) -> tuple[float, str]:
        """Return how many jobs the user may queue in the spec's partition, and what sets that."""
        keys = self.cluster.placement(spec.request.gpus)
        for partition in (each for each in self.partitions if each.name == spec.partition):
            for limit_set in self.accounts.limit_sets(keys.account, keys.qos, partition):
                if "jobs" in limit_set.limits:
                    return limit_set.limits["jobs"], limit_set.title
        return math.inf, ""

    def resolve(self, job: Job) -> JobSpec:
        """Choose a partition and a type of GPU for the job, and fit its request to them."""
        keys = self.cluster.placement(job.request.gpus)
        named, candidates = split_commas(keys.partition), self._candidates(job, keys)
        usable = [each for each in candidates if not each.insufficient]
        if not usable:
            if self.check and self.partitions:
                raise self._why_not(job, keys, candidates)
            partition = ",".join(named) or next((each.partition.name for each in candidates), "")
            return self._spec(job.request, partition, next(iter(self.cluster.gpu_type), None))
        best = self._best(usable)
        alike = [each for each in usable if each.request == best.request]
        names = {each.partition.name for each in alike if each.gpu_type == best.gpu_type}
        partition = ",".join(name for name in named if name in names) or best.partition.name
        cut_by = next((limit.set_by for limit in best.cut.values()), "")
        return self._spec(best.request, partition, best.gpu_type, cut_by)

    def _candidates(self, job: Job, keys: Placement) -> list[Candidate]:
        """Return a candidate for each allowed partition and type of GPU, the best first."""
        named, listed, gpus = split_commas(keys.partition), self._nodelist(keys), job.request.gpus
        kinds: list[str | None] = [*split_commas(self.cluster.gpu_type)] if gpus else []
        candidates = []
        for partition in self.partitions:
            if partition.name in named if named else not partition.hidden:
                limit_sets = self.accounts.limit_sets(keys.account, keys.qos, partition)
                nodes = [node for node in partition.nodes if node.has(keys.constraint)]
                nodes = [node for node in nodes if node.name in listed or not listed]
                for kind in kinds or [None]:
                    if having := [node for node in nodes if not kind or node.gpus_of(kind)]:
                        candidates.append(candidate(job, partition, having, kind, limit_sets))
        return sorted(
            candidates,
            key=lambda each: (
                len(each.insufficient),
                not each.partition.up,
                each.partition.name not in split_commas(self.cluster.partition),
                each.partition.has_gpus != bool(gpus),
                -each.request.minutes,
                -each.request.mem_mb,
                -each.request.gpus,
                not each.partition.default,
            ),
        )

    def _best(self, usable: list[Candidate]) -> Candidate:
        """Return the first candidate that Slurm accepts, with the type of GPU that starts first.

        Only Slurm knows where this user may run, and which type of GPU will be free first.
        """

        def start(each: Candidate) -> str:
            spec = self._spec(each.request, each.partition.name, each.gpu_type)
            return when if isinstance(when := self.test_start(*spec.arguments), str) else _NEVER

        if len(usable) == 1:
            return usable[0]
        first = next((each for each in usable if start(each) != _NEVER), usable[0])
        rivals = [each for each in usable if each.gpu_type and each.request == first.request]
        return min([first, *rivals], key=start)

    def _why_not(self, job: Job, keys: Placement, candidates: list[Candidate]) -> UserError:
        """Return the error for a job that no candidate can run."""
        if candidates:
            alike = (each for each in candidates if each.insufficient == candidates[0].insufficient)
            nearest = max(alike, key=lambda each: each.cut[each.insufficient[0]].most)
            return refusal.too_large(job, nearest, self.partitions)
        wishes = {
            "partition": ",".join(keys.partition),
            "constraint": keys.constraint or "",
            "nodelist": ",".join(keys.nodelist),
            "gpu_type": ",".join(self.cluster.gpu_type) if job.request.gpus else "",
        }
        return refusal.no_node(job, wishes, self.partitions)

    def _nodelist(self, keys: Placement) -> set[str]:
        """Return the names of the nodes in the `nodelist` key, with ranges expanded."""
        written = ",".join(keys.nodelist)
        if "[" not in written:
            return set(split_commas(keys.nodelist))
        return set(slurm.ask_if_offered("scontrol", "show", "hostnames", written) or [written])

    def _node_arguments(self, keys: Placement, request: Request, partition: str) -> list[str]:
        """Return the sbatch arguments that keep a job on the nodes of the `nodelist` key."""
        listed = self._nodelist(keys)
        if len(listed) <= request.nodes or not self.partitions:
            return [f"--nodelist={','.join(keys.nodelist)}"] if listed else []
        # Before Slurm 23.02, --nodelist asks for every node that it names.
        inside = (each for each in self.partitions if each.name in partition.split(","))
        others = sorted({node.name for each in inside for node in each.nodes} - listed)
        return [f"--exclude={','.join(others)}"] if others else []

    def _spec(self, request: Request, partition: str, gpu: str | None, cut_by: str = "") -> JobSpec:
        """Return the spec that asks for this request in this partition, on GPUs of type `gpu`."""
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
            "gres": request.gpus and ":".join(filter(None, ["gpu", gpu, str(request.gpus)])),
            "account": keys.account,
            "qos": keys.qos,
            "constraint": keys.constraint,
        }
        given = [f"--{option}={value}" for option, value in options.items() if value]
        nodes = self._node_arguments(keys, request, partition)
        return JobSpec(partition, request, [*given, *nodes, *keys.sbatch], cut_by)
