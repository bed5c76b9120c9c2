"""What `status` and `cancel` say of a run on this machine, while it lives and after a kill."""

import os
import signal
import time

import psutil
import pytest


@pytest.fixture
def stalled(project):
    """A Snakemake, and its step `concatenate`, which is stopped in mid-run."""
    with project.start("data", "--cores", "1") as process:
        usage, step = project.results / "usage/concatenate.json", None
        while not usage.exists():
            assert process.poll() is None, process.stdout.read()
            time.sleep(0.005)
        family = psutil.Process(process.pid).children(recursive=True)
        (step := family[-1]).send_signal(signal.SIGSTOP)
        yield process, step
        for each in [*family, process]:
            if psutil.pid_exists(each.pid):
                os.kill(each.pid, signal.SIGKILL)


@pytest.mark.slow
def test_status_and_cancel_follow_the_processes_and_not_the_lock(project, stalled):
    snakemake, step = stalled
    assert project.jobs("status")["concatenate"]["state"] == "running"
    assert f"kill -INT {snakemake.pid}" in project.run("nmtflow", "cancel")

    snakemake.kill()
    snakemake.wait()
    said = project.run("nmtflow", "cancel")
    assert "Snakemake was killed in this folder" in said and f"kill {step.pid}" in said

    step.kill()
    said = project.fails("nmtflow", "status", "--wait")
    assert "concatenate failed: it was killed" in said and "snakemake --unlock" in said
    assert "Nothing is queued or running" in said
