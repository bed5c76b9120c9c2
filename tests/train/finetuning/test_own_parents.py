"""Fine-tuning nmtflow's own models."""

import json

import pytest
from projects import Project

from nmtflow import Translator
from nmtflow.runtime.files import read_lines, write_text

pytestmark = pytest.mark.usefixtures("quick_trainer")

# The demo's parent has neither this word nor its letter `þ`.
WORD, NEW_WORD = "book", "þook"


def record(project, name):
    return json.loads((project.results / "models" / name / "training.json").read_text())


def write_domain(project, name, part):
    """Write some of the parent's training pairs, with the new word, as a corpus."""
    for language in ("et", "en"):
        lines = list(read_lines(project.results / f"data/split/train.{language}"))[part]
        text = "".join(f"{line}\n" for line in lines)
        write_text(project.folder / f"{name}.{language}", text.replace(WORD, NEW_WORD))


@pytest.fixture(scope="module")
def run(finished_demo, tmp_path_factory):
    project = finished_demo.copy_to(tmp_path_factory.mktemp("adapted"))
    write_domain(project, "domain", slice(1000))
    write_domain(project, "domain-dev", slice(1000, 1040))
    train = {"from": "baseline", "dev": "domain-dev", "steps": 120}
    adapted = {"corpora": ["domain"], "train": train}
    project.configure(experiments={"baseline": {}, "adapted": adapted})
    project.checked = project.run("nmtflow", "check")
    project.said = project.run("--cores", "1")
    return project


def test_a_child_learns_a_new_character_and_keeps_what_its_parent_knew(run):
    assert "for 2 kinds of model" in run.checked and run.said.count(" train-") == 1
    written = list(read_lines(run.results / "models/adapted/test.hyp"))
    expected = [line.replace(WORD, NEW_WORD) for line in read_lines(run.model / "test.hyp")]
    assert any(NEW_WORD in line for line in written)
    assert sum(map(str.__eq__, written, expected)) > 0.7 * len(expected)
    parent = record(run, "adapted")["parent"]
    assert (parent["name"], parent["added"]["characters"]) == ("baseline", 1)
    assert parent["held_out_pairs_seen"] == {"dev": 0, "test": 0}
    for name in ("codes", "truecase-model", "restore.json"):
        assert (run.model.with_name("adapted") / name).read_bytes() == (
            run.model / name
        ).read_bytes()


def test_it_validates_on_the_domain_and_is_scored_on_the_usual_dev(run):
    [split] = run.results.glob("data-*/split")
    assert (split / "dev.en").read_text() == (run.folder / "domain-dev.en").read_text()
    assert not {*read_lines(split / "dev.en")} & {*read_lines(split / "train.en")}
    assert (
        json.loads((run.results / "models/adapted/scores.json").read_text())["dev"]["lines"] == 200
    )


def test_a_parent_that_is_trained_further_makes_it_stale(run, tmp_path):
    project = run.copy_to(tmp_path)
    assert not any(job["needed"] for job in project.jobs("plan").values())
    project.configure(train={"steps": 305})
    assert (
        "afresh if its parent or its data differs" in project.jobs("plan")["train-adapted"]["why"]
    )
    project.configure(experiments={"adapted": {"train": {"steps": 125}}})
    said = project.run("results/training/adapted/trained.json", "--cores", "1")
    assert "Going on from step 300" in said and "Going on from step 120" not in said


def test_test_sentences_that_the_parent_has_seen_are_counted(run, tmp_path):
    project = Project.demo(tmp_path)
    for language in ("et", "en"):
        seen = list(read_lines(run.results / f"data/split/train.{language}"))[:30]
        write_text(project.folder / f"seen.{language}", "".join(f"{x}\n" for x in seen))
    long = sum(len(line.split()) > 3 for line in seen)
    project.configure(test="seen", train={"from": str(run.model), "steps": 0})
    said = project.run("--cores", "1")
    count = record(project, "baseline")["parent"]["held_out_pairs_seen"]["test"]
    assert 0 < long <= count <= 30 and " train-" not in said and " export-" in said
    assert (
        f"trained on {count} of the 30 pairs of test"
        in (project.results / "report.html").read_text()
    )
    sources = read_lines(project.folder / "seen.et")
    assert [*read_lines(project.model / "test.hyp")] == [*Translator(run.model).translate(sources)]


def test_a_sentencepiece_parent_works_too(project, trainer):
    project.shorten()
    child = {"train": {"from": "parent", "steps": 2}}
    top = {"tokenizer": "sentencepiece", "bpe": None, "train": {"steps": 20}}
    project.configure(**top, experiments={"parent": {}, "child": child})
    project.run("results/models/child/scores.json", "--cores", "1")
    parent, own = (record(project, name) for name in ("parent", "child"))
    assert own["parent"]["added"]["subwords"] == 0
    assert own["dev"][0]["loss"] < parent["dev"][-1]["loss"] + 0.1
