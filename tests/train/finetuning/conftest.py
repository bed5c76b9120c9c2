import pytest
from trainings import serving


@pytest.fixture(scope="module")
def server(pretrained_trainer):
    with serving(pretrained_trainer, "huggingface") as process:
        yield process
