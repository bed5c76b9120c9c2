"""A real Slurm of the tests' own. No test ever talks to another."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / "testcluster.sh"
PROGRAMS = ("slurmctld", "slurmd", "slurmdbd", "sbatch", "munged", "mariadbd", "ss")
PORTS = 6


def why_not():
    if os.geteuid() != 0:
        return "the test cluster needs root"
    search = f"{os.environ['PATH']}:/usr/sbin:/sbin"
    if missing := [name for name in PROGRAMS if not shutil.which(name, path=search)]:
        return f"the test cluster needs {', '.join(missing)}; .ci/run names the packages"
    return None


def free_ports():
    for first in range(16820, 17000, 10):
        try:
            with ExitStack() as stack:
                for port in range(first, first + PORTS):
                    stack.enter_context(socket.socket()).bind(("127.0.0.1", port))
        except OSError:
            continue
        return first
    raise RuntimeError("no free ports for the test cluster")


class Cluster:
    def __init__(self, folder):
        self.bin = folder / "bin"

    def __call__(self, program, *arguments):
        done = subprocess.run([self.bin / program, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def queue(self, field="%i"):
        """One field of each job, by name. No name may stand twice."""
        rows = [line.split("|") for line in self("squeue", "-h", "-o", f"%j|{field}").splitlines()]
        assert len(dict(rows)) == len(rows), rows
        return dict(rows)

    def accounts(self, ids, *fields):
        """What accounting says of these jobs, by name, once it knows that they ended."""

        def rows():
            columns = ",".join(["JobName", "State", *fields])
            printed = self("sacct", "-nPX", "-j", ",".join(ids), "-o", columns)
            return [line.split("|") for line in printed.splitlines()]

        self.until(lambda: sum(row[1] not in ("PENDING", "RUNNING") for row in rows()) == len(ids))
        return {row[0]: dict(zip(["State", *fields], row[1:], strict=True)) for row in rows()}

    def pause(self):
        """Jobs are accepted, and wait."""
        self("scontrol", "update", "NodeName=c1,g1,g2", "State=DRAIN", "Reason=test")

    def resume(self):
        self("scontrol", "update", "NodeName=c1,g1,g2", "State=UNDRAIN")

    def until(self, condition, seconds=400):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, self("squeue")
            time.sleep(0.3)

    def finish(self):
        self.resume()
        self.until(lambda: not self.queue())
        self.pause()

    def clear(self):
        self("scancel", "--me")
        self.until(lambda: not self("squeue", "-h"))


@pytest.fixture(scope="session")
def running_cluster():
    if reason := why_not():
        (pytest.fail if os.environ.get("NMTFLOW_REQUIRE_SLURM") else pytest.skip)(reason)
    # Not pytest's folder: munge needs one that everybody may enter, with a short path.
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as parent:
        Path(parent).chmod(0o755)
        folder = Path(parent) / "c"
        place = {"TESTCLUSTER_DIR": str(folder), "TESTCLUSTER_PORT": str(free_ports())}
        subprocess.run(["bash", SCRIPT, "up"], env=os.environ | place, check=True)
        try:
            yield Cluster(folder)
        finally:
            subprocess.run(["bash", SCRIPT, "down"], env=os.environ | place, check=True)


@pytest.fixture
def cluster(running_cluster, monkeypatch):
    """Empty and paused, and first on PATH."""
    monkeypatch.setenv("PATH", f"{running_cluster.bin}:{os.environ['PATH']}")
    running_cluster.pause()
    yield running_cluster
    running_cluster.clear()


@pytest.fixture
def site_wrapper(cluster, tmp_path, monkeypatch):
    """Puts a script in front of a real command, which it can call as "$real"."""
    folder = tmp_path / "wrappers"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    def wrap(program, body):
        (folder / program).write_text(f"#!/bin/bash\nreal={cluster.bin / program}\n{body}\n")
        (folder / program).chmod(0o755)
        return folder / program

    return wrap
