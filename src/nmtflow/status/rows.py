"""Finds the state of each job: from Slurm for a submission, and from the files for other runs."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from nmtflow.cluster.ledger import Entry, Ledger, Outcome, Run
from nmtflow.cluster.outcome import record_outcomes
from nmtflow.cluster.retry import RECOVERABLE
from nmtflow.cluster.slurm import Queued
from nmtflow.sizing import usage
from nmtflow.status import words
from nmtflow.status.row import ACTIVE, Row, State, row_of

if TYPE_CHECKING:
    from nmtflow.project.graph import Graph

_AFTER_NAMED = 3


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
    before = [n for n in entry.job.after if n in run.entries and not run.entries[n].outcome]
    if not before:
        return words.waiting(listed.reason, entry.id)
    more = f" and {len(before) - _AFTER_NAMED} more" if len(before) > _AFTER_NAMED else ""
    return f"it waits for {', '.join(before[:_AFTER_NAMED])}{more}"


def _row(entry: Entry, listed: Queued | None, run: Run) -> Row:
    state = _state(entry, listed, recovering=run.watcher is not None)
    has_begun = state not in ("waiting", "not run", "cancelled") or bool(entry.tries)
    row = row_of(entry.job, state, has_begun, entry.log_start)
    row.id, row.asked = entry.id or None, entry.granted or row.asked
    row.tries = [{"id": t.id, "cause": t.outcome, "asked": asdict(t.request)} for t in entry.tries]
    if state == "waiting" and listed:
        row.why, row.used = _why_waiting(entry, listed, run), None
        row.expected_start = listed.start if listed.start[:1].isdigit() else None
    elif entry.outcome and entry.outcome in words.ENDINGS:
        row.cause, row.why = entry.outcome, words.ENDINGS[entry.outcome]
        if state == "failed":
            row.advice = words.advice(entry)
        if state == "retrying" and run.watcher:
            row.why += f"; job {run.watcher.id} will queue it again"
    return row


def of_submission(ledger: Ledger) -> tuple[list[Row], bool]:
    """Return the rows of the last submission, and whether it has any job left in the queue."""
    with ledger.lock():
        run = ledger.read()
        unsettled = [entry for entry in run.everything() if entry.outcome is None]
        listed = ledger.listed(run)[0] if unsettled else {}
        record_outcomes(ledger, run, listed)
        # Slurm soon forgets how a job ended. A lock may not reach the watcher's node, though.
        if not run.watcher and any(entry.outcome for entry in unsettled):
            ledger.write(run)
    rows = {name: _row(run.entries[name], listed.get(name), run) for name in run.current}
    for name, row in rows.items():
        before = [rows[each] for each in run.entries[name].job.after if each in rows]
        ended = {each.state for each in before} - {"done", *ACTIVE}
        if row.state == "not run" and run.watcher and not ended:  # It follows a next try.
            row.state, row.cause, row.why = "waiting", None, "it will be queued again"
    return list(rows.values()), any(job.live for job in listed.values())


def snakemake_is_running() -> bool:
    return any(Path(".snakemake/locks").glob("*.lock"))


def of_files(graph: "Graph") -> list[Row]:
    needed, rows = {job.name for job in graph.needed}, []
    for job in graph.jobs:
        used = usage.read(job.usage) if job.usage else None
        state: State = "not run" if job.name in needed else "done"
        if state == "not run" and used and not used.finished:
            state = "running" if used.status is None and snakemake_is_running() else "failed"
        rows.append(row := row_of(job, state, has_begun=state != "not run"))
        if state == "failed":
            row.cause, row.why = Outcome.ERROR, "it stopped before it had finished"
            row.advice = "Mend what the log says, and run again. Finished steps are kept."
    return rows
