"""Queues GPU trials, drops them, and stops the trainings that they find would fail.

A trial is no part of the graph of jobs. Nothing waits for it and it is never retried, so a run goes
on whatever becomes of it. One that does not pass ends with `python -m nmtflow.cluster.trials OUT`,
since the recovery job may have to wait in the queue. Every function but `main` needs the ledger's
lock, and leaves the writing of the ledger to its caller.
"""

import sys
from collections.abc import Collection
from contextlib import suppress

from nmtflow.cluster import sbatch, slurm
from nmtflow.cluster.job import JobSpec
from nmtflow.cluster.ledger import Ledger, Outcome, Run, Trial
from nmtflow.cluster.submit import HeldJobs, TooManyJobs
from nmtflow.runtime import console
from nmtflow.runtime.cuda import read_verdict
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import write_text

RULE = "gpu_trial"


def _cancel(trials: list[Trial]) -> None:
    slurm.cancel([trial.id for trial in trials])
    for trial in trials:
        trial.outcome = Outcome.CANCELLED


def _submit(ledger: Ledger, run: Run, trial: Trial, spec: JobSpec) -> None:
    job, status_file = trial.job, ledger.status_file(trial.job)
    for path in (status_file, job.log, trial.verdict):
        path.unlink(missing_ok=True)
        path.parent.mkdir(parents=True, exist_ok=True)
    body = sbatch.job_script(job, spec, run.cluster.placement(gpus=1).setup, status_file)
    try:
        trial.id = HeldJobs(ledger, set(), hold=False).one(job, spec, body)
    except (UserError, TooManyJobs) as error:
        said = str(error).partition("\n")[0]
        console.tell(f"The training gets no trial on a GPU before it starts: {said}")
        return
    trial.queued_as, trial.partition, trial.granted = job.shown, spec.partition, spec.request
    run.trials[job.name] = trial


def queue(
    ledger: Ledger, run: Run, wanted: list[tuple[Trial, JobSpec]], renewed: Collection[str]
) -> None:
    """Queue the trials of the trainings that were just queued, which `renewed` names.

    A trial that is in the queue keeps its place if it asks the same. One that Slurm refuses is
    left out.
    """
    planned = {trial.job.name: trial for trial, _ in wanted}
    for name, old in list(run.trials.items()):
        new = planned.get(name)
        is_usable = old.outcome is None and not old.job.is_obsolete
        if is_usable and new and new.job.work == old.job.work:
            old.trainings, old.as_large = new.trainings, new.as_large
        elif {*old.trainings, *(new.trainings if new else ())} & {*renewed}:
            _cancel([old] if old.outcome is None else [])
            del run.trials[name]
    for trial, spec in wanted:
        if trial.job.name not in run.trials and {*trial.trainings} & {*renewed}:
            _submit(ledger, run, trial, spec)
    for trial in (each for each in run.trials.values() if each.outcome is None):
        # A smaller model's start says nothing of whether the largest one's batch fits.
        for name in trial.trainings:
            ledger.trial_file(name).unlink(missing_ok=True)
        for name in trial.as_large:
            write_text(ledger.trial_file(name), f"{trial.id} {trial.queued_as}\n")
    drop_needless(ledger, run)


def drop_needless(ledger: Ledger, run: Run) -> None:
    """Cancel each waiting trial whose trainings have all started or left the queue."""
    if unsettled := [each for each in run.trials.values() if each.outcome is None]:
        with suppress(UserError):  # At worst it runs for a few minutes.
            waiting = {
                name for name, job in ledger.listed(run)[0].items() if job.state == "PENDING"
            }
            _cancel(
                [t for t in unsettled if t.job.name in waiting and not waiting & {*t.trainings}]
            )


def drop_orphaned(run: Run) -> list[Trial]:
    """Cancel and return the trials that are left without a training, after a cancellation."""
    live = {name for name, entry in run.entries.items() if entry.outcome is None}
    _cancel(left := [t for t in run.trials.values() if not (t.outcome or live & {*t.trainings})])
    return left


def doomed_by(trial: Trial) -> list[str]:
    """Return the trainings that would fail, by the verdict of this trial."""
    if not ((verdict := read_verdict(trial.verdict)) and verdict.stops_training):
        return []
    return trial.as_large if verdict.result == "memory" else trial.trainings


def stop_doomed(run: Run, listed: dict[str, slurm.Queued]) -> list[str]:
    """Cancel the trainings that have yet to start and would fail. Return their names."""
    stopped = []
    for trial in run.trials.values():
        for entry in filter(None, map(run.entries.get, doomed_by(trial))):
            queued = listed.get(name := entry.job.name)
            is_waiting = entry.outcome is None and queued and queued.state == "PENDING"
            # One that was skipped would be queued again with the retry of a job before it.
            if (is_waiting or entry.outcome == Outcome.SKIPPED) and not entry.has_trained:
                slurm.cancel([entry.id] if is_waiting else [])
                entry.outcome, entry.stopped_by = Outcome.CANCELLED, trial.job.shown
                stopped.append(name)
    return stopped


def main(output: str) -> None:
    ledger = Ledger(output)
    with ledger.lock():
        run = ledger.read()
        listed = ledger.catch_up(run)[0]
        stopped = stop_doomed(run, listed)
        ledger.write(run)
    for name in stopped:
        console.log(f"Cancelled {name}, which would have failed in the same way.")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except UserError as error:
        sys.exit(error.report())
    sys.exit(1)
