"""This module finds every reason for the cluster to refuse a run, before anything is queued."""

from collections.abc import Iterator

from nmtflow.cluster import refusal
from nmtflow.cluster.job import Job
from nmtflow.cluster.site import Site, split_commas
from nmtflow.runtime.errors import UserError


def _unknown_names(site: Site, gpus: int) -> Iterator[UserError]:
    """Yield an error for each partition, type of GPU, account or QOS that is not offered."""
    keys, accounts = site.cluster.placement(gpus), site.accounts

    def key(name: str) -> str:
        return f"gpu.{name}" if gpus and name in site.cluster.gpu.model_fields_set else name

    def refused(*arguments: str) -> bool:
        """Ask Slurm itself, since a site may keep lists of accounts and not enforce them."""
        return not site.filter.accepts(*arguments)

    if site.partitions:
        for name in split_commas(keys.partition):
            if name not in (each.name for each in site.partitions):
                yield refusal.unknown_partition(key("partition"), name, site.partitions)
        kinds = {kind for each in site.partitions for node in each.nodes for kind in node.gpus}
        wanted = split_commas(site.cluster.gpu_type)
        # A list may serve several clusters, so one type that is here will do.
        if gpus and wanted and not kinds & {*wanted}:
            yield refusal.unknown("gpu_type", wanted[0], sorted(kinds - {""}))
    if not accounts.names():
        return
    if keys.account and keys.account.lower() not in accounts.names():
        if refused(f"--account={keys.account}"):
            yield refusal.unknown(key("account"), keys.account, accounts.names())
    elif keys.qos and keys.qos.lower() not in (allowed := accounts.qos_of(keys.account)):
        whose = f"Each account has its own; yours are: {', '.join(accounts.names())}. "
        if refused(f"--qos={keys.qos}", *([f"--account={keys.account}"] if keys.account else [])):
            yield refusal.unknown(key("qos"), keys.qos, allowed, whose)


def violations(site: Site, jobs: list[Job]) -> list[UserError]:
    """Return one error for each cause of refusal, however many jobs that cause stops."""
    found: dict[str, UserError] = {}
    site.jobs_to_queue = len(jobs)
    for on_gpu in sorted({bool(job.request.gpus) for job in jobs}):
        misnamed = {str(error): error for error in _unknown_names(site, on_gpu)}
        found |= misnamed
        # Without its partition or its type of GPU, there is nothing to hold a request against.
        if any("partition" in words or "gpu_type" in words for words in misnamed):
            continue
        for job in (job for job in jobs if bool(job.request.gpus) == on_gpu):
            try:
                spec = site.resolve(job)
            except UserError as error:
                found.setdefault(str(error).replace(job.shown, job.rule), error)
                continue
            if not misnamed and (said := site.objection(spec)):
                found.setdefault(str(said), refusal.by_slurm(job.shown, str(said), spec.arguments))
    return list(found.values())
