"""This module defines a job's request for resources, and the estimate behind it."""

from dataclasses import dataclass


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
    basis: object = None
    """This is what the history needs to know about the estimate, as JSON. The job records it."""
