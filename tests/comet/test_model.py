"""Finding, fetching and sizing a model, none of which needs torch."""

import json
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace
from zipfile import ZipFile

import huggingface_hub
import pytest
import yaml

from nmtflow.config.cluster import Cluster
from nmtflow.evaluate.comet.model import CHECKPOINT, DEFAULT_MODEL, EncoderSize, find_model
from nmtflow.runtime.environment import COMET, Environment
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.paths import Output

HPARAMS = {"class_identifier": "regression_metric", "encoder_model": "XLM-RoBERTa"}
CONFIG = {"num_hidden_layers": 2, "hidden_size": 8, "intermediate_size": 16, "vocab_size": 50}


def describe(folder, **changes):
    text = yaml.dump(HPARAMS | {"pretrained_model": "encoder"} | changes)
    (folder / "hparams.yaml").write_text(text)


def find(written, fetch=True):
    return find_model(str(written), Output("results"), fetch)


@pytest.fixture
def mine(tmp_path, monkeypatch):
    """The files of a model, with its encoder's inside. Only a job would read its weights."""
    monkeypatch.chdir(tmp_path)
    for part in ("checkpoints", "encoder"):
        (tmp_path / "mine" / part).mkdir(parents=True)
    with ZipFile(f"mine/{CHECKPOINT}", "w") as checkpoint:
        checkpoint.writestr("data.pkl", "weights")
    for name in ("config.json", "tokenizer.json", "model.safetensors"):
        Path("mine/encoder", name).write_text(json.dumps(CONFIG))
    describe(Path("mine"))
    return Path("mine")


@pytest.fixture
def hub(mine, monkeypatch):
    """Stands for the Hub's client, and serves `mine` as org/mine and its encoder as `encoder`."""
    state = SimpleNamespace(commit="a" * 40, fetched=[])
    folders = {"org/mine": mine, "encoder": mine / "encoder"}

    def model_info(name, revision):
        paths = (path.relative_to(folders[name]) for path in folders[name].rglob("*.*"))
        siblings = [SimpleNamespace(rfilename=str(path)) for path in paths]
        return SimpleNamespace(sha=revision or state.commit, siblings=siblings, gated="auto")

    def hf_hub_download(name, file, revision, local_dir):
        state.fetched.append(file)
        (local_dir / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(folders[name] / file, local_dir / file)

    monkeypatch.setattr(huggingface_hub, "model_info", model_info)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", hf_hub_download)
    return state


def test_a_dry_run_fetches_nothing_and_expects_the_default_size(hub):
    model = find(DEFAULT_MODEL, fetch=False)
    assert (model.digest, model.size.layers, hub.fetched) == (None, 24, [])
    assert not Path("results").exists()


def test_a_published_model_is_pinned_with_its_encoders_small_files(hub):
    model = find("hf:org/mine")
    assert set(hub.fetched) == {"hparams.yaml", CHECKPOINT, "config.json", "tokenizer.json"}
    assert model.name == f"org/mine@{'a' * 40}" and model.gated and model.digest
    assert model.size == EncoderSize(2, 8, 16, 50)
    assert model.encoder.is_relative_to("results/downloads")
    hub.commit, hub.fetched = "b" * 40, []
    assert find("hf:org/mine") == find("hf:org/mine", fetch=False) == model and not hub.fetched
    assert find(f"hf:org/mine@{'b' * 40}").digest != model.digest


def test_an_unsuitable_one_is_refused_before_its_weights_are_fetched(hub, mine):
    describe(mine, encoder_model="MiniLM")
    with pytest.raises(UserError, match=r"hf:org/mine cannot be used.*its encoder is `MiniLM`"):
        find("hf:org/mine")
    assert hub.fetched == ["hparams.yaml"]


def test_a_local_one_is_known_by_its_content_and_not_by_its_place(mine, tmp_path):
    model, copy = find(mine), shutil.copytree(mine, tmp_path / "copy")
    assert model.name == find(copy).name == find(copy / CHECKPOINT).name == f"local@{model.digest}"
    (copy / "encoder/tokenizer.json").write_text("{}")
    with ZipFile(mine / CHECKPOINT, "a") as checkpoint:
        checkpoint.writestr("more", "weights")
    assert len({model.digest, find(copy).digest, find(mine).digest}) == 3


@pytest.mark.parametrize(
    ("changes", "needs_references", "segments"),
    [
        ({}, True, 3),
        ({"class_identifier": "referenceless_regression_metric"}, False, 2),
        ({"class_identifier": "unified_metric", "input_segments": ["mt", "src"]}, False, 2),
        ({"class_identifier": "xcomet_metric"}, True, 7),
    ],
)
def test_what_each_class_reads(mine, changes, needs_references, segments):
    describe(mine, **changes)
    hparams = find(mine).hparams
    assert (hparams.needs_references, hparams.segments) == (needs_references, segments)


@pytest.mark.parametrize(
    ("file", "text", "said"),
    [
        ("hparams.yaml", None, "cannot read .*hparams.yaml"),
        ("hparams.yaml", "a: [", "not valid YAML"),
        ("hparams.yaml", "", "has no `class_identifier`"),
        ("hparams.yaml", yaml.dump(HPARAMS | {"pretrained_model": "/gone"}), "neither a folder"),
        (CHECKPOINT, None, "it lacks checkpoints/model.ckpt"),
        (CHECKPOINT, "version https://git-lfs", "not a whole checkpoint"),
        ("encoder/tokenizer.json", None, "lacks config.json or a tokenizer"),
        ("encoder/config.json", "{}", "does not describe an encoder"),
    ],
)
def test_a_broken_model_is_explained(mine, file, text, said):
    (mine / file).unlink()
    if text is not None:
        (mine / file).write_text(text)
    with pytest.raises(UserError, match=said):
        find(mine)


def test_a_name_must_say_which_model_is_meant(mine):
    with pytest.raises(UserError, match="written as hf:ORG/NAME"):
        find("Unbabel/wmt22-comet-da")
    first = (mine / CHECKPOINT).rename(mine / "checkpoints/epoch=0.ckpt")
    assert find(mine).checkpoint == first
    shutil.copy(first, mine / "checkpoints/epoch=1.ckpt")
    with pytest.raises(UserError, match="has 2 checkpoints"):
        find(mine)


def test_a_users_own_python_without_comet_is_refused():
    own = Environment.chosen_by(Cluster(trainer_python=sys.executable)).for_backend(COMET)
    with pytest.raises(UserError, match=r"(?s)cannot score with COMET: .*torch.*envs/comet.txt"):
        own.ensure()
