"""Applies the user's `cluster` keys to what the cluster offers, and finds what it would refuse."""

import copy
import math
import os
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

from nmtflow.cluster import sbatch, slurm
from nmtflow.cluster.job import Job, JobSpec
from nmtflow.cluster.partitions import Accounts, Partition, offered_accounts, offered_partitions
from nmtflow.cluster.placement import (
    Candidate,
    candidate,
    refused_by_partition,
    refused_by_slurm,
    refused_for_nodes,
    refused_for_size,
    slice_gb,
    unknown_partition,
    unknown_value,
    why_unusable,
)
from nmtflow.cluster.sbatch import SOME_DAY, SubmitFilter, at_least
from nmtflow.config.cluster import Cluster, Placement
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.request import Request

# A training fits any time limit, but in shorter parts than these it would mostly wait in the queue.
_USEFUL_PART_MINUTES = 240
_RECOVERY_JOBS = 2  # One, and the successor that it queues.


def split_commas(names: list[str]) -> list[str]:
    """Return the names with each comma-separated item split into its parts."""
    return [name for several in names for name in several.split(",")]


class Site:
    """A site is one cluster together with the user's `cluster` keys. It resolves requests."""

    def __init__(self, cluster: Cluster, check: bool, known: Accounts | None = None) -> None:
        """Keep the settings. Slurm is asked only when an answer is first needed.

        Without `check`, a job that fits nowhere is left for Slurm to refuse or to keep waiting.
        `known` is used where accounting does not answer, as on many compute nodes.
        """
        self.cluster, self.check, self._known = cluster, check, known
        self.filter = SubmitFilter()
        self.jobs_to_queue = 1
        """A partition that cannot take this many is avoided."""
        self._specs: dict[object, JobSpec] = {}
        self._routed_by_gpus: set[int] = set()

    @cached_property
    def partitions(self) -> list[Partition]:
        return offered_partitions()

    @cached_property
    def accounts(self) -> Accounts:
        offered = offered_accounts()
        return offered if offered.qos else self._known or offered

    @cached_property
    def _queued_in(self) -> Counter[str]:
        live = (job.partition for job in slurm.queue(os.getuid()) if job.live)
        return Counter(split_commas(list(live)))

    def job_limit(self, name: str, gpus: int) -> tuple[float, str]:
        """Return how many jobs the user may queue in a partition, and what sets that."""
        keys = self.cluster.placement(gpus)
        for partition in (each for each in self.partitions if each.name == name):
            for limit_set in self.accounts.limit_sets(*sbatch.charged(keys), partition):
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

    def beside(self, spec: JobSpec) -> "Site":
        """Return this site with keys that send a job to the GPUs that another job may get."""
        keys = self.cluster.gpu.model_copy(
            update={"partition": [spec.partition] * bool(spec.partition)}
        )
        kinds = [spec.gpu_type] if spec.gpu_type else []
        other = copy.copy(self)  # It keeps what Slurm has answered.
        cluster = self.cluster.model_copy(update={"gpu": keys, "gpu_type": kinds})
        vars(other).update(cluster=cluster, check=True, _specs={})
        return other

    def objection(self, spec: JobSpec) -> slurm.Refused | None:
        """Return the words with which Slurm would refuse the job, if it would."""
        if isinstance(said := self.filter.start(*spec.arguments), slurm.Refused):
            return said
        if self.partitions:  # `candidate` has held the request against them.
            return None
        keys = self.cluster.placement(spec.request.gpus)
        smallest = sbatch.for_request(Request(1, 1, 1), keys, spec.partition, None, "none")
        return self.filter.too_large(spec.arguments, smallest)

    def _resolve(self, job: Job) -> JobSpec:
        keys = self.cluster.placement(job.request.gpus)
        # Once the site has routed such a job, there is no need to try every partition again.
        if job.request.gpus in self._routed_by_gpus and (spec := self._routed(job, keys)):
            return spec
        named, candidates = split_commas(keys.partition), self._candidates(job, keys)
        if usable := [each for each in candidates if each.usable]:
            best = self._best(usable)
            partition = self._as_good_as(job, best, usable, named)
            others = (self._accepted(job, each, each.partition.name) for each in usable)
            return (
                self._accepted(job, best, partition)
                or self._routed(job, keys)
                or next(filter(None, others), None)
                or self._placed(job, best, partition)
            )
        if spec := self._routed(job, keys):
            return spec
        if self.check and self.partitions:
            raise self._why_not(job, keys, candidates)
        partition = ",".join(named) or next((each.partition.name for each in candidates), "")
        return self._accepted(job, None, partition) or self._placed(job, None, partition)

    def _as_good_as(
        self, job: Job, best: Candidate, usable: list[Candidate], named: list[str]
    ) -> str:
        """Return the best partition, together with those of the user's list that are no worse."""
        names = {
            each.partition.name
            for each in (usable if named else [])
            if (each.request, each.gpu_type) == (best.request, best.gpu_type)
            if self._drawbacks(job, each) <= self._drawbacks(job, best)
            if self._start(each) or not self._start(best)
        }
        return ",".join(name for name in named if name in names) or best.partition.name

    def _placed(
        self, job: Job, place: Candidate | None, partition: str, request: Request | None = None
    ) -> JobSpec:
        """Return the job's spec for a candidate, or for none where no partition is known to fit.

        `request` is given if the site's submit filter may want more than the candidate has.
        """
        if not place:
            kind = next(iter(split_commas(self.cluster.gpu_type)), None)
            fitted, limits = job.request, {}
        else:
            kind, fitted, limits = place.gpu_type, place.request, place.most | place.raised
        asked, given = vars(job.request), vars(request := request or fitted)
        set_by = {
            name: limits[name].set_by if amount == vars(fitted)[name] else "the site's rules"
            for name, amount in given.items()
            if amount != asked[name]
        }
        whole_node = bool(place and partition and place.partition.exclusive)
        return replace(self._spec(request, partition, kind), set_by=set_by, whole_node=whole_node)

    def _accepted(self, job: Job, place: Candidate | None, partition: str) -> JobSpec | None:
        """Return that spec, raised to the minimums of the site's filter, if Slurm accepts it."""
        spec_for = partial(self._placed, job, place, partition)
        request = place.request if place else job.request
        limits = {name: limit.amount for name, limit in place.most.items()} if place else {}
        most = {name: limits.get(name, math.inf) for name in vars(request).keys() - job.own}
        least = self.filter.minimums(request, partition, most, lambda r: spec_for(r).arguments)
        return None if least is None else spec_for(at_least(request, least))

    def _routed(self, job: Job, keys: Placement) -> JobSpec | None:
        """Return a spec that names no partition, if the site insists on choosing it.

        Such a site may send the job to a hidden partition, and give it the QOS needed there.
        """
        if keys.partition:
            return None
        places = self._candidates(job, keys, with_hidden=True)
        place = min(
            (each for each in places if each.usable or each.only_denied),
            key=lambda e: (self._as_a_slice(e), -e.request.minutes, -e.request.mem_mb),
            default=None,
        )
        if not (place and (spec := self._accepted(job, place, ""))):
            return None
        default = next((each for each in self.partitions if each.default), place.partition)
        if not self.filter.routes(spec.arguments, default.name):
            return None
        self._routed_by_gpus.add(job.request.gpus)
        return spec

    def _kinds(self, partition: Partition, gpus: int, keys: Placement) -> list[str | None]:
        """Return the types of GPU to try in a partition. None stands for any."""
        if sbatch.user_sets("gres", keys):
            return [sbatch.users_gpu_type(keys)]
        if gpus and self.cluster.gpu_type:
            return [*split_commas(self.cluster.gpu_type)]
        kinds = sorted({kind for node in partition.nodes for kind in node.gpus}) if gpus else []
        return [kind or None for kind in kinds] if any(map(slice_gb, kinds)) else [None]

    def _candidates(self, job: Job, keys: Placement, with_hidden: bool = False) -> list[Candidate]:
        """Return a candidate for each allowed partition and type of GPU, the best first."""
        named, listed, gpus = split_commas(keys.partition), self.nodelist(keys), job.request.gpus
        own_gpus, found = sbatch.user_sets("gres", keys), []
        with_hidden |= all(each.hidden for each in self.partitions)
        for partition in self.partitions:
            if partition.name in named if named else with_hidden or not partition.hidden:
                nodes = [node for node in partition.nodes if node.has(keys.constraint)]
                nodes = [node for node in nodes if node.name in listed or not listed]
                nodes = [node for node in nodes if node.gpus or not own_gpus]
                for kind in self._kinds(partition, gpus, keys):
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
        return (
            not each.partition.up,
            each.doubtful,
            self._takes_too_few(each),
            job.resumable and each.request.minutes < min(job.request.minutes, _USEFUL_PART_MINUTES),
            each.partition.exclusive,
            bool(each.raised),
            self._as_a_slice(each),
        )

    def _as_a_slice(self, each: Candidate) -> float:
        """Return 0 for whole GPUs and those that the user chose, and more for smaller slices."""
        gigabytes = slice_gb(each.gpu_type)
        return 1 / gigabytes if gigabytes and not self.cluster.gpu_type else 0

    def _start(self, each: Candidate) -> slurm.Start | None:
        """Return when Slurm would start the job in this candidate, or None if it refuses."""
        spec = self._spec(each.request, each.partition.name, each.gpu_type)
        return said if isinstance(said := self.filter.start(*spec.arguments), tuple) else None

    def _best(self, usable: list[Candidate]) -> Candidate:
        """Return the first candidate that Slurm accepts, with the type of GPU that starts first.

        Only Slurm knows where this user may run, and which type of GPU will be free first.
        """
        first = next(filter(self._start, usable), usable[0])
        rivals = [
            each
            for each in (usable if self.cluster.gpu_type else [])
            if each.gpu_type and each.request == first.request and self._start(each)
            if each.partition.exclusive <= first.partition.exclusive
            if self._takes_too_few(each) <= self._takes_too_few(first)
        ]
        return min(rivals, key=lambda each: (self._start(each) or SOME_DAY).when, default=first)

    def _why_not(self, job: Job, keys: Placement, candidates: list[Candidate]) -> UserError:
        """Return the error for a job that no candidate can run."""
        if candidates and not candidates[0].insufficient:
            return refused_by_partition(job, candidates[0], self.partitions)
        if candidates:
            alike = (each for each in candidates if each.insufficient == candidates[0].insufficient)
            nearest = max(alike, key=lambda each: each.most[each.insufficient[0]].amount)
            return refused_for_size(job, nearest, self.partitions)
        wishes = {
            "partition": ",".join(keys.partition),
            "constraint": keys.constraint or "",
            "nodelist": ",".join(keys.nodelist),
            "gpu_type": ",".join(self.cluster.gpu_type) if job.request.gpus else "",
            "sbatch": " ".join(keys.sbatch) if sbatch.user_sets("gres", keys) else "",
        }
        return refused_for_nodes(job, wishes, self.partitions)

    def _hosts(self, written: str) -> set[str]:
        """Return the names in a list of nodes, with ranges expanded."""
        if "[" not in written:
            return set(filter(None, written.split(",")))
        return set(slurm.ask_if_offered("scontrol", "show", "hostnames", written) or [written])

    def nodelist(self, keys: Placement) -> set[str]:
        return self._hosts(",".join(keys.nodelist))

    def excluded(self, spec: JobSpec) -> set[str]:
        return self._hosts(sbatch.obeyed(spec.arguments).get("--exclude", ""))

    def _spec(self, request: Request, partition: str, gpu_type: str | None) -> JobSpec:
        """Return the spec that asks for this request in this partition, on this type of GPU."""
        keys = self.cluster.placement(request.gpus)
        inside = (p for p in self.partitions if p.name in partition.split(",") or not partition)
        nodes = [node for each in inside for node in each.nodes]
        has_memory = any(node.mem_mb for node in nodes) or not nodes
        memory = self.cluster.memory if has_memory else "none"
        words = sbatch.for_request(request, keys, partition, gpu_type, memory)
        listed = self.nodelist(keys)
        # Before Slurm 23.02, --nodelist asks for every node that it names.
        if listed and (len(listed) <= request.nodes or not nodes):
            words.append(f"--nodelist={','.join(keys.nodelist)}")
        else:
            unusable = {n.name for n in nodes if why_unusable(n, request, self.cluster)}
            unlisted = {node.name for node in nodes} - listed if listed else set()
            words += [f"--exclude={','.join(sorted(out))}"] if (out := unusable | unlisted) else []
        return JobSpec(partition, request, sbatch.with_the_users(words, keys), gpu_type=gpu_type)


