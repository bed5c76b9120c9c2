from pathlib import Path

import pytest

from nmtflow.errors import UserError
from nmtflow.model.naming import find_model
from nmtflow.paths import Output
from nmtflow.runtime.files import write_text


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


def test_an_unknown_name_gets_the_known_ones():
    with pytest.raises(UserError, match="Name one of: large, small"):
        find_model("smal", lambda: Output("out"))
