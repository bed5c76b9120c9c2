from pathlib import Path

import psutil
import pytest

from nmtflow.check import machine
from nmtflow.config.cluster import Cluster

pytestmark = pytest.mark.usefixtures("opened")


def faults(**keys):
    return [str(fault) for fault in machine.setup_faults(Cluster(**keys))]


def test_the_line_that_failed_is_named_with_its_own_output():
    [fault] = faults(setup=["echo welcome", "A=nowhere", "ls $A", "touch after"])
    assert fault.startswith("cluster.setup: `ls $A` failed with status 2:\n  ls: cannot access")
    assert "welcome" not in fault and not Path("after").exists()


def test_both_lists_are_run():
    cpu, gpu = faults(setup=["no-such-command"], gpu={"setup": ["true", "false"]})
    assert "no-such-command: command not found" in cpu
    assert gpu.startswith("cluster.gpu.setup: `false` failed")


@pytest.mark.parametrize(
    ("lines", "words"),
    [
        (["true", "exit 0"], "`exit 0` ends the job before its step"),
        (["true", "echo 'a"], "unexpected EOF"),
        (["true", "done"], "`done` failed"),
        (["true\nfalse\ntrue"], "`false` failed"),
        (["echo 'true; false' >a.sh", "source a.sh"], "`source a.sh` failed"),
        (["exec >/dev/null 2>&1", "false"], "`false` failed"),
        (["read -p Password: word"], "`read -p Password: word` failed"),
    ],
)
def test_other_ways_to_fail(lines, words):
    [fault] = faults(setup=lines)
    assert words in fault


def test_lines_run_in_one_shell_that_is_not_strict_about_variables():
    assert (
        faults(setup=["if true; then", "A=1", "fi", "test $A$UNSET = 1", "test -f corpus.et"]) == []
    )


def test_module_works_though_the_shell_did_not_export_it(monkeypatch, tmp_path):
    (tmp_path / "init").mkdir()
    (tmp_path / "init/bash").write_text('module() { [ "$2" = cuda ] || { echo no $2; false; }; }')
    monkeypatch.setenv("MODULESHOME", str(tmp_path))
    [fault] = faults(setup=["module load cuda", "module load cdua"])
    assert "`module load cdua` failed with status 1:\n  no cdua" in fault


def test_a_line_that_hangs_is_stopped_with_its_children(monkeypatch):
    monkeypatch.setattr(machine, "LIMIT_SECONDS", 3)
    [fault] = faults(setup=["sleep 600 & echo $! >pid", "wait"])
    assert "`wait` did not end within 3 seconds" in fault
    pid = int(Path("pid").read_text())
    assert not psutil.pid_exists(pid) or psutil.Process(pid).status() != psutil.STATUS_SLEEPING


@pytest.mark.parametrize(("quick_seconds", "runs"), [(0, 1), (600, 2)])
def test_only_slow_lines_are_remembered(monkeypatch, quick_seconds, runs):
    monkeypatch.setattr(machine, "QUICK_SECONDS", quick_seconds)
    for _ in range(2):
        assert faults(setup=["echo >>runs"]) == []
    assert len(Path("runs").read_text()) == runs
