"""Waits for the end of a run, for `nmtflow status --wait`."""

import time
from collections.abc import Callable
from datetime import datetime
from typing import TypeVar

import tenacity

from nmtflow.cluster import slurm
from nmtflow.cluster.ledger import Ledger
from nmtflow.runtime import console
from nmtflow.runtime.paths import Output
from nmtflow.workflow import processes
from nmtflow.workflow.status import rows, show
from nmtflow.workflow.status.row import Row

PATIENCE_SECONDS = 3600
"""How long Slurm's controller may be away."""
_RETRY_SECONDS = 10
_LONGEST_PAUSE = 60  # Every look is a question to the cluster's controller.
_TRAINING_EVERY = 60

_T = TypeVar("_T")


def _log(line: str) -> None:
    console.log(f"{datetime.now():%H:%M:%S} {line}")


def _patiently(look: Callable[[Ledger], _T], ledger: Ledger) -> _T:
    def say_once(call: tenacity.RetryCallState) -> None:
        if call.attempt_number == 1:
            _log(f"Slurm does not answer. Trying for up to {PATIENCE_SECONDS // 60} minutes.")

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(slurm.SlurmUnavailable),
        wait=tenacity.wait_fixed(_RETRY_SECONDS),
        stop=tenacity.stop_after_delay(PATIENCE_SECONDS),
        before_sleep=say_once,
        reraise=True,
    )(look, ledger)


def _pause(since_change: float) -> None:
    time.sleep(min(_LONGEST_PAUSE, 2 + since_change / 20))


def submission(ledger: Ledger) -> list[Row]:
    """Print each change of state until nothing is left in the queue, and return the last rows."""
    said: dict[str, object] = {}
    changed = trained = time.monotonic()
    while (now_known := _patiently(rows.of_submission, ledger)).queued:
        found, now = now_known.rows, time.monotonic()
        if not said:
            console.log(show.as_text(found, following=True))
        for row in found:
            if said.setdefault(row.name, state := (row.state, row.advice)) != state:
                said[row.name], changed = state, now
                _log(f"{row.title}: {'; '.join(filter(None, [row.state, show.remark(row)]))}")
        if now - trained >= _TRAINING_EVERY:
            trained = now
            for row in found:
                if row.state == "running" and row.training:
                    _log(show.training(row.title, row.training))
        _pause(now - changed)
    return now_known.rows


def without_ledger(ledger: Ledger) -> None:
    """Wait for a run on this machine, and for the jobs that an interrupted submission let start."""
    began = time.monotonic()
    while (
        any(each.is_alive() for each in processes.snakemakes())
        or processes.running_steps(Output(ledger.output).usage)
        or rows.can_go_on(_patiently(rows.unlisted_jobs, ledger))
    ):
        _pause(time.monotonic() - began)
