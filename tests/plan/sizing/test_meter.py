import json
import os
import signal
import subprocess
import sys
import time

import pytest

from nmtflow.runtime import usage
from nmtflow.runtime.request import Request

ASKED = {"threads": 2, "mem_mb": 500, "minutes": 5, "gpus": 0, "nodes": 1}
JOB = {"rule": "split", "file": "usage/split-1.json", "asked": ASKED, "basis": {"mb": 1}}
# Puts `body` where `nmtflow.runtime.runner` looks for a function.
PROGRAM = """
import os, subprocess, sys, time, nmtflow.runtime.files, nmtflow.runtime.runner
def trial():
    exec(sys.argv[1], globals())
nmtflow.runtime.files.trial = trial
sys.exit(nmtflow.runtime.runner.main(["runtime.files:trial", "--log", "log"]))
"""


def start(folder, body, **variables):
    environment = {**os.environ, "NMTFLOW_JOB": json.dumps(JOB), **variables}
    return subprocess.Popen([sys.executable, "-c", PROGRAM, body], cwd=folder, env=environment)


def run(folder, body, **variables):
    return start(folder, body, **variables).wait(), usage.read(folder / JOB["file"])


def wait_for_peak(folder, megabytes):
    deadline = time.monotonic() + 60
    while not (used := usage.read(folder / JOB["file"])) or used.peak_mb < megabytes:
        assert time.monotonic() < deadline, used
        time.sleep(0.05)


def test_a_brief_peak_and_the_cpu_time_are_recorded(tmp_path):
    status, used = run(tmp_path, "b'x' * (80 << 20)\nwhile time.process_time() < 0.3: pass")
    assert (status, used.name, used.rule, used.finished) == (0, "split-1", "split", True)
    assert (used.asked, used.basis, used.rehearsal) == (Request(**ASKED), {"mb": 1}, False)
    assert 80 < used.peak_mb < 120
    assert used.cpu_seconds > 0.25
    assert usage.read_all(tmp_path / "usage") == [used]


def test_a_killed_step_leaves_the_sum_over_its_processes(tmp_path):
    child = "import os, time; kept = b'x' * (60 << 20); parent = os.getppid()\n"
    child += "while os.getppid() == parent: time.sleep(0.1)"
    body = f"kept = b'x' * (60 << 20); subprocess.run([sys.executable, '-c', {child!r}])"
    step = start(tmp_path, body)
    try:
        wait_for_peak(tmp_path, 120)
    finally:
        step.send_signal(signal.SIGKILL)
        step.wait()
    used = usage.read(tmp_path / JOB["file"])
    assert (used.status, used.finished) == (None, False)


@pytest.mark.parametrize(
    ("body", "status"),
    [("sys.exit(75)", 75), ("open('missing')", 1), ("os.kill(os.getpid(), 15)", 143)],
)
def test_the_exit_status_is_kept(tmp_path, body, status):
    ended, used = run(tmp_path, body)
    assert (ended, used.status, used.finished) == (status, status, False)


def test_what_slurm_granted_replaces_what_was_asked(tmp_path):
    granted = json.dumps({"mem_mb": 900})
    _, used = run(tmp_path, "", NMTFLOW_GRANTED=granted, NMTFLOW_REHEARSAL="1")
    assert (used.asked, used.rehearsal) == (Request(2, 900, 5), True)


def test_a_step_succeeds_where_its_usage_cannot_be_written(tmp_path):
    (tmp_path / "usage").write_text("a file")
    assert run(tmp_path, "") == (0, None)


@pytest.mark.parametrize("text", ["", "[]", '{"format": 1}', '{"format": 2}', "\0\0"])
def test_a_damaged_file_is_no_usage(tmp_path, text):
    (tmp_path / "job.json").write_text(text)
    assert usage.read_all(tmp_path) == []
