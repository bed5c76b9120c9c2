"""What users stored with a release opens whole."""

import json
import shutil
import subprocess
import sys

import pytest
from projects import Project

NOT_THE_USERS = shutil.ignore_patterns("results", ".snakemake")
CHEAP = {"translate", "score", "compare", "report"}
WITH_THE_SEARCH_OF_THEN = """
from nmtflow import cli
from nmtflow.model import decoder
decoder.PATIENCE, decoder._SMALL_BYTES = 1, 0
cli.main()
"""


def test_a_model_folder_reproduces_its_translations(trained, tmp_path, monkeypatch):
    # The fixture was made on a CPU without VNNI, whose 8-bit sums differ. These give the same here.
    monkeypatch.setenv("CT2_USE_MKL", "0")
    monkeypatch.setenv("ONEDNN_MAX_CPU_ISA", "AVX2")
    model = shutil.copytree(trained.model, tmp_path / "moved")
    source = (trained.results / "data/split/test.et").read_bytes()
    command = [sys.executable, "-c", WITH_THE_SEARCH_OF_THEN, "translate", model]
    translated = subprocess.check_output(command, input=source)
    assert translated == (model / "test.hyp").read_bytes()


def test_a_finished_project_only_translates_again_and_its_history_still_counts(trained):
    shutil.rmtree(trained.results / "usage")  # Else the history would be made again from these.
    jobs = trained.jobs("plan", "--config", "cluster={min_memory: 0}")
    assert len(jobs) == 15
    assert {job["rule"] for job in jobs.values() if job["needed"]} == CHEAP - {"compare"}
    assert not (trained.results / "choices.json").exists()
    sources = {name: job["sources"]["mem_mb"] for name, job in jobs.items()}
    # A training has another formula now, which the earlier jobs say nothing about.
    new = [name for name, source in sources.items() if not source.startswith("history")]
    assert new == ["train-baseline"]


def test_the_paused_training_goes_on_and_the_finished_one_does_not_run_again(trained, released):
    paused = trained.results / "training/paused"
    before = json.loads((paused / "progress.json").read_text())
    assert 0 < before["step"] < before["steps"]
    model = (trained.model / "model.pt").stat()
    trained.configure(experiments={"baseline": {}, "paused": {"train": {"seed": 2}}})

    said = trained.run("--cores", "1")
    assert f"Going on from step {before['step']}" in said
    assert said.count(" train-") == 1
    assert json.loads((paused / "trained.json").read_text())["devices"].endswith("in fp32")
    assert (trained.model / "model.pt").stat().st_mtime_ns == model.st_mtime_ns
    after, unbroken = (
        json.loads(path.read_text())
        for path in (paused / "progress.json", released / "unbroken.json")
    )
    assert after["dev"][: len(before["dev"])] == before["dev"]
    # Another kind of CPU rounds its sums differently, and the difference grows with the steps.
    ours, losses = ([point["loss"] for point in each["dev"]] for each in (after, unbroken))
    assert ours[0] == pytest.approx(losses[0], rel=0.005)
    assert ours == pytest.approx(losses, rel=0.15)

    said = trained.run("results/training/baseline/trained.json", "--cores=1", "--force")
    assert "this very data and these settings" in said


def test_fine_tuned_and_back_translated_models_are_not_made_again(second_release):
    project = Project(second_release / "chained")
    assert project.would_run() == CHEAP
    assert "nmtflow refresh" in project.run("--cores", "2")
    assert project.would_run() == set()

    card = (project.results / "models/mixed/README.md").read_text()
    for chosen in ("split_unknown: false", "augment: false", "split_sentences: false"):
        assert chosen in card


@pytest.mark.parametrize("defaults", [2, None])
def test_the_second_defaults_hold_with_and_without_their_key(second_release, defaults):
    project = Project(second_release / "automatic")
    project.configure(defaults=defaults)
    jobs = project.jobs("plan").values()
    costly = {job["name"] for job in jobs if job["needed"] and job["rule"] not in CHEAP}
    assert costly == {"train-paused", "export-paused"}
    assert [job["training"] for job in jobs if job["name"] == "train-paused"] == ["resumed"]
    if defaults:
        said = project.run("results/training/paused/trained.json", "--cores", "1")
        assert "Going on from step 38" in said


def test_a_new_experiment_after_a_clean_up_leaves_the_old_split_alone(second_release):
    project = Project(second_release / "trained")
    project.run("nmtflow", "clean")
    project.configure(experiments={"baseline": {}, "other": {"clean": {"drop_copies": False}}})
    needed = {name for name, job in project.jobs("plan").items() if job["needed"]}
    assert "concatenate" in needed and not needed & {"split", "train-baseline"}


def test_raised_steps_go_on_from_the_stored_training(second_release):
    trained = Project(second_release / "trained")
    trained.run("results/models/baseline/test.hyp", "--cores", "1")
    trained.configure(train={"steps": 510})
    assert "Going on from step 500" in trained.run("results/training/baseline/trained.json", "-c1")


def test_a_new_test_set_trains_nothing(trained):
    for code in ("et", "en"):
        (trained.folder / f"news.{code}").write_text(f"Nothing is like this {code}.\n")
    trained.configure(extra_tests={"news": "news"})
    assert trained.would_run() == CHEAP - {"compare"}


def test_after_a_refresh_it_ends_as_a_new_project_does(second_release, tmp_path):
    trained = Project(second_release / "trained")
    said = trained.run("nmtflow", "refresh")
    assert "train-baseline" in said and "split" in said

    trained.configure(train={"steps": 40})
    new = Project(shutil.copytree(trained.folder, tmp_path / "new", ignore=NOT_THE_USERS))
    for project in (trained, new):
        project.run("--cores", "1")
    assert "nmtflow refresh" not in trained.run("nmtflow", "plan")
    for name in ("ctranslate2/model.bin", "test.hyp", "search.json", "scores.json"):
        assert (trained.model / name).read_bytes() == (new.model / name).read_bytes()


def test_a_subfolder_that_it_passed_over_is_read_only_after_a_refresh(second_release):
    project = Project(second_release / "trained")
    project.configure(corpora=["demo"])
    (project.folder / "demo/more").mkdir()
    for code in ("et", "en"):
        (project.folder / f"demo/more/news.{code}").write_text(f"A line of {code}.\n")
    assert project.would_run() == CHEAP - {"compare"}
    project.run("nmtflow", "refresh")
    project.run("results/data/stats.json", "--cores", "1")
    assert "news" in json.loads((project.results / "data/stats.json").read_text())["corpora"]
