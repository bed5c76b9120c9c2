"""How often a busy Slurm is asked, and after which pauses. Scripts stand in for its commands."""

import time
from pathlib import Path

import pytest

from nmtflow.cluster import slurm
from nmtflow.cluster.job import Job, JobSpec
from nmtflow.cluster.ledger import Entry, Ledger
from nmtflow.cluster.submit import HeldJobs
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.request import Estimate, Request

BUSY = "echo Socket timed out >&2; exit 1"
REQUEST = Request(1, 100, 5)
ESTIMATE = Estimate(REQUEST, 100, 5)
JOB = Job(rule="a", name="a", command="", log=Path("a.log"), request=REQUEST, estimate=ESTIMATE)


@pytest.fixture
def pauses(tmp_path, monkeypatch):
    """Leave only the test's own commands on PATH, and collect the pauses in place of sleeping."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    found = []
    # `subprocess` also sleeps, for less than a second, while it waits for a command to end.
    monkeypatch.setattr(time, "sleep", lambda seconds: seconds >= 1 and found.append(seconds))
    return found


def install(name, text):
    Path(name).write_text(f"#!/bin/sh\n{text}\n")
    Path(name).chmod(0o755)


def test_a_query_is_tried_four_times(pauses):
    install("squeue", "exit 1")
    with pytest.raises(slurm.SlurmUnavailable):
        slurm.ask("squeue")
    assert pauses == [1, 3, 10]


def test_a_missing_command_is_not_tried_again(pauses):
    with pytest.raises(UserError, match=r"^`squeue` was not found"):
        slurm.ask("squeue")
    assert pauses == []


@pytest.mark.parametrize(("script", "expected"), [(BUSY, [1, 3]), ("exit 1", [])])
def test_an_optional_command_is_tried_again_only_if_slurm_was_busy(pauses, script, expected):
    install("sacct", script)
    assert slurm.ask_if_offered("sacct") is None
    assert pauses == expected


def test_sbatch_is_tried_four_times(pauses):
    install("sbatch", BUSY)
    install("squeue", "")
    with pytest.raises(slurm.SlurmUnavailable):
        HeldJobs(Ledger("results"), set()).one(JOB, JobSpec("cpu", REQUEST, [], ""), "true")
    assert pauses == [1, 3, 10]


@pytest.mark.parametrize(("outcome", "expected"), [(None, [1, 2]), ("done", [])])
def test_an_empty_queue_is_read_again_only_if_a_job_should_be_in_it(pauses, outcome, expected):
    install("squeue", "")
    ledger = Ledger("results")
    run = ledger.read()
    run.entries["a"] = Entry(job=JOB, id="7", outcome=outcome)
    assert ledger.listed(run) == ({}, [])
    assert pauses == expected
