"""Finds each job's state and its reason: from Slurm for a submission, and else from the files."""

import re
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from nmtflow.cluster import slurm, trials
from nmtflow.cluster.job import Job
from nmtflow.cluster.ledger import (
    RECOVERABLE,
    RECOVERY_JOB,
    Entry,
    Ledger,
    Outcome,
    Run,
    Trial,
    log_end,
)
from nmtflow.cluster.placement import flag
from nmtflow.cluster.slurm import Queued
from nmtflow.runtime import usage
from nmtflow.runtime.console import some_of
from nmtflow.runtime.cuda import read_verdict
from nmtflow.runtime.files import read_json
from nmtflow.runtime.paths import Output
from nmtflow.runtime.request import Request
from nmtflow.workflow import processes

_AGAIN = "run `snakemake --profile slurm` again"

_NEEDS_YOU = "It will not start unless you act."

# In each table, the first pattern that matches counts. These reasons never clear by themselves.
_FOR_EVER = {
    r"JobHeldUser": "it is held; `scontrol release {id}` lets it go",
    r"JobHeldAdmin|JobHoldMaxRequeue|.*requeued[ _]held": "it is held; ask your cluster's staff",
    r"DependencyNeverSatisfied": f"a job before it has failed; {_AGAIN}",
    r"(Assoc|QOS)Grp(\w*(?<!Run)Minutes(?!Run)|Wall)": (
        "your account or QOS has too little computing time left; ask your cluster's staff"
    ),
    r"Partition(?!Down|Inactive)|(Bad)?Constraints|.*Per(Job|Node)|QOSMin|MaxMemPerLimit|Invalid"
    r"|.*NotAllowed|.*not[ _]permitted|.*not[ _]in[ _]group|ReservationDeleted": (
        "it asks for what it may not have ({reason}), and will wait for ever; "
        f"change the `cluster` keys or its request, and {_AGAIN}"
    ),
}
_FOR_NOW = {
    r"None$": "Slurm has not looked at it yet",
    r"Priority": "other jobs are ahead of it in the queue",
    r"Resources": "it is next, and waits for a node with room for it",
    r"Dependency": "it waits for the jobs before it",
    r"BeginTime": "its earliest start has not come: it was requeued, or has --begin",
    r".*Reserv.*[Mm]aint": "it would not end before a maintenance, and waits until that is over",
    r"ReqNodeNotAvail|NodeDown|Nodes required": "the nodes that it needs are down or reserved",
    r"Reservation": "it waits for its reservation to begin",
    r"Partition(Down|Inactive)": "its partition is closed for now",
    r"QOS|Assoc|Max|JobArrayTaskLimit": "it waits until fewer of your or your group's jobs run",
}

_ENDINGS = {
    Outcome.MEMORY: "it ran out of memory",
    Outcome.TIME: "it ran out of time",
    Outcome.LOST: "it was lost with its node",
    Outcome.PREEMPTED: "it had to make way for a job of higher priority",
    Outcome.PAUSED: "it saved its work before the time limit",
    Outcome.ERROR: "it stopped with an error",
    Outcome.CANCELLED: "it was cancelled",
    Outcome.SKIPPED: "a job before it did not finish",
}

State = Literal["done", "running", "waiting", "retrying", "failed", "cancelled", "not run"]
ACTIVE = ("running", "waiting", "retrying")
_LOG_LINES = 8
_PROGRESS = ("step", "steps", "epoch", "tokens_per_second", "computing_share", "seconds_left")

_FAULTS = {
    "torch": "torch cannot use the GPU",
    "memory": "the batch does not fit on the GPU",
    "graphs": "a CUDA graph cannot be recorded",
}
_GOES_ON = "the training goes on without it"

if TYPE_CHECKING:
    from nmtflow.plan.project import Graph


def needs_the_user(reason: str) -> bool:
    """Return whether a job that waits for this reason will never start by itself."""
    return any(re.match(pattern, reason) for pattern in _FOR_EVER)


def why_it_waits(reason: str, id: str) -> str:
    """Return plain words for the reason that `squeue` gives for a waiting job."""
    for pattern, words in (_FOR_EVER | _FOR_NOW).items():
        if re.match(pattern, reason):
            return words.format(id=id, reason=reason)
    return f"Slurm gives the reason {reason}"


