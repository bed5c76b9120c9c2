"""Describes the GPU trials of a submission for `nmtflow status`."""

from nmtflow.cluster import trials
from nmtflow.cluster.ledger import Outcome, Run, Trial
from nmtflow.cluster.slurm import Queued
from nmtflow.cluster.table import some_of
from nmtflow.runtime.envs import verdicts
from nmtflow.workflow.status import words
from nmtflow.workflow.status.row import Row, row_of

_FAULTS = {
    "torch": "torch cannot use the GPU",
    "memory": "the batch does not fit on the GPU",
    "graphs": "a CUDA graph cannot be recorded",
}
_GOES_ON = "the training goes on without it"


def _doomed(trial: Trial, run: Run, listed: dict[str, Queued]) -> list[str]:
    """Return the trainings that the trial has stopped, or would have if its node allowed that."""
    waiting = {name for name, job in listed.items() if job.state == "PENDING"}
    entries = filter(None, map(run.entries.get, trials.doomed_by(trial)))
    return [
        e.job.shown
        for e in entries
        if e.stopped_by or (e.job.name in waiting and not e.has_trained)
    ]


def row(trial: Trial, run: Run, listed: dict[str, Queued]) -> Row:
    """Return a trial's row. It is `failed` only if a training cannot go on."""
    found, queued = row_of(trial.job, "not run", has_begun=False), listed.get(trial.job.name)
    found.id, found.asked, found.cause = trial.id, trial.granted, trial.outcome
    verdict = verdicts.read(trial.verdict)
    if verdict and (doomed := _doomed(trial, run, listed)):
        found.state, found.cause, found.why = "failed", Outcome.ERROR, _FAULTS[verdict.result]
        found.advice = f"For {some_of(doomed)}: {verdict.message}\nThen {words.AGAIN}."
    elif verdict and verdict.result == "passed":
        found.state, found.cause = "done", None
        found.why = f"it passed on {verdict.gpu.name}" if verdict.gpu else "it passed"
    elif trial.outcome is None and queued and queued.state == "PENDING":
        found.state, found.why = "waiting", words.waiting(queued.reason, trial.id)
    elif trial.outcome is None:
        found.state = "running"
    elif trial.outcome == Outcome.CANCELLED:
        found.why = "it was dropped; no training waits for it"
    else:
        found.why = f"{words.ENDINGS.get(trial.outcome, 'it gave no verdict')}; {_GOES_ON}"
    return found
