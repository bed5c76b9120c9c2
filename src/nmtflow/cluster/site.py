"""This module applies the user's `cluster` keys to what the cluster offers."""

import math
import os
import re
from collections import Counter
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial

from nmtflow.cluster import accounts, arguments, hardware, minimums, partitions, refusal, slurm
from nmtflow.cluster.accounts import Accounts
from nmtflow.cluster.candidates import Candidate, candidate
from nmtflow.cluster.job import Job
from nmtflow.cluster.partitions import Partition
from nmtflow.config.cluster import Cluster, Placement
from nmtflow.errors import UserError
from nmtflow.sizing.request import Request

_SOME_DAY = slurm.Start("some day", "")  # It sorts after every date.
_NO_ACCESS = re.compile("not permitted|permission denied", re.IGNORECASE)
# A training fits any time limit, but in shorter parts than these it would mostly wait in the queue.
_USEFUL_PART_MINUTES = 240
_RECOVERY_JOBS = 2  # One, and the successor that it queues.


@dataclass(frozen=True)
class JobSpec:
    """A job spec is a request resolved for this cluster: where to run, and what to tell sbatch."""

    partition: str
    """This is empty where Slurm chooses."""
    request: Request
    arguments: list[str]
    """These are all the sbatch arguments for which Slurm may refuse the job."""
    set_by: dict[str, str] = field(default_factory=dict)
    """This names the limit or the minimum behind each field that is not as the job asked."""
    whole_node: bool = False


def split_commas(names: list[str]) -> list[str]:
    """Return the names with each comma-separated item split into its parts."""
    return [name for several in names for name in several.split(",")]


