import shutil

import pytest
import yaml
from projects import AWKWARD_NAME

from nmtflow.plan.project import Project
from nmtflow.runtime.locations import bundled

DEMO = {"source": "et", "target": "en", "corpora": ["corpus"], "dev": 200, "test": 200}


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """Opens a project with the demo's corpus, and these settings, in the current folder."""
    (folder := tmp_path / AWKWARD_NAME).mkdir()
    monkeypatch.chdir(folder)
    for side in bundled("demo").glob("corpus.*"):
        shutil.copy(side, folder)
    return lambda text="{}": Project(DEMO | yaml.safe_load(text), "config.yaml")
