import os

import pytest


@pytest.fixture
def project(project):
    """Without the rehearsal, which has tests of its own."""
    project.configure(check=False)
    return project


@pytest.fixture
def finished(finished):
    finished.configure(check=False)
    return finished


@pytest.fixture
def site_wrapper(cluster, tmp_path, monkeypatch):
    """Puts a script in front of a real command, which it can call as "$real"."""
    folder = tmp_path / "wrappers"
    folder.mkdir()
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")

    def wrap(program, body):
        (folder / program).write_text(f"#!/bin/bash\nreal={cluster.bin / program}\n{body}\n")
        (folder / program).chmod(0o755)
        return folder / program

    return wrap
