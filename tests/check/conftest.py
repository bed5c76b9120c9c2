import shutil

import pytest
import yaml
from projects import AWKWARD_NAME

from nmtflow.locations import bundled
from nmtflow.project.project import Project

DEMO = {"source": "et", "target": "en", "corpora": ["corpus"], "dev": 200, "test": 200}


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """Opens a project with the demo's corpus, and these settings, in the current folder."""
    (folder := tmp_path / AWKWARD_NAME).mkdir()
    monkeypatch.chdir(folder)
    for side in bundled("demo").glob("corpus.*"):
        shutil.copy(side, folder)
    return lambda text="{}": Project(DEMO | yaml.safe_load(text), "config.yaml")
