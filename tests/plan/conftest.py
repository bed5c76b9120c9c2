import pytest
import yaml

from nmtflow.plan.project import Project


@pytest.fixture
def opened(tmp_path, monkeypatch):
    """Opens a project with a corpus of one pair, and these settings, in the current folder."""
    monkeypatch.chdir(tmp_path)
    for language in ("et", "en"):
        (tmp_path / f"a.{language}").write_text(f"{language}\n")
    least = {"source": "et", "target": "en", "corpora": "a"}
    return lambda text="{}": Project(least | yaml.safe_load(text), "config.yaml")
