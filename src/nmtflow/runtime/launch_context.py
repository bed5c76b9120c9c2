"""All that a training is told of where it runs. Whoever starts it on a cluster sets this."""

import json
import os
from dataclasses import asdict, dataclass
from typing import Self

_VARIABLE = "NMTFLOW_SEAT"


@dataclass(frozen=True)
class LaunchContext:
    deadline: float | None = None
    """When the job will be killed, in seconds since 1970."""
    node: int = 0
    address: str | None = None
    """With several nodes, the HOST:PORT at which node 0 is to wait for the others."""

    @classmethod
    def given(cls) -> Self:
        return cls(**json.loads(os.environ.get(_VARIABLE, "{}")))

    def variables(self) -> dict[str, str]:
        return {_VARIABLE: json.dumps(asdict(self))}
