"""Finds out which GPUs a job may get, from Slurm and from earlier trials."""

from collections.abc import Collection, Iterator

from nmtflow.cluster import sbatch, slurm
from nmtflow.cluster.job import Job, JobSpec
from nmtflow.cluster.placement import gpu_gigabytes, slice_gb
from nmtflow.cluster.site import Site, split_commas, unknown_places
from nmtflow.config.cluster import Cluster
from nmtflow.runtime import cuda
from nmtflow.runtime.cuda import Gpu, Verdict
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest
from nmtflow.runtime.request import Estimate, Request

_SMALL_TRAINING = Estimate(Request(1, 1024, 10, gpus=1), least_mb=1, least_minutes=1)


def possible_nodes(spec: JobSpec, site: Site) -> Iterator[tuple[set[str], Collection[str]]]:
    """Yield the types of GPU and the features of each node that a job may get."""
    keys, places = site.cluster.placement(gpus=1), spec.partition.split(",")
    # Of several types that the user lists, the next submission may choose another.
    listed = [] if sbatch.user_sets("gres", keys) else split_commas(site.cluster.gpu_type)
    kinds = {*listed, *filter(None, [spec.gpu_type])}
    allowed, excluded = site.nodelist(keys), site.excluded(spec)
    possible = (each for each in site.partitions if each.name in places or places == [""])
    for node in (node for each in possible for node in each.nodes):
        types = kinds & {*node.gpus} if kinds else {*node.gpus}
        is_allowed = node.name not in excluded and (node.name in allowed or not allowed)
        if types and is_allowed and node.has(keys.constraint):
            yield types, node.features


def place_of(spec: JobSpec, site: Site) -> str:
    """Return a digest that is equal for jobs which may get the same GPUs."""
    keys = site.cluster.placement(gpus=1)
    chosen = [spec.partition, spec.gpu_type, keys.constraint, keys.nodelist]
    return digest([slurm.cluster_name(), chosen, sorted(site.excluded(spec))])


def _by_names(kind: str, features: Collection[str]) -> Gpu | None:
    """Return the GPU that its type stands for, or else one of its node's features."""
    name = next(filter(cuda.card_in, [kind, *sorted(features)]), "")
    if slice_gb(kind) and name != kind:
        name = f"{name} {kind}".strip()
    return cuda.named(name, 1024 * gpu_gigabytes(kind, features)) if name else None


def possible_gpus(spec: JobSpec, site: Site, verdicts: list[Verdict]) -> set[Gpu]:
    """Return the GPUs that a job may get, as far as they are known. `verdicts` are oldest first."""
    nodes = list(possible_nodes(spec, site)) or [({spec.gpu_type or ""}, ())]
    found = {_by_names(kind, features) for kinds, features in nodes for kind in kinds}
    place = place_of(spec, site)
    seen = {v.gpu.name: v.gpu for v in verdicts if v.gpu and v.question.place == place}
    return {*filter(None, found), *seen.values()}


def has_gpus(cluster: Cluster) -> bool:
    """Return whether Slurm could give this user's training a GPU, under these `cluster` keys.

    A partition or a type of GPU that the keys misname counts as one, so that the checks report the
    mistake, and the model is not trained on CPUs in silence.
    """
    site = Site(cluster, check=True)
    if site.partitions and not any(each.has_gpus for each in site.partitions):
        return False
    if unknown_places(site, gpus=1):
        return True
    try:
        spec = site.resolve(Job.sized("train", _SMALL_TRAINING))
    except slurm.SlurmUnavailable:
        raise
    except UserError:
        return False
    # Where a site keeps its partitions private, only sbatch can tell.
    return bool(site.partitions) or not site.objection(spec)


def least_gigabytes(cluster: Cluster) -> int:
    """Return the memory of the smallest GPU that a training may get, or 0 if none is known."""
    site = Site(cluster, check=False)
    try:
        nodes = list(possible_nodes(site.resolve(Job.sized("train", _SMALL_TRAINING)), site))
    except slurm.SlurmUnavailable:
        raise
    except UserError:  # The checks report that.
        return 0
    sizes = (gpu_gigabytes(kind, features) for kinds, features in nodes for kind in kinds)
    return min(filter(None, sizes), default=0)
