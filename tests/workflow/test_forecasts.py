"""The plan says what each training will do, and the training then does that."""

import shutil

import pytest
import yaml

pytestmark = pytest.mark.usefixtures("quick_trainer")

TRAINED = "results/models/baseline/model.pt"


def training(project):
    return project.jobs("plan")["train-baseline"]


def steps_of(project):
    return yaml.safe_load((project.folder / "config.yaml").read_text())["train"]["steps"]


def test_a_first_training_starts_afresh(project):
    assert training(project)["training"] == "afresh"
    assert "train-baseline starts afresh." in project.run("nmtflow", "plan")


@pytest.mark.parametrize(
    ("changes", "kind", "words"),
    [
        ({}, "finished", "has finished"),
        ({"train": {"steps": 100_000}}, "resumed", "goes on from step"),
        ({"train": {"seed": 2}}, "afresh", "its settings have changed"),
        ({"filter": {"max_ratio": 8}}, "afresh", "if its new data differs"),
    ],
)
def test_a_change(finished, changes, kind, words):
    finished.configure(**changes)
    planned = training(finished)
    assert planned["training"] == kind
    assert words in planned["why"]


def test_lowered_steps_are_warned_of_before_the_training_restarts(finished):
    reached = steps_of(finished)
    finished.configure(train={"steps": 2})
    warning = f"`steps: 2` is below the {reached:,} that it has reached"
    assert f"warning: the training of baseline starts afresh, because {warning}" in finished.run(
        "nmtflow", "plan"
    )
    said = finished.run(TRAINED, "--cores", "1")
    assert said.index(warning) < said.index(" train-baseline")


def test_deleted_checkpoints_are_warned_of(finished):
    shutil.rmtree(finished.results / "training/baseline")
    finished.configure(filter={"max_ratio": 100})
    assert "warning: the training of baseline starts afresh" in finished.run("nmtflow", "plan")
    assert "has no checkpoint to go on from" in training(finished)["why"]


def test_a_training_that_is_reused_asks_for_no_gpu(finished):
    before = (finished.model / "model.pt").read_bytes()
    finished.configure(train={"gpus": 1})
    shutil.rmtree(finished.results / "data")
    planned = training(finished)
    assert (planned["training"], planned["gpus"]) == ("reused", 0)
    assert "this very data and these settings" in finished.run("--cores", "1")
    assert (finished.model / "model.pt").read_bytes() == before
    assert "dev loss" in (finished.results / "training/baseline/train.log").read_text()
    finished.configure(train={"seed": 2})
    assert training(finished)["gpus"] == 1


def test_data_that_is_made_from_an_edited_result_may_differ(finished):
    with (finished.results / "data/split/train.en").open("r+") as file:
        file.write("X")
    assert "if its new data differs" in training(finished)["why"]


def test_a_checkpoint_that_is_cut_short_is_not_counted_on(finished):
    for checkpoint in (finished.results / "training/baseline/checkpoints").iterdir():
        checkpoint.write_bytes(checkpoint.read_bytes()[:100])
    finished.configure(train={"steps": 100_000})
    assert "warning: the training of baseline starts afresh" in finished.run("nmtflow", "plan")
