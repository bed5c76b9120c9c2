"""A published model is the same model, however its weights were stored."""

import shutil

import pytest
from trainings import Training, serving

HELPERS = """
from pathlib import Path
from types import SimpleNamespace
from safetensors.torch import load_file
from nmtflow.train.backends.huggingface.model import Optimizer
from nmtflow.train.backends.huggingface.weights import load_network
from nmtflow.train.distributed import Gradients
from nmtflow.train.distributed import ProcessGroup

def store_as_bin(change):
    torch.save(change(load_file("changed/model.safetensors")), "changed/pytorch_model.bin")
    os.remove("changed/model.safetensors")

def transposed(weights):
    return {name: w.T.contiguous().T if w.dim() == 2 else w for name, w in weights.items()}

def updated(folder):
    network = load_network(Path(folder))
    Gradients(network, ProcessGroup(0, 1, torch.device("cpu")))
    options = dict(learning_rate=0.01, warmup_steps=1, decay_steps=9, max_grad_norm=0)
    options |= dict(adam_beta1=0.9, adam_beta2=0.98, weight_decay=0)
    scaler = torch.amp.GradScaler("cpu", enabled=False)
    optimizer = Optimizer(network, SimpleNamespace(**options), scaler)
    ids = torch.arange(5, 25).view(2, 10)
    network(input_ids=ids, labels=ids).loss.backward()
    optimizer.step()
    return network.state_dict()
"""


@pytest.fixture(scope="module")
def server(published_trainer):
    with serving(published_trainer, "huggingface") as process:
        yield process


@pytest.fixture
def run(server, parents, tmp_path):
    """Runs code beside two copies of a family's model, `usual` and `changed`."""

    def run(family, code):
        for name in ("usual", "changed"):
            shutil.copytree(parents / family, tmp_path / name)
        return Training(server, tmp_path).python(HELPERS + code)

    return run


@pytest.mark.parametrize("family", ["mt5", "marian"])
def test_matrices_that_are_stored_transposed_get_their_own_gradients(run, family):
    code = """
store_as_bin(transposed)
torch.testing.assert_close(updated("changed"), updated("usual"))
"""
    assert run(family, code).status == 0
