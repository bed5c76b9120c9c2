"""A real Slurm of the tests' own. No test ever talks to another."""

import os
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from filelock import FileLock

SCRIPT = Path(__file__).with_name("testcluster.sh")
PROGRAMS = ("slurmctld", "slurmd", "slurmdbd", "sbatch", "munged", "mariadbd", "ss")
PORTS = 6
SLURM = ("--profile", "slurm")
WATCHER = "nmtflow-recovery"
TWO_JOBS = ("results/data/stats.json", *SLURM)
FOUR_JOBS = ("results/data/truecased/model.en", *SLURM)
"""concatenate, split, tokenize and train_truecaser."""


def only_in(job, line):
    """A `setup` line for one job."""
    return f"if [[ $SLURM_JOB_NAME == {job} ]]; then {line}; fi"


def first_time_in(job, line):
    return only_in(job, f"if mkdir began 2>/dev/null; then {line}; fi")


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
        self.bin, self.mail = folder / "bin", folder / "log/mail"

    def __call__(self, program, *arguments):
        done = subprocess.run([self.bin / program, *arguments], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def everything(self, field="%i"):
        """One field of each job, by name. No name may stand twice."""
        rows = [line.split("|") for line in self("squeue", "-h", "-o", f"%j|{field}").splitlines()]
        assert len(dict(rows)) == len(rows), rows
        return dict(rows)

    def queue(self, field="%i"):
        """The same, of the steps alone."""
        return {name: value for name, value in self.everything(field).items() if name != WATCHER}

    def idle(self):
        return not self("squeue", "-h")

    def accounts(self, ids, *fields):
        """What accounting says of these jobs, by name, once it knows that they ended."""

        def rows():
            columns = ",".join(["JobName", "State", *fields])
            printed = self("sacct", "-nPX", "-j", ",".join(ids), "-o", columns)
            return [line.split("|") for line in printed.splitlines()]

        self.until(lambda: sum(row[1] not in ("PENDING", "RUNNING") for row in rows()) == len(ids))
        return {row[0]: dict(zip(["State", *fields], row[1:], strict=True)) for row in rows()}

    def controller(self, what):
        """`stop` or `start` slurmctld alone."""
        place = {"TESTCLUSTER_DIR": str(self.bin.parent)}
        subprocess.run(["bash", SCRIPT, f"{what}-controller"], env=os.environ | place, check=True)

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
        self.until(self.idle)
        self.pause()

    def clear(self):
        if ids := self("squeue", "-h", "-o", "%A").split():
            self("scancel", *ids)
        self.until(self.idle)


@contextmanager
def started(**variables):
    if reason := why_not():
        (pytest.fail if os.environ.get("NMTFLOW_REQUIRE_SLURM") else pytest.skip)(reason)
    # Not pytest's folder: munge needs one that everybody may enter, with a short path.
    with tempfile.TemporaryDirectory(prefix="slurm-", dir="/tmp") as parent:
        Path(parent).chmod(0o755)
        folder = Path(parent) / "c"
        with FileLock(Path(tempfile.gettempdir(), "nmtflow-test-ports.lock")):
            place = {"TESTCLUSTER_DIR": str(folder), "TESTCLUSTER_PORT": str(free_ports())}
            subprocess.run(["bash", SCRIPT, "up"], env=os.environ | place | variables, check=True)
        try:
            yield Cluster(folder)
        finally:
            subprocess.run(["bash", SCRIPT, "down"], env=os.environ | place, check=True)
