import json
import os
import sys
import tarfile
from pathlib import Path

import pytest
from projects import Project

from nmtflow.runtime.locations import bundled

ARCHIVE = Path(__file__).with_name("18310cd.tar.xz")


@pytest.fixture
def released(tmp_path, monkeypatch, trainer):
    """What the first release left, as if it had run here and then been upgraded. See freeze.py."""
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(tmp_path, filter="data")
    paths = {"@ROOT@": tmp_path, "@PYTHON@": sys.executable, "@TRAINER@": trainer.python}
    for ledger in tmp_path.glob("*/.snakemake/nmtflow/submissions/*/jobs.json"):
        text = ledger.read_text()
        for placeholder, path in (paths | {"@NMTFLOW@": bundled("")}).items():
            text = text.replace(placeholder, str(path))
        ledger.write_text(json.dumps(json.loads(text) | {"user": os.getuid()}))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path


@pytest.fixture
def trained(released):
    return Project(released / "trained")


@pytest.fixture
def queued(released):
    return Project(released / "queued")
