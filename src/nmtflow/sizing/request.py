"""One job's request, and the estimate behind it."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Request:
    """Threads, memory and GPUs are per node."""

    threads: int
    mem_mb: int
    minutes: int
    gpus: int = 0
    nodes: int = 1

    @property
    def resources(self) -> dict[str, int]:
        """Under the names by which users override them with `--set-resources`."""
        return {
            "mem_mb": self.mem_mb,
            "runtime": self.minutes,
            "gpu": self.gpus,
            "nodes": self.nodes,
        }


@dataclass(frozen=True)
class Estimate:
    request: Request
    """With a margin."""
    least_mb: int
    """What the job is expected to use. The margin may shrink to this, to fit a partition."""
    least_minutes: int
    source: str = "formula"
    """Where the figures come from, in a few words, for `nmtflow plan`."""
    basis: object = None
    """Whatever the history needs to know of the estimate, as JSON. The job records it."""
