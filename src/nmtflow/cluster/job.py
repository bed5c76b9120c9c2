"""One step of a run, as the cluster sees it."""

from pathlib import Path

from pydantic import BaseModel

from nmtflow.sizing.request import Estimate, Request


class Job(BaseModel, frozen=True):
    rule: str
    name: str
    """No other job of the run has it."""
    command: str
    log: Path
    request: Request
    estimate: Estimate
    own: frozenset[str] = frozenset()
    """The fields of `request` that are the user's own figures, and so are never shrunk."""
    resumable: bool = False
    """It stops before its time limit with EX_TEMPFAIL, and goes on when it is run again."""
    reads: frozenset[str] = frozenset()
    writes: frozenset[str] = frozenset()
    after: tuple[str, ...] = ()
    """The jobs that make what it reads."""
    work: str = ""
    """A digest of all that decides its outputs. Requests and `cluster` keys are not in it."""
    manner: str = ""
    """A digest of its command, without the figures that the history may change."""
    array: str | None = None
    """Jobs that name the same array are queued as one, if their requests agree."""
    owners: frozenset[str] = frozenset()
    """The experiments that it belongs to by name. Others may need it through `after`."""
    sweep: str | None = None
    usage: Path | None = None
    progress: Path | None = None

    @property
    def own_figures(self) -> dict[str, int]:
        return {field: getattr(self.request, field) for field in sorted(self.own)}

    def least(self, field: str) -> int:
        """How far a field of the request may shrink to fit."""
        asked: int = getattr(self.request, field)
        floors = {
            "mem_mb": self.estimate.least_mb,
            "minutes": 1 if self.resumable else self.estimate.least_minutes,
            "threads": max(1, self.request.gpus),
        }
        return asked if field in self.own else min(asked, floors.get(field, asked))
