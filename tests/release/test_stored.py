"""What users stored with the first release opens whole."""

import json
import shutil
import subprocess
import sys

import pytest

WITH_THE_SEARCH_OF_THEN = """
from nmtflow import cli
from nmtflow.model import decoder
decoder._PATIENCE, decoder._SMALL_BYTES = 1, 0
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


def test_a_finished_project_has_nothing_to_run_and_its_history_still_counts(trained):
    shutil.rmtree(trained.results / "usage")  # Else the history would be made again from these.
    jobs = trained.jobs("plan", "--config", "cluster={min_memory: 0}")
    assert len(jobs) == 15
    assert [name for name, job in jobs.items() if job["needed"]] == []
    sources = {name: job["sources"]["mem_mb"] for name, job in jobs.items()}
    assert [name for name, source in sources.items() if not source.startswith("history")] == []


def test_the_paused_training_goes_on_and_the_finished_one_does_not_run_again(trained, released):
    paused = trained.results / "training/paused"
    before = json.loads((paused / "progress.json").read_text())
    assert 0 < before["step"] < before["steps"]
    model = (trained.model / "model.pt").stat()
    trained.configure(experiments={"baseline": {}, "paused": {"train": {"seed": 2}}})

    said = trained.run("--cores", "1")
    assert f"Going on from step {before['step']}" in said
    assert said.count(" train-") == 1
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