def _advice(entry: Entry) -> str:
    """Return what the user can do about a failed job that will not be retried."""
    job = entry.job
    what = {
        Outcome.MEMORY: f"To ask for more, {_AGAIN}. To choose how much: {flag(job, 'mem_mb')}",
        Outcome.TIME: f"To ask for more, {_AGAIN}. To choose how much: {flag(job, 'minutes')}",
        Outcome.ERROR: f"Mend what the log says, and {_AGAIN}. Finished steps are kept.",
    }.get(entry.outcome or Outcome.ERROR, f"To go on, {_AGAIN}.")
    return f"{entry.given_up}\n{what}".strip()


@dataclass
class Row:
    """The state of one job. Its fields are those of `nmtflow status --json`."""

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


def _row_of(job: Job, state: State, has_begun: bool, log_start: int = 0) -> Row:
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


def _doomed(trial: Trial, run: Run, listed: dict[str, Queued]) -> list[str]:
    """Return the trainings that the trial has stopped, or would have if its node allowed that."""
    waiting = {name for name, job in listed.items() if job.state == "PENDING"}
    entries = filter(None, map(run.entries.get, trials.doomed_by(trial)))
    return [
        e.job.shown
        for e in entries
        if e.stopped_by or (e.job.name in waiting and not e.has_trained)
    ]


def _trial_row(trial: Trial, run: Run, listed: dict[str, Queued]) -> Row:
    """Return a trial's row. It is `failed` only if a training cannot go on."""
    found, queued = _row_of(trial.job, "not run", has_begun=False), listed.get(trial.job.name)
    found.id, found.asked, found.cause = trial.id, trial.granted, trial.outcome
    verdict = read_verdict(trial.verdict)
    if verdict and (doomed := _doomed(trial, run, listed)):
        found.state, found.cause, found.why = "failed", Outcome.ERROR, _FAULTS[verdict.result]
        found.advice = f"For {some_of(doomed)}: {verdict.message}\nThen {_AGAIN}."
    elif verdict and verdict.result == "passed":
        found.state, found.cause = "done", None
        found.why = f"it passed on {verdict.gpu.name}" if verdict.gpu else "it passed"
    elif trial.outcome is None and queued and queued.state == "PENDING":
        found.state, found.why = "waiting", why_it_waits(queued.reason, trial.id)
    elif trial.outcome is None:
        found.state = "running"
    elif trial.outcome == Outcome.CANCELLED:
        found.why = "it was dropped; no training waits for it"
    else:
        found.why = f"{_ENDINGS.get(trial.outcome, 'it gave no verdict')}; {_GOES_ON}"
    return found


def _state(entry: Entry, listed: Queued | None, recovering: bool) -> State:
    if entry.outcome is None:
        return "waiting" if listed and listed.state == "PENDING" else "running"
    if entry.outcome == Outcome.DONE:
        return "done"
    if entry.outcome in RECOVERABLE and recovering and not entry.given_up:
        return "retrying"
    states: dict[Outcome, State] = {Outcome.CANCELLED: "cancelled", Outcome.SKIPPED: "not run"}
    return states.get(entry.outcome, "failed")


def _why_waiting(entry: Entry, listed: Queued, run: Run) -> str:
    after = filter(None, map(run.entries.get, entry.job.after))
    before = [each.job.shown for each in after if not each.outcome]
    if before and not needs_the_user(listed.reason):
        return f"it waits for {some_of(before)}"
    return why_it_waits(listed.reason, entry.id)


def _row(entry: Entry, listed: Queued | None, run: Run) -> Row:
    state = _state(entry, listed, recovering=bool(run.watcher) and not entry.job.is_obsolete)
    has_begun = state not in ("waiting", "not run", "cancelled") or bool(entry.tries)
    row = _row_of(entry.job, state, has_begun, entry.log_start)
    row.id, row.asked = entry.id or None, entry.granted or row.asked
    row.tries = [{"id": t.id, "cause": t.outcome, "asked": asdict(t.request)} for t in entry.tries]
    if state == "waiting" and listed:
        row.why, row.used = _why_waiting(entry, listed, run), None
        row.advice = _NEEDS_YOU * needs_the_user(listed.reason)
        row.expected_start = listed.start if listed.start[:1].isdigit() else None
    elif entry.outcome and entry.outcome in _ENDINGS:
        row.cause, row.why = entry.outcome, _ENDINGS[entry.outcome]
        if entry.stopped_by:
            row.why = f"{entry.stopped_by} found that it would fail"
        if state == "failed":
            row.advice = _advice(entry)
        if state == "retrying" and run.watcher:
            row.why += f"; job {run.watcher.id} will queue it again"
    if entry.job.is_obsolete and state == "waiting":
        row.why, row.advice = "it was queued before an upgrade, and cannot start", _NEEDS_YOU
    return row


