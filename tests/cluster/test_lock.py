"""The ledger's lock, on file systems whose `flock` fails or does not reach other nodes."""

import errno
import fcntl
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest
from filelock import Timeout

from nmtflow.cluster.ledger import Ledger

HOLDER = """
import sys
from nmtflow.cluster.ledger import Ledger
{}
with Ledger("results").lock():
    print("held", flush=True)
    sys.stdin.read()
"""
ON_ANOTHER_NODE = """
import socket, nmtflow.runtime.files
socket.gethostname = lambda: "another-node"
nmtflow.runtime.files._LEASE_SECONDS = 1.5
"""


@pytest.fixture(autouse=True)
def _in_a_project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@contextmanager
def holder(first=""):
    """Hold the lock in another process, and kill that at the end."""
    command = [sys.executable, "-c", HOLDER.format(first)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline() == b"held\n"
            yield
        finally:
            process.kill()


@pytest.mark.parametrize("error", [524, errno.ENOLCK, errno.ENOSYS, None])
def test_it_keeps_others_out_without_flock_and_is_free_once_its_holder_is_killed(
    monkeypatch, error
):
    """With no error, this is Lustre's `localflock`, which grants each node its own lock."""

    def flock(*_):
        if error:
            raise OSError(error, "This file system has no flock.")

    monkeypatch.setattr(fcntl, "flock", flock)
    with holder(), pytest.raises(Timeout):
        Ledger("results").lock().acquire(timeout=0.3)
    with Ledger("results").lock().acquire(timeout=5) as lock:
        assert lock.is_locked


def test_a_holder_on_another_node_keeps_it_while_it_lives_and_loses_it_soon_after(monkeypatch):
    monkeypatch.setattr("nmtflow.runtime.files._LEASE_SECONDS", 1.5)
    with holder(ON_ANOTHER_NODE), pytest.raises(Timeout):
        Ledger("results").lock().acquire(timeout=2.5)
    killed = time.monotonic()
    with Ledger("results").lock().acquire(timeout=10):
        assert time.monotonic() - killed >= 1
