"""Finds the state of each job: from Slurm for a submission, and from the files for other runs."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from nmtflow.cluster import slurm
from nmtflow.cluster.ledger import RECOVERY_JOB, Entry, Ledger, Outcome, Run
from nmtflow.cluster.outcome import record_outcomes
from nmtflow.cluster.retry import RECOVERABLE
from nmtflow.cluster.slurm import Queued
from nmtflow.cluster.table import some_of
from nmtflow.runtime import usage
from nmtflow.runtime.paths import Output
from nmtflow.workflow import processes
from nmtflow.workflow.status import trials, words
from nmtflow.workflow.status.row import ACTIVE, Row, State, row_of

if TYPE_CHECKING:
    from nmtflow.plan.graph import Graph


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
    if before and not words.needs_the_user(listed.reason):
        return f"it waits for {some_of(before)}"
    return words.waiting(listed.reason, entry.id)


def _row(entry: Entry, listed: Queued | None, run: Run) -> Row:
    state = _state(entry, listed, recovering=run.watcher is not None)
    has_begun = state not in ("waiting", "not run", "cancelled") or bool(entry.tries)
    row = row_of(entry.job, state, has_begun, entry.log_start)
    row.id, row.asked = entry.id or None, entry.granted or row.asked
    row.tries = [{"id": t.id, "cause": t.outcome, "asked": asdict(t.request)} for t in entry.tries]
    if state == "waiting" and listed:
        row.why, row.used = _why_waiting(entry, listed, run), None
        row.advice = words.NEEDS_YOU * words.needs_the_user(listed.reason)
        row.expected_start = listed.start if listed.start[:1].isdigit() else None
    elif entry.outcome and entry.outcome in words.ENDINGS:
        row.cause, row.why = entry.outcome, words.ENDINGS[entry.outcome]
        if entry.stopped_by:
            row.why = f"{entry.stopped_by} found that it would fail"
        if state == "failed":
            row.advice = words.advice(entry)
        if state == "retrying" and run.watcher:
            row.why += f"; job {run.watcher.id} will queue it again"
    return row


class Submitted(NamedTuple):
    rows: list[Row]
    """There are none if the last run was not a submission, or was one that was interrupted."""
    queued: bool
    """Whether it has any job left in the queue."""


def of_submission(ledger: Ledger) -> Submitted:
    """Return the state of the last submission."""
    if not ledger.folder.exists():
        return Submitted([], False)
    with ledger.lock():
        run = ledger.read()
        if ledger.was_interrupted():
            return Submitted([], False)
        unsettled = [entry for entry in run.everything() if entry.outcome is None]
        listed = ledger.listed(run)[0] if unsettled else {}
        record_outcomes(ledger, run, listed)
        # Slurm soon forgets how a job ended. While there is a recovery job, that records it.
        if not run.watcher and any(entry.outcome for entry in unsettled):
            ledger.write(run)
    rows = {name: _row(run.entries[name], listed.get(name), run) for name in run.current}
    for name, row in rows.items():
        before = [rows[each] for each in run.entries[name].job.after if each in rows]
        ended = {each.state for each in before} - {"done", *ACTIVE}
        if row.state == "not run" and run.watcher and not ended:  # It follows a next try.
            row.state, row.cause, row.why = "waiting", None, "it will be queued again"
    tried = (each for each in run.trials.values() if rows.keys() & each.trainings)
    queued = any(job.live for name, job in listed.items() if name not in run.trials)
    found = [*(trials.row(each, run, listed) for each in tried), *rows.values()]
    return Submitted(found, bool(rows) and queued)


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
        row.state, row.why = "waiting", words.waiting(job.reason, job.id)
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
        rows[job.shown] = row = row_of(job, state, has_begun=state != "not run")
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
