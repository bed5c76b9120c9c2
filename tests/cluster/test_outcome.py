"""Endings that the test cluster cannot produce, or that Slurm has forgotten."""

import pytest

from nmtflow.cluster.ledger import classify

OOM = "slurmstepd: error: Detected 1 oom_kill event in StepId=7.batch. Some tasks were OOM Killed."
LATE = (
    "slurmstepd-c1: error: *** JOB 7 ON c1 CANCELLED AT 2026-01-02T03:04:05 DUE TO TIME LIMIT ***"
)


@pytest.mark.parametrize(
    ("state", "ending", "log", "outcome"),
    [
        ("OUT_OF_MEMORY", "137", "", "memory"),
        ("FAILED", "137", OOM, "memory"),
        (None, "", OOM, "memory"),
        (None, "143", LATE, "time"),
        ("FAILED", "1", LATE, "error"),
        ("FAILED", "1", "torch.OutOfMemoryError: CUDA out of memory.", "error"),
        ("FAILED", "1", f"error: line 3 is too long: {OOM}", "error"),
        ("FAILED", "1", "torch.OutOfMemoryError: Allocation on device", "error"),
        ("FAILED", "75", "", "paused"),
        ("CANCELLED", "75", "", "cancelled"),
        (None, "0", "", "done"),
        (None, "", "", "node"),
        (None, None, "", "cancelled"),
    ],
)
def test_how_a_job_ended(state, ending, log, outcome):
    assert classify(state, ending, log) == outcome
