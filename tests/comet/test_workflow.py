"""COMET as one of `metrics`."""

from statistics import fmean

import pytest

from nmtflow.runtime.files import read_json


def test_comet_is_added_without_translating_again(finished, comet_models, comet_score):
    model, split = comet_models / "regression", finished.results / "data/split"
    worse = (finished.model / "test.hyp").read_bytes().lower().replace(b"the ", b"")
    (finished.folder / "other.en").write_bytes(worse)
    finished.configure(metrics=["comet", "bleu"], comet_model=str(model))
    assert finished.would_run() == {"score_comet", "score", "report"}
    finished.configure(systems={"other": {"test": "other.en"}})
    finished.run("--cores", "1")
    texts = split / "test.et", finished.model / "test.hyp", split / "test.en"
    ours = finished.scores()["test"]
    assert ours["comet"] == pytest.approx(fmean(comet_score(model, *texts)), abs=1e-4)
    other = read_json(finished.results / "systems/other/scores.json")["test"]["comet"]
    test = read_json(finished.results / "comparison.json")["systems"]["other"]["sets"]["test"]
    assert test["comet_difference"] == pytest.approx(other - ours["comet"], abs=2e-4)
    assert ours["comet_signature"] in (finished.results / "report.html").read_text()
    assert str(comet_models) not in (finished.model / "README.md").read_text()
