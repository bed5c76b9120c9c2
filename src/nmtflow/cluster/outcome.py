"""This module finds out how a job ended.

Slurm may have forgotten the job, so its log and its status file are evidence as well.
"""

import os
import re
from pathlib import Path

from nmtflow.cluster import kills, slurm
from nmtflow.cluster.ledger import Entry, Ledger, Outcome, Run
from nmtflow.cluster.retry import SHORT_OF
from nmtflow.runtime.paths import Output

_LOG_BYTES = 32_000
_STATES = {
    "COMPLETED": Outcome.DONE,
    "OUT_OF_MEMORY": Outcome.MEMORY,
    "TIMEOUT": Outcome.TIME,
    "NODE_FAIL": Outcome.LOST,
    "BOOT_FAIL": Outcome.LOST,
    "PREEMPTED": Outcome.PREEMPTED,
}
# Whole lines of Slurm's or Python's own, since a log may quote the user's text.
_FROM_SLURM = r"^(?:\[[^\]\n]*\] |slurmstepd[^:\n]*: |srun: )error: .*"
_SIGNS = {
    Outcome.MEMORY: _FROM_SLURM
    + r"(?:[Ee]xceeded (?:job |step )?memory limit|oom[-_]kill|Out Of Memory)"
    + r"|^(?!torch\.)[\w.]*MemoryError\b(?!.*CUDA)",  # torch's own is about the GPU.
    Outcome.TIME: _FROM_SLURM + "DUE TO TIME LIMIT",
    Outcome.LOST: _FROM_SLURM + "DUE TO NODE FAILURE",
    Outcome.PREEMPTED: _FROM_SLURM + "DUE TO PREEMPTION",
    Outcome.CANCELLED: _FROM_SLURM + r"\*\*\* JOB .* CANCELLED AT",
}


def log_end(log: Path, start: int = 0) -> str:
    """Return the last part of a log, from no earlier than byte `start`."""
    try:
        with log.open("rb") as file:
            file.seek(max(start, log.stat().st_size - _LOG_BYTES))
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def classify(state: str | None, status: str | None, log: str) -> Outcome:
    """Return a job's outcome from Slurm's state for it, its status file and its log.

    `status` is None if the job never began, and empty if it was killed before it could write its
    exit status. `state` is None if Slurm no longer knows the job.
    """
    if state in _STATES:
        return _STATES[state]
    if status == "0" and state is None:
        return Outcome.DONE
    signs = [outcome for outcome, sign in _SIGNS.items() if re.search(sign, log, re.MULTILINE)]
    if state == "CANCELLED":  # Some versions call a kill for memory that.
        return Outcome.MEMORY if Outcome.MEMORY in signs else Outcome.CANCELLED
    if status == str(os.EX_TEMPFAIL):
        return Outcome.PAUSED
    # Slurm may have run this job before, and requeued it. FAILED was then the last time.
    if signs := [each for each in signs if each == Outcome.MEMORY or state is None]:
        return signs[0]
    if state or status:
        return Outcome.ERROR
    return Outcome.CANCELLED if status is None else Outcome.LOST


def _read_status_file(ledger: Ledger, entry: Entry) -> str | None:
    try:
        return ledger.status_file(entry.job).read_text().strip()
    except OSError:
        return None


def record_outcomes(ledger: Ledger, run: Run, listed: dict[str, slurm.Queued]) -> None:
    """Set the outcome of each entry whose job has left the queue."""
    live = {name for name, job in listed.items() if job.live}
    entries = [*run.in_order(), *run.trials.values()]
    ended = [e for e in entries if e.outcome is None and e.job.name not in live]
    states = slurm.accounting_states([entry.id for entry in ended])
    for entry in ended:
        job, status = entry.job, _read_status_file(ledger, entry)
        state = states.get(entry.id)
        if job.name in listed and state != "OUT_OF_MEMORY":
            state = listed[job.name].state
        entry.outcome = classify(state, status, log_end(job.log, entry.log_start))
        if state is None and status is None and job.writes and all(map(os.path.exists, job.writes)):
            entry.outcome = Outcome.DONE  # Its old outputs were removed when it was queued.
        if entry.granted and (field := SHORT_OF.get(entry.outcome)):
            kills.note(Output(run.output).kills, job.estimate, field, vars(entry.granted)[field])
        before = {run.entries[name].outcome for name in job.after if name in run.entries}
        if entry.outcome == Outcome.CANCELLED and status is None and before - {Outcome.DONE, None}:
            entry.outcome = Outcome.SKIPPED
    if run.watcher and run.watcher.job.name not in live:
        run.watcher = None
