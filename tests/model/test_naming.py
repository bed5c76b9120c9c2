from pathlib import Path

import pytest

from nmtflow.cli.translate import experiment_name, find_model
from nmtflow.runtime.files import write_text
from nmtflow.runtime.paths import Output


@pytest.fixture(autouse=True)
def _models(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("out/models/small", "out/models/large", "large"):
        write_text(Path(folder, "model.json"), "{}")


@pytest.mark.parametrize(
    ("name", "folder"), [("small", "out/models/small"), ("large", "large"), ("./small", "small")]
)
def test_a_model_is_named_by_its_folder_or_else_by_its_experiment(name, folder):
    assert find_model(name, lambda: Output("out")) == Path(folder)


@pytest.mark.parametrize(("folder", "name"), [("out/models/new", "new"), ("large", None)])
def test_only_a_folder_among_the_projects_models_is_an_experiments(folder, name):
    assert experiment_name(Path(folder).absolute(), Output("out")) == name
