import os

import pytest
from projects import Project

from nmtflow.config.cluster import Cluster
from nmtflow.trainer.environment import Environment

# Tests share their cores. Threads that spin while they wait then train ten times slower.
os.environ["OMP_WAIT_POLICY"] = "passive"


@pytest.fixture(scope="session")
def trainer():
    """The real environment, built once and shared with the user's own projects."""
    environment = Environment.chosen_by(Cluster())
    environment.ensure()
    return environment


@pytest.fixture(scope="session")
def finished_demo(tmp_path_factory, trainer):
    """Read it, or change a copy."""
    project = Project.demo(tmp_path_factory.mktemp("demo"))
    project.run("--cores", "1")
    return project


@pytest.fixture
def finished(finished_demo, tmp_path):
    return finished_demo.copy_to(tmp_path)


@pytest.fixture
def project(tmp_path):
    """The demo, not yet run."""
    return Project.demo(tmp_path)
