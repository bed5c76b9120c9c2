"""`python -m nmtflow.cluster.recover OUTPUT` is the command that the recovery job runs.

It queues each job again whose failure a retry can mend, together with a new recovery job. The last
recovery job ends the run: the user's mail shows its name and its exit status.
"""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from datetime import datetime
from pathlib import Path

from nmtflow.cluster import history, sbatch, slurm, trials
from nmtflow.cluster.ledger import (
    MOST_RETRIES,
    RECOVERABLE,
    RECOVERY_JOB,
    SHORT_OF,
    Entry,
    Ledger,
    Outcome,
    failures,
    with_raised_request,
)
from nmtflow.cluster.placement import amount, flag
from nmtflow.cluster.submit import QueueChanges, Submission, silence_recovery
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.paths import Output


def _log(message: str) -> None:
    console.log(f"{datetime.now():%Y-%m-%d %H:%M:%S} {message}")


def _why_not_again(submission: Submission, entry: Entry) -> str:
    """Return why a failed job should not be retried, or an empty string if it should."""
    if failures(entry) > MOST_RETRIES:
        return f"It was tried {entry.retries + 1} times."
    field = SHORT_OF.get(entry.outcome or Outcome.ERROR)
    if field == "mem_mb" and submission.site.cluster.memory == "none":
        return f"With `cluster.memory: none`, memory follows CPUs: {flag(entry.job, 'threads')}"
    spec = submission.site.resolve(submission.next_try(entry.job))
    goes_on = field == "minutes" and entry.job.resumable
    if field and not goes_on and getattr(spec.request, field) <= getattr(entry.granted, field):
        limit = f"{spec.set_by.get(field, 'the cluster')} gives no more"
        return f"It had {amount(getattr(entry.granted, field), field)}, and {limit}."
    last = submission.site.resolve(with_raised_request(entry.job, entry.tries))
    is_raised = field and getattr(spec.request, field) > getattr(last.request, field)
    if is_raised and not goes_on and sbatch.obeyed(spec.arguments) == sbatch.obeyed(last.arguments):
        return "Slurm would be asked for the same again. Look at `cluster.sbatch`, if you set it."
    return ""


def _can_still_finish(submission: Submission, log: Callable[[str], None]) -> list[Entry]:
    """Return the jobs that can still finish, whether they are in the queue or not.

    The entries of the other jobs are marked as skipped or given up on the way.
    """
    entries, current, wanted = submission.run.entries, set(submission.run.current), {}
    for entry in submission.run.in_order():
        name = entry.job.name
        before = (entries[each] for each in entry.job.after if each in entries)
        blocked = any(e.outcome != Outcome.DONE and e.job.name not in wanted for e in before)
        # Only a submission can give an obsolete job a command that runs.
        blocked |= entry.job.is_obsolete and not submission.has_started(name)
        if name in submission.live and blocked:  # It would never start, or would fail at once.
            slurm.cancel([submission.live.pop(name).id])
            entry.outcome = Outcome.SKIPPED
        in_this_run = name in submission.live or name in current
        if blocked or entry.given_up or not in_this_run:
            continue
        if entry.outcome in RECOVERABLE:
            entry.given_up = _why_not_again(submission, entry)
            log(f"{entry.job.shown} ({entry.id}) ended: {entry.outcome}. {entry.given_up}".strip())
        if not entry.given_up and entry.outcome in {None, Outcome.SKIPPED, *RECOVERABLE}:
            wanted[name] = entry
    return list(wanted.values())


def queue_again(submission: Submission, log: Callable[[str], None] = _log) -> None:
    """Queue every job of the run that is not in the queue and can still finish."""
    wanted = _can_still_finish(submission, log)
    changes = submission.changes([entry.job for entry in wanted])
    try:
        submission.apply(changes)
    except slurm.SlurmUnavailable:
        raise
    except UserError as error:
        _log(error.report())
        for entry in (entry for entry in wanted if entry.outcome in RECOVERABLE):
            entry.given_up = f"It could not be queued again from inside a job: {error}"
        submission.run.watcher = None
        submission.ledger.write(submission.run)
        with suppress(UserError):  # The other jobs still need watching.
            submission.apply(QueueChanges({}, [], []))
    else:
        for entry in (submission.run.entries[job.name] for job in changes.new):
            log(f"Queued {entry.job.shown} as {entry.id}: {entry.granted}")


def _recover(ledger: Ledger, own_id: str) -> Submission | None:
    """Queue the retries. Return None if a later submission has replaced this recovery job."""
    run = ledger.read()
    if not run.watcher or run.watcher.id != own_id:
        return None
    submission = Submission.of_recovery(ledger, run)
    if RECOVERY_JOB not in submission.listed:
        raise slurm.SlurmUnavailable("it does not list even this job")
    for name in trials.stop_doomed(submission.run, submission.listed):  # If the trial could not.
        submission.live.pop(name, None)
    queue_again(submission)
    if submission.run.trials:
        trials.drop_needless(ledger, submission.run)
        ledger.write(submission.run)
    return submission


def main(output: str) -> int:
    ledger, own_id = Ledger(output), os.environ["SLURM_JOB_ID"]
    # This may outlast the job's time limit, which a controller that is down cannot enforce.
    for attempt in slurm.patiently(_log):
        with attempt, ledger.lock():
            submission = _recover(ledger, own_id)
    history.update(Output(output).usage)
    if not submission or submission.run.watcher:
        silence_recovery(own_id)
        return 0
    run = submission.run
    unfinished = [name for name in run.current if run.entries[name].outcome != Outcome.DONE]
    verdict = "failed" if unfinished else "finished"
    _log(f"The run has {verdict}. `nmtflow status` has the details.")
    slurm.update(own_id, f"JobName=nmtflow-{verdict}-{Path.cwd().name}")
    return int(bool(unfinished))


if __name__ == "__main__":
    try:
        sys.exit(main(*sys.argv[1:]))
    except UserError as error:
        sys.exit(error.report())