class Submitted(NamedTuple):
    rows: list[Row]
    """There are none if the last run was not a submission, or was one that was interrupted."""
    queued: bool
    """Whether it has any job left in the queue."""
    is_obsolete: bool = False
    """Whether an upgrade keeps some of its jobs from starting."""


def of_submission(ledger: Ledger) -> Submitted:
    """Return the state of the last submission."""
    if not ledger.folder.exists():
        return Submitted([], False)
    with ledger.lock_if_writable():
        run = ledger.read()
        if ledger.was_interrupted():
            return Submitted([], False)
        unsettled = [entry for entry in run.everything() if entry.outcome is None]
        listed = ledger.catch_up(run)[0] if unsettled else {}
        # Slurm soon forgets how a job ended. While there is a recovery job, that records it.
        if not run.watcher and any(entry.outcome for entry in unsettled):
            with suppress(OSError):
                ledger.write(run)
    rows = {name: _row(run.entries[name], listed.get(name), run) for name in run.current}
    for name, row in rows.items():
        before = [rows[each] for each in run.entries[name].job.after if each in rows]
        ended = {each.state for each in before} - {"done", *ACTIVE}
        follows_a_retry = run.watcher and not (ended or run.entries[name].job.is_obsolete)
        if row.state == "not run" and follows_a_retry:
            row.state, row.cause, row.why = "waiting", None, "it will be queued again"
    tried = (each for each in run.trials.values() if rows.keys() & each.trainings)
    queued = any(job.live for name, job in listed.items() if name not in run.trials)
    found = [*(_trial_row(each, run, listed) for each in tried), *rows.values()]
    ahead = (run.entries[n] for n, row in rows.items() if row.state not in ("done", "running"))
    return Submitted(found, bool(rows) and queued, any(each.job.is_obsolete for each in ahead))


def unlisted_jobs(ledger: Ledger) -> list[Queued]:
    """Return the project's jobs in the queue, when the ledger cannot be relied on to list them."""
    lost = not ledger.exists() and Path(Output(ledger.output).log(RECOVERY_JOB)).exists()
    if not ((ledger.was_interrupted() or lost) and slurm.reachable()):
        return []
    listed, orphans = ledger.listed(ledger.read())
    return [job for job in (*listed.values(), *orphans) if job.live]


def can_go_on(queued: list[Queued]) -> bool:
    """Return whether any of these jobs will start or end with no further submission."""
    blocked = any(job.held or "Never" in job.reason for job in queued)
    return any(not (job.held or (blocked and "Dependency" in job.reason)) for job in queued)


def _as_queued(row: Row, job: Queued) -> Row:
    row.id, row.cause, row.advice, row.log_end = job.id, None, "", []
    if job.held:
        row.state, row.why = "not run", "it is held, and will not start"
    elif job.state == "PENDING":
        row.state, row.why = "waiting", why_it_waits(job.reason, job.id)
    else:
        row.state, row.why = "running", ""
    return row


def of_files(graph: "Graph", queued: list[Queued]) -> list[Row]:
    """Return the state of each job by its files, its process, or its job among `queued`."""
    needed, rows = {job.name for job in graph.needed}, {}
    running = {each.name for each in processes.running_steps(graph.project.output.usage)}
    for job in graph.jobs:
        used = usage.read(job.usage) if job.usage else None
        state: State = "not run" if job.name in needed else "done"
        if used and used.name in running:
            state = "running"
        elif state == "not run" and used and not used.finished:
            state = "failed"
        rows[job.shown] = row = _row_of(job, state, has_begun=state != "not run")
        if used and state == "failed":
            row.cause, row.why = Outcome.ERROR, "it stopped before it had finished"
            row.advice = "Mend what the log says, and run again. Finished steps are kept."
            if used.was_interrupted:
                row.why, row.advice = "it was interrupted", "Run again. Finished steps are kept."
            elif used.status is None:
                row.why, row.advice = "it was killed", "Run again, with --rerun-incomplete."
    others = []
    for each in (each for each in queued if each.name != RECOVERY_JOB):
        if each.name not in rows or rows[each.name].id:  # The tasks of an array share a name.
            others.append(
                _as_queued(Row(each.name, each.name.split("-")[0], "not run", "", each.name), each)
            )
        else:
            _as_queued(rows[each.name], each)
    return [*rows.values(), *others]
