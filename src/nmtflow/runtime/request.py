"""This module defines a job's request for resources, and the estimate behind it."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Request:
    """A request is what a job asks the cluster for. Threads, memory and GPUs are per node."""

    threads: int
    mem_mb: int
    minutes: int
    gpus: int = 0
    nodes: int = 1

    @property
    def resources(self) -> dict[str, int]:
        """Return the figures under the names by which `--set-resources` overrides them."""
        return {
            "mem_mb": self.mem_mb,
            "runtime": self.minutes,
            "gpu": self.gpus,
            "nodes": self.nodes,
        }


@dataclass(frozen=True)
class Estimate:
    """An estimate is what a job is expected to need, with the request that follows from that."""

    request: Request
    """The request includes a safety margin."""
    least_mb: int
    """This is the expected use. The request may shrink to it in order to fit a partition."""
    least_minutes: int
    source: str = "formula"
    """This says in a few words where the figures come from, for `nmtflow plan`."""
    raised: dict[str, str] = field(default_factory=dict, hash=False)
    """For each field of the request that is above what the estimate gives, this says why."""
    work: dict[str, str] | None = field(default=None, hash=False)
    """For memory and for time, this is a digest that is equal for jobs that need the same."""
    basis: object = None
    """This is what the history needs to know about the estimate, as JSON. The job records it."""


LEAST = {"mem_mb": "least_mb", "minutes": "least_minutes"}
"""The field of an estimate that says how far each field of its request may shrink."""
UNITS = {
    "threads": "CPUs",
    "mem_mb": "MB",
    "minutes": "minutes",
    "gpus": "GPUs a node",
    "nodes": "nodes",
}
