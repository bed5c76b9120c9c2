import os
import signal

import pytest
from filelock import FileLock
from projects import Project

from nmtflow.config.cluster import Cluster
from nmtflow.envs.environment import Environment

# Tests share their cores. Threads that spin while they wait then train ten times slower.
os.environ["OMP_WAIT_POLICY"] = "passive"
# A shell starts a background command with Ctrl-C ignored, and its children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session", autouse=True)
def _not_the_developers_own_files(tmp_path_factory):
    for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        os.environ[name] = str(tmp_path_factory.mktemp("home"))
    # No test may reach this machine's own Slurm. The test cluster's commands name their config.
    os.environ["SLURM_CONF"] = os.devnull


@pytest.fixture(autouse=True)
def _no_history(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture(scope="session")
def trainer():
    """The real environment, built once and shared with the user's own projects."""
    environment = Environment.chosen_by(Cluster())
    environment.ensure()
    return environment


@pytest.fixture(scope="session")
def finished_demo(tmp_path_factory, trainer):
    """Read it, or change a copy."""
    base = tmp_path_factory.getbasetemp()
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with FileLock(shared / "demo.lock"):
        project = Project.demo(shared / "demo")
        if not (project.results / "report.html").exists():
            project.run("--cores", "1")
    return project


@pytest.fixture
def finished(finished_demo, tmp_path):
    return finished_demo.copy_to(tmp_path)


@pytest.fixture
def project(tmp_path):
    """The demo, not yet run."""
    return Project.demo(tmp_path)
