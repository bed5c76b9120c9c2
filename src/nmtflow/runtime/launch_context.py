"""Tells a training about its allocation, through an environment variable."""

import json
import os
from dataclasses import asdict, dataclass
from typing import Self

_VARIABLE = "NMTFLOW_SEAT"  # Jobs that the first release queued set it by this name.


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
