"""Each published family learns a new language, from raw text to a model folder that is moved."""

import json
import shutil
import subprocess
import sys

import pytest
from parents import FAMILIES, HELPERS, LEARNING_BY_HEART, SOURCES, TARGETS, into_a_new_language

from nmtflow import Translator

pytestmark = pytest.mark.usefixtures("quick_trainer")

CODES = {"marian": ">>chr<<", "nllb": "chr_Cher", "m2m": "__chr__", "mbart50": "chr_XX"}
CODES |= {"mbart25": "chr_XX", "madlad": "<2chr>"}


@pytest.fixture(scope="module")
def run(tmp_path_factory, parents):
    train = {"steps": 300, "options": LEARNING_BY_HEART}
    experiments = {name: {"train": train | {"from": str(parents / name)}} for name in FAMILIES}
    experiments["mbart50"]["train"]["options"] = LEARNING_BY_HEART | {"learning_rate": 0.005}
    project = into_a_new_language(tmp_path_factory.mktemp("families"), experiments=experiments)
    project.run("--cores", "1")
    return project


@pytest.fixture(scope="module")
def moved(run, tmp_path_factory):
    return shutil.copytree(run.results / "models", tmp_path_factory.mktemp("elsewhere") / "models")


@pytest.fixture(scope="module")
def by_transformers(run, moved, pretrained_trainer):
    folders = [moved / name for name in FAMILIES]
    command = [pretrained_trainer.python, HELPERS / "generate.py", run.folder / "same.en", *folders]
    return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_moved_folder_writes_the_new_characters(moved, family):
    assert list(Translator(moved / family).translate(SOURCES)) == TARGETS


@pytest.mark.parametrize("family", FAMILIES)
def test_transformers_writes_them_too(by_transformers, family):
    assert by_transformers[family] == TARGETS


@pytest.mark.parametrize("family", FAMILIES)
def test_the_folder_says_what_was_added_and_carries_the_licence(run, moved, family):
    record = json.loads((moved / family / "training.json").read_text())
    parent, letters = record["parent"], set(filter(str.isalpha, "".join(TARGETS)))
    assert parent["added_language_codes"] == ([CODES[family]] if family in CODES else [])
    assert len(letters) <= parent["added"]["characters"] <= len(letters) + 2
    assert parent["lines_it_could_not_write"]["chr"] == len(TARGETS)
    assert record["conversion"]["mean_difference"] < 1e-3
    assert parent["license"] == "cc-by-nc-4.0"
    assert "license: cc-by-nc-4.0" in (moved / family / "huggingface/README.md").read_text()
    assert (moved / family / "huggingface/LICENSE").read_text() == "The terms.\n"
    assert str(run.folder.parent.parent) not in json.dumps(record)


def test_the_report_credits_each_parent(run):
    page = " ".join((run.results / "report.html").read_text().split())
    # The licence stands with the scores, and again in the methods.
    assert page.count("is fine-tuned from") == page.count("cc-by-nc-4.0") / 2 == len(FAMILIES)
    assert "and the language code chr_Cher." in page


def test_translating_needs_neither_torch_nor_the_weights_for_transformers(moved, tmp_path):
    model = shutil.copytree(moved / "nllb", tmp_path / "m", ignore=lambda *_: ["huggingface"])
    code = (
        f"import sys, nmtflow; print(nmtflow.Translator({str(model)!r}).translate({SOURCES[0]!r}))"
    )
    code += "; assert not {'torch', 'transformers'} & sys.modules.keys()"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == f"{TARGETS[0]}\n"


def test_a_fine_tuned_folder_is_a_parent_too_and_nothing_else_runs_again(run, moved):
    run.configure(experiments={"again": {"train": {"from": str(moved / "m2m"), "steps": 0}}})
    needed = {job["rule"] for job in run.jobs("plan").values() if job["needed"]}
    assert needed == {"apply_parent", "export", "translate", "score", "compare", "report"}
    run.run("--cores", "1")
    again = run.results / "models/again"
    assert (again / "test.hyp").read_text().splitlines() == TARGETS
    assert (again / "huggingface/LICENSE").exists()
