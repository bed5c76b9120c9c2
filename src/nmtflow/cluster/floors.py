"""Raises small requests to the floors `cluster.min_memory` and `cluster.min_minutes`.

Under cgroups a job is also charged for file cache, and Python's start from a cold network file
system can take minutes. No scheduler starts a job sooner for being smaller than the floors.
"""

from dataclasses import replace

from nmtflow.config.cluster import FLOORS, Cluster
from nmtflow.runtime.request import Estimate


def raised(estimate: Estimate, cluster: Cluster) -> Estimate:
    """Return the estimate with its floors. Like a margin, they may shrink to fit a partition."""
    floors = {field: getattr(cluster, key) for field, key in FLOORS.items()}
    higher = {name: n for name, n in floors.items() if n > getattr(estimate.request, name)}
    why = {name: f"cluster.{FLOORS[name]}" for name in higher}
    return replace(estimate, request=replace(estimate.request, **higher), raised=why)
