"""New projects beside what a release left."""

import json
import shutil

import pytest

from nmtflow.check import advice
from nmtflow.plan.project import Project


def test_results_under_the_name_that_the_first_release_read_are_pointed_out(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    (project.folder / "2026.1").mkdir()
    config = {"source": "et", "target": "en", "corpora": "demo/corpus", "output": "2026.10"}
    [warning] = advice.warnings(Project(config | {"dev": 50, "test": 50}, "config.yaml"))
    assert "read 2026.10 as 2026.1" in warning


@pytest.mark.parametrize("released", ["18310cd"], indirect=True)
def test_a_released_model_is_a_parent_also_for_another_language(trained, project):
    project.shorten()
    shutil.copytree(trained.model, project.folder / "old")
    (project.folder / "demo/corpus.en").rename(project.folder / "demo/corpus.fi")
    corpora = [{"path": "demo/corpus", "trust": True}]
    project.configure(target="fi", corpora=corpora, train={"from": "old", "steps": 0})
    assert "translates from et into en, and not from et into fi" in project.fails("-n")
    project.configure(train={"steps": 3})
    project.run("--cores", "1")
    parent, own = (
        json.loads((model / "training.json").read_text())
        for model in (trained.model, project.model)
    )
    assert own["dev"][0]["loss"] < parent["dev"][0]["loss"]
    assert json.loads((project.model / "restore.json").read_text())["language"] == "fi"