def _key(site: Site, gpus: int, name: str) -> str:
    return f"gpu.{name}" if gpus and name in site.cluster.gpu.model_fields_set else name


def unknown_places(site: Site, gpus: int) -> list[UserError]:
    """Return an error for each partition or type of GPU that the keys name and the site lacks."""
    if not site.partitions:
        return []
    offered = {each.name for each in site.partitions}
    found = [
        unknown_partition(_key(site, gpus, "partition"), name, site.partitions)
        for name in split_commas(site.cluster.placement(gpus).partition)
        if name not in offered
    ]
    kinds = {kind for each in site.partitions for node in each.nodes for kind in node.gpus}
    wanted = split_commas(site.cluster.gpu_type)
    # A list may serve several clusters, so one type that is here will do.
    if gpus and wanted and not kinds & {*wanted}:
        found.append(unknown_value("gpu_type", wanted[0], sorted(kinds - {""})))
    return found


def _unknown_accounts(site: Site, gpus: int) -> Iterator[UserError]:
    """Yield an error for an account or a QOS that is not the user's.

    Slurm itself is asked too, since a site may keep lists of accounts and not enforce them.
    """
    keys, accounts = site.cluster.placement(gpus), site.accounts
    if not accounts.names():
        return
    account = [f"--account={keys.account}"] if keys.account else []
    if keys.account and keys.account.lower() not in accounts.names():
        if not site.filter.accepts(*account):
            yield unknown_value(_key(site, gpus, "account"), keys.account, accounts.names())
    elif keys.qos and keys.qos.lower() not in (allowed := accounts.qos_of(keys.account)):
        whose = f"Each account has its own; yours are: {', '.join(accounts.names())}. "
        if not site.filter.accepts(f"--qos={keys.qos}", *account):
            yield unknown_value(_key(site, gpus, "qos"), keys.qos, allowed, whose)


def violations(site: Site, jobs: list[Job]) -> list[UserError]:
    """Return one error for each cause of refusal, however many jobs that cause stops."""
    found: dict[str, UserError] = {}
    site.jobs_to_queue = len(jobs)
    for on_gpu in sorted({bool(job.request.gpus) for job in jobs}):
        no_place = unknown_places(site, on_gpu)
        misnamed = [*no_place, *_unknown_accounts(site, on_gpu)]
        found |= {str(error): error for error in misnamed}
        # Without its partition or its type of GPU, there is nothing to hold a request against.
        if no_place:
            continue
        for job in (job for job in jobs if bool(job.request.gpus) == on_gpu):
            try:
                spec = site.resolve(job)
            except UserError as error:
                found.setdefault(str(error).replace(job.shown, job.rule), error)
                continue
            if not misnamed and (said := site.objection(spec)):
                found.setdefault(str(said), refused_by_slurm(job.shown, str(said), spec.arguments))
    return list(found.values())
