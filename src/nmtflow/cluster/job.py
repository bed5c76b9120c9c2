"""This module describes a job, which is one run of a workflow step, as the cluster sees it."""

from pathlib import Path

from pydantic import BaseModel

from nmtflow.runtime.request import Estimate, Request


class Job(BaseModel, frozen=True):
    """A job is a shell command with its files and its request.

    Jobs are stored in the ledger, so the fields must keep their names.
    """

    rule: str
    name: str
    """The name is unique within the run."""
    title: str = ""
    """This is shown in place of a name that holds a digest."""
    command: str
    log: Path
    request: Request
    estimate: Estimate
    own: frozenset[str] = frozenset()
    """The user set these fields of `request`, so they are never lowered to fit a partition."""
    resumable: bool = False
    """If true, it exits with EX_TEMPFAIL before its time limit, and resumes when run again."""
    reads: frozenset[str] = frozenset()
    writes: frozenset[str] = frozenset()
    after: tuple[str, ...] = ()
    """These are the names of the jobs that write what this job reads."""
    work: str = ""
    """This digest covers all that decides the outputs, and so no request or `cluster` key."""
    manner: str = ""
    """This digest covers the command, except for the figures that the history may change."""
    array: str | None = None
    """Jobs that name the same array are queued as one job array, if their requests agree."""
    owners: frozenset[str] = frozenset()
    """These experiments own the job by name. Others may need it through their jobs' `after`."""
    sweep: str | None = None
    gathers: bool = False
    """If true, it reads the results of all experiments, and takes `--without NAME...`."""
    without: frozenset[str] = frozenset()
    """It leaves out these experiments, which were cancelled."""
    usage: Path | None = None
    progress: Path | None = None

    @property
    def shown(self) -> str:
        """Return the name that users see, in the queue and in our tables."""
        return self.title or self.name

    @property
    def own_figures(self) -> dict[str, int]:
        """Return the parts of the request that the user set, by field."""
        return {field: getattr(self.request, field) for field in sorted(self.own)}

    def least(self, field: str) -> int:
        """Return the lowest value to which a field of the request may shrink to fit a partition."""
        asked: int = getattr(self.request, field)
        floors = {
            "mem_mb": self.estimate.least_mb,
            "minutes": 1 if self.resumable else self.estimate.least_minutes,
            "threads": max(1, self.request.gpus),
        }
        return asked if field in self.own else min(asked, floors.get(field, asked))