def _test_start(*words: str) -> slurm.Start | slurm.Refused:
    """Return when Slurm would start a job with these sbatch arguments, or why it never would."""
    try:
        return slurm.would_start(*words)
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
        self.jobs_to_queue = 1
        """A partition that cannot take this many is avoided."""
        self._specs: dict[object, JobSpec] = {}
        self._routes_jobs = False
        self._incurable: set[str] = set()

    @cached_property
    def partitions(self) -> list[Partition]:
        return partitions.offered()

    @cached_property
    def accounts(self) -> Accounts:
        offered = accounts.offered()
        return offered if offered.qos else self._known or offered

    @cached_property
    def _queued_in(self) -> Counter[str]:
        live = (job.partition for job in slurm.queue(os.getuid()) if job.live)
        return Counter(split_commas(list(live)))

    def job_limit(self, name: str, gpus: int) -> tuple[float, str]:
        """Return how many jobs the user may queue in a partition, and what sets that."""
        keys = self.cluster.placement(gpus)
        for partition in (each for each in self.partitions if each.name == name):
            for limit_set in self.accounts.limit_sets(keys.account, keys.qos, partition):
                if "jobs" in limit_set.limits:
                    return limit_set.limits["jobs"], limit_set.title
        return math.inf, ""

    def _takes_too_few(self, each: Candidate) -> bool:
        most, _ = self.job_limit(name := each.partition.name, each.request.gpus)
        wanted = self.jobs_to_queue + _RECOVERY_JOBS
        return most < math.inf and most < wanted + self._queued_in[name]

    def resolve(self, job: Job) -> JobSpec:
        """Choose a partition and a type of GPU for the job, and fit its request to them."""
        least = tuple(map(job.least, vars(job.request)))
        if (key := (job.request, job.own, least, self.jobs_to_queue)) not in self._specs:
            self._specs[key] = self._resolve(job)
        return self._specs[key]

    def _resolve(self, job: Job) -> JobSpec:
        keys = self.cluster.placement(job.request.gpus)
        named, candidates = split_commas(keys.partition), self._candidates(job, keys)
        if not (usable := [each for each in candidates if each.usable]):
            if self.check and self.partitions:
                raise self._why_not(job, keys, candidates)
            partition = ",".join(named) or next((each.partition.name for each in candidates), "")
            kind = next(iter(self.cluster.gpu_type), None)
            return self._past_the_filter(job, self._spec(job.request, partition, kind), kind, [])
        best = usable[0] if self._routes_jobs and not named else self._best(usable)
        alike = (e for e in usable if (e.request, e.gpu_type) == (best.request, best.gpu_type))
        names = {
            e.partition.name for e in alike if self._drawbacks(job, e) <= self._drawbacks(job, best)
        }
        partition = ",".join(name for name in named if name in names) or best.partition.name
        limits = best.most | best.raised
        changed = (name for name in limits if vars(best.request)[name] != vars(job.request)[name])
        spec = replace(
            self._spec(best.request, partition, best.gpu_type),
            set_by={name: limits[name].set_by for name in changed},
            whole_node=best.partition.exclusive,
        )
        return self._past_the_filter(job, spec, best.gpu_type, [best, *usable])

    def _kinds(self, partition: Partition, gpus: int) -> list[str | None]:
        """Return the types of GPU to try in a partition. None stands for any."""
        if gpus and self.cluster.gpu_type:
            return [*split_commas(self.cluster.gpu_type)]
        kinds = sorted({kind for node in partition.nodes for kind in node.gpus}) if gpus else []
        return [kind or None for kind in kinds] if any(map(hardware.slice_gb, kinds)) else [None]

    def _candidates(self, job: Job, keys: Placement) -> list[Candidate]:
        """Return a candidate for each allowed partition and type of GPU, the best first."""
        named, listed, gpus = split_commas(keys.partition), self._nodelist(keys), job.request.gpus
        own_gpus, found = arguments.user_sets("gres", keys), []
        for partition in self.partitions:
            if partition.name in named if named else not partition.hidden:
                nodes = [node for node in partition.nodes if node.has(keys.constraint)]
                nodes = [node for node in nodes if node.name in listed or not listed]
                nodes = [node for node in nodes if node.gpus or not own_gpus]
                for kind in [None] if own_gpus else self._kinds(partition, gpus):
                    if having := [node for node in nodes if not kind or node.gpus_of(kind)]:
                        found.append(
                            candidate(job, partition, having, kind, self.cluster, self.accounts)
                        )
        return sorted(
            found,
            key=lambda each: (
                len(each.insufficient),
                bool(each.barred),
                *self._drawbacks(job, each),
                each.partition.name not in split_commas(self.cluster.partition),
                each.partition.has_gpus != bool(gpus),
                -each.request.minutes,
                -each.request.mem_mb,
                -each.request.gpus,
                not each.partition.default,
            ),
        )

    def _drawbacks(self, job: Job, each: Candidate) -> tuple[float, ...]:
        """Return what speaks against a candidate, the gravest first."""
        slice_gb = hardware.slice_gb(each.gpu_type) * (not self.cluster.gpu_type)
        return (
            not each.partition.up,
            each.doubtful,
            self._takes_too_few(each),
            job.resumable and each.request.minutes < min(job.request.minutes, _USEFUL_PART_MINUTES),
            each.partition.exclusive,
            bool(each.raised),
            slice_gb and 1 / slice_gb,
        )

    def _best(self, usable: list[Candidate]) -> Candidate:
        """Return the first candidate that Slurm accepts, with the type of GPU that starts first.

        Only Slurm knows where this user may run, and which type of GPU will be free first.
        """

        def start(each: Candidate) -> slurm.Start | None:
            spec = self._spec(each.request, each.partition.name, each.gpu_type)
            return said if isinstance(said := self.test_start(*spec.arguments), tuple) else None

        first = next(filter(start, usable), usable[0])
        rivals = [
            each
            for each in (usable if self.cluster.gpu_type else [])
            if each.gpu_type and each.request == first.request and start(each)
            if each.partition.exclusive <= first.partition.exclusive
            if self._takes_too_few(each) <= self._takes_too_few(first)
        ]
        return min(rivals, key=lambda each: (start(each) or _SOME_DAY).when, default=first)

    def _past_the_filter(
        self, job: Job, spec: JobSpec, gpu_type: str | None, usable: list[Candidate]
    ) -> JobSpec:
        """Return a spec that the site's own submit filter accepts, or else `spec` as it is.

        Such a filter may choose the partition itself, and may refuse jobs that are small or short.
        """
        said = self.test_start(*spec.arguments)
        if not isinstance(said, slurm.Refused) or str(said) in self._incurable:
            return spec
        unusable = {e.name for e in self.partitions} - {e.partition.name for e in usable}

        def accepts(partition: str, request: Request) -> bool:
            start = self.test_start(*self._spec(request, partition, gpu_type).arguments)
            if isinstance(start, slurm.Refused) or partition or not spec.partition:
                return not isinstance(start, slurm.Refused)
            # With no partition named, the job may only have fallen into a default that is unfit.
            about_partitions = "partition" in str(said).lower() or self._routes_jobs
            return start.partition not in unusable if start.partition else about_partitions

        limits = {name: each.amount for name, each in usable[0].most.items()} if usable else {}
        most = {name: limits.get(name, math.inf) for name in vars(spec.request).keys() - job.own}
        for partition in self._partitions_to_try(spec, str(said)):
            test = partial(accepts, partition)
            least = {} if test(spec.request) else minimums.search(spec.request, most, test)
            if least is not None:
                self._routes_jobs |= partition != spec.partition
                accepted = self._spec(minimums.at_least(spec.request, least), partition, gpu_type)
                set_by = spec.set_by | dict.fromkeys(least, "the site's rules")
                whole_node = spec.whole_node and bool(partition)
                return replace(accepted, set_by=set_by, whole_node=whole_node)
        self._incurable.add(str(said))
        return spec

    def _partitions_to_try(self, spec: JobSpec, said: str) -> list[str]:
        if self.cluster.placement(spec.request.gpus).partition or _NO_ACCESS.search(said):
            return [spec.partition]
        return [""] if self._routes_jobs else list(dict.fromkeys([spec.partition, ""]))

    def _why_not(self, job: Job, keys: Placement, candidates: list[Candidate]) -> UserError:
        """Return the error for a job that no candidate can run."""
        if candidates and not candidates[0].insufficient:
            return refusal.barred(job, candidates[0], self.partitions)
        if candidates:
            alike = (each for each in candidates if each.insufficient == candidates[0].insufficient)
            nearest = max(alike, key=lambda each: each.most[each.insufficient[0]].amount)
            return refusal.too_large(job, nearest, self.partitions)
        wishes = {
            "partition": ",".join(keys.partition),
            "constraint": keys.constraint or "",
            "nodelist": ",".join(keys.nodelist),
            "gpu_type": ",".join(self.cluster.gpu_type) if job.request.gpus else "",
            "sbatch": " ".join(keys.sbatch) if arguments.user_sets("gres", keys) else "",
        }
        return refusal.no_node(job, wishes, self.partitions)

    def _nodelist(self, keys: Placement) -> set[str]:
        """Return the names of the nodes in the `nodelist` key, with ranges expanded."""
        written = ",".join(keys.nodelist)
        if "[" not in written:
            return set(split_commas(keys.nodelist))
        return set(slurm.ask_if_offered("scontrol", "show", "hostnames", written) or [written])

    def _spec(self, request: Request, partition: str, gpu_type: str | None) -> JobSpec:
        """Return the spec that asks for this request in this partition, on this type of GPU."""
        keys = self.cluster.placement(request.gpus)
        inside = (p for p in self.partitions if p.name in partition.split(",") or not partition)
        nodes = [node for each in inside for node in each.nodes]
        has_memory = any(node.mem_mb for node in nodes) or not nodes
        memory = self.cluster.memory if has_memory else "none"
        words = arguments.for_request(request, keys, partition, gpu_type, memory)
        listed = self._nodelist(keys)
        # Before Slurm 23.02, --nodelist asks for every node that it names.
        if listed and (len(listed) <= request.nodes or not nodes):
            words.append(f"--nodelist={','.join(keys.nodelist)}")
        else:
            unusable = {n.name for n in nodes if hardware.why_unusable(n, request, self.cluster)}
            unlisted = {node.name for node in nodes} - listed if listed else set()
            words += [f"--exclude={','.join(sorted(out))}"] if (out := unusable | unlisted) else []
        return JobSpec(partition, request, [*words, *keys.sbatch])
