"""A job's request for resources, the estimate behind it, and what it is told of its allocation."""

import json
import os
from dataclasses import asdict, dataclass, field
from typing import Self

LEAST = {"mem_mb": "least_mb", "minutes": "least_minutes"}
"""The field of an estimate that says how far each field of its request may shrink."""
UNITS = {
    "threads": "CPUs",
    "mem_mb": "MB",
    "minutes": "minutes",
    "gpus": "GPUs a node",
    "nodes": "nodes",
}

_VARIABLE = "NMTFLOW_ALLOCATION"


@dataclass(frozen=True)
class Request:
    """What a job asks the cluster for. Threads, memory and GPUs are per node."""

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
    """What a job is expected to need, with the request that follows from that."""

    request: Request
    """The request includes a safety margin."""
    least_mb: int
    """The expected use. The request may shrink to it in order to fit a partition."""
    least_minutes: int
    source: str = "formula"
    """This says in a few words where the figures come from, for `nmtflow plan`."""
    raised: dict[str, str] = field(default_factory=dict, hash=False)
    """For each field of the request that is above what the estimate gives, this says why."""
    work: dict[str, str] | None = field(default=None, hash=False)
    """For memory and for time, this is a digest that is equal for jobs that need the same."""
    basis: object = None
    """What the history needs to know about the estimate, as JSON. The job records it."""


@dataclass(frozen=True)
class LaunchContext:
    """All that a training knows of where it runs. Whoever starts it on a cluster sets this."""

    deadline: float | None = None
    """When the job will be killed, in seconds since 1970."""
    node: int = 0
    """The rank of this node among the training's nodes."""
    address: str | None = None
    """With several nodes, the HOST:PORT at which node 0 is to wait for the others."""

    @classmethod
    def given(cls) -> Self:
        """Return the context that this process was started with."""
        return cls(**json.loads(os.environ.get(_VARIABLE, "{}")))

    def variables(self) -> dict[str, str]:
        """Return the environment variables that hand this context to a training."""
        return {_VARIABLE: json.dumps(asdict(self))}
