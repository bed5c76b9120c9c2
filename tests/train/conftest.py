import shutil

import pytest
from trainings import Training, serving


@pytest.fixture(scope="session")
def server(trainer):
    with serving(trainer, "opennmt") as process:
        yield process


@pytest.fixture
def training(server, tmp_path):
    return Training(server, tmp_path / "a run's #1")


@pytest.fixture
def other(server, tmp_path):
    return Training(server, tmp_path / "other")


@pytest.fixture(scope="session")
def unbroken(server, tmp_path_factory):
    """30 steps at one go, which is over two epochs, and what came of them."""
    training = Training(server, tmp_path_factory.mktemp("unbroken") / "project")
    training.train()
    training.expected = training.outcome()
    return training


@pytest.fixture
def trained(unbroken, tmp_path):
    """A copy of that, with new dates."""
    copy = shutil.copytree(unbroken.folder, tmp_path / "copy", copy_function=shutil.copyfile)
    return Training(unbroken.server, copy)
