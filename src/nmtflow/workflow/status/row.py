"""This module describes the state of one job for `nmtflow status`."""

from dataclasses import dataclass, field
from typing import Any, Literal

from nmtflow.cluster.job import Job
from nmtflow.cluster.outcome import log_end
from nmtflow.runtime import usage
from nmtflow.runtime.files import read_json
from nmtflow.runtime.request import Request

State = Literal["done", "running", "waiting", "retrying", "failed", "cancelled", "not run"]
ACTIVE = ("running", "waiting", "retrying")
_LOG_LINES = 8
_PROGRESS = ("step", "steps", "epoch", "tokens_per_second", "computing_share", "seconds_left")


@dataclass
class Row:
    """A row is the state of one job. Its fields are those of `nmtflow status --json`."""

    name: str
    rule: str
    state: State
    log: str
    title: str
    id: str | None = None
    cause: str | None = None
    why: str = ""
    advice: str = ""
    expected_start: str | None = None
    asked: Request | None = None
    used: dict[str, float] | None = None
    tries: list[dict[str, Any]] = field(default_factory=list)
    training: dict[str, Any] | None = None
    log_end: list[str] = field(default_factory=list)


def _training(job: Job) -> dict[str, Any] | None:
    """Return a training's latest figures from its progress file, or None if there are none."""
    try:
        found = read_json(job.progress) if job.progress else {}
        dev = found["dev"][-1] if found["dev"] else None
        sample = found.get("sample", {})
        latest = sample["chrf"][-1] | {"lines": sample["lines"]} if sample.get("chrf") else None
        return {n: found.get(n) for n in (*_PROGRESS, "advice")} | {"dev": dev, "sample": latest}
    except usage.DAMAGE:
        return None


def row_of(job: Job, state: State, has_begun: bool, log_start: int = 0) -> Row:
    """Return the job's row, filled in from its progress file, usage file and log.

    Until the job `has_begun`, the progress and usage files belong to an earlier job and are
    ignored.
    """
    row = Row(job.name, job.rule, state, str(job.log), job.shown)
    if has_begun:
        row.training = _training(job)
        if job.usage and (used := usage.read(job.usage)):
            row.asked = used.asked
            row.used = {name: getattr(used, name) for name in ("peak_mb", "seconds", "cpu_seconds")}
    if state == "failed":
        row.log_end = log_end(job.log, log_start).strip().splitlines()[-_LOG_LINES:]
    return row
