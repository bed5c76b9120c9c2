import json
import os
import sys
import tarfile
from pathlib import Path

import pytest
from projects import Project

from nmtflow.runtime.locations import bundled


def unpacked(release, tmp_path, monkeypatch, trainer):
    """What a release left, as if it had run here and then been upgraded. See freeze.py."""
    with tarfile.open(Path(__file__).with_name(f"{release}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    paths = {"@ROOT@": tmp_path, "@PYTHON@": sys.executable, "@TRAINER@": trainer.python}
    for ledger in tmp_path.glob("*/.snakemake/nmtflow/submissions/*/jobs.json"):
        text = ledger.read_text()
        for placeholder, path in (paths | {"@NMTFLOW@": bundled("")}).items():
            text = text.replace(placeholder, str(path))
        ledger.write_text(json.dumps(json.loads(text) | {"user": os.getuid()}))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    return tmp_path


@pytest.fixture(params=["18310cd", "79ecb9a"])
def released(request, tmp_path, monkeypatch, trainer):
    return unpacked(request.param, tmp_path, monkeypatch, trainer)


@pytest.fixture
def second_release(tmp_path, monkeypatch, trainer):
    return unpacked("79ecb9a", tmp_path, monkeypatch, trainer)


@pytest.fixture
def trained(released):
    return Project(released / "trained")


@pytest.fixture
def queued(released):
    return Project(released / "queued")
