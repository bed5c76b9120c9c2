"""One step of a run, as the cluster sees it."""

from dataclasses import dataclass
from pathlib import Path

from nmtflow.sizing.request import Request


@dataclass(frozen=True, eq=False)
class Job:
    rule: str
    name: str
    command: str
    request: Request
    log: Path
    reads: frozenset[str]
    writes: frozenset[str]
    work: str
    """A digest of all that decides its outputs. Requests and `cluster` keys are not in it."""
    after: tuple["Job", ...]
    """The jobs of this run that must succeed first."""

    @property
    def slot(self) -> str:
        """Names this step of this output folder, whatever its settings."""
        return str(self.log.with_name(self.name))
