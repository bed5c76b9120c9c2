"""Fine-tuning nmtflow's own models."""

import json
import shutil

import pytest
from projects import Project

from nmtflow import Translator
from nmtflow.data.ancestry import Ancestry
from nmtflow.data.clean.seen import Index, write_index
from nmtflow.data.lines import from_bytes
from nmtflow.model.overlap import ancestry_of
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
    scores = json.loads((run.results / "models/adapted/scores.json").read_text())
    assert [(e["seen_lines"], e["unknown_training"]) for e in scores.values()] == [(0, [])] * 2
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


def test_a_copied_parent_marks_the_lines_that_its_own_parent_has_seen(run, tmp_path):
    project = Project.demo(tmp_path)
    shutil.copytree(run.results / "models/adapted", copied := tmp_path / "far/away/shared")
    for language in ("et", "en"):
        split = run.results / "data/split"
        # Of the baseline's pairs, `adapted` itself was trained on only the first 1,000.
        seen = list(read_lines(split / f"train.{language}"))[2000:2030]
        lines = [*seen, *list(read_lines(split / f"test.{language}"))[:20]]
        write_text(project.folder / f"mine.{language}", "".join(f"{x}\n" for x in lines))
    project.configure(test="mine", seed=2, train={"from": str(copied), "steps": 0})
    said = project.run("--cores", "1")
    test = project.scores()["test"]
    assert (test["seen_lines"], test["unknown_training"]) == (30, [])
    trained_on = {*read_lines(run.results / "data/split/train.en")}
    drawn = [*read_lines(project.results / "data/split/dev.en")]
    assert len(drawn) == 200 and not {line for line in drawn if line.count(" ") > 3} & trained_on
    assert project.scores()["dev"]["seen_lines"] == 0
    assert " train-" not in said and " export-" in said
    cell = f"{test['bleu']:.1f}† ({test['bleu_unseen']:.1f})"
    for text in (said, project.run("nmtflow", "scores"), (project.model / "README.md").read_text()):
        assert cell in text and "30 of the 50 lines of test" in text
    assert "30 of the 50 lines of test" in (project.results / "report.html").read_text()
    sources = read_lines(project.folder / "mine.et")
    assert [*read_lines(project.model / "test.hyp")] == [*Translator(copied).translate(sources)]


def test_a_new_parent_from_elsewhere_leaves_the_drawn_sets_as_they_are(finished, tmp_path):
    copied = shutil.copytree(finished.model, tmp_path / "elsewhere/parent")
    child = {"train": {"from": str(copied), "steps": 0}}
    finished.configure(experiments={"baseline": {}, "child": child})
    assert not {"split", "train"} & finished.would_run()
    assert "`test`" in finished.run("nmtflow", "plan")
    finished.run("nmtflow", "refresh")
    assert "split" in finished.would_run()


def test_a_folder_without_an_index_is_known_only_while_its_project_has_its_text(finished, tmp_path):
    (finished.model / "seen.zip").unlink()
    write_index(ancestry_of(finished.model), index := tmp_path / "index.zip", tmp_path)
    for part, share in {"train": 1, "test": 0}.items():
        sides = (finished.results / f"data/split/{part}.{code}" for code in ("et", "en"))
        assert Index(index).has_seen([from_bytes(p.read_bytes()) for p in sides]).mean() == share
    shutil.rmtree(finished.results / "data")
    assert ancestry_of(finished.model) == Ancestry(unknown=["baseline"])


def test_a_sentencepiece_parent_works_too(project, trainer):
    project.shorten()
    child = {"train": {"from": "parent", "steps": 2}}
    top = {"tokenizer": "sentencepiece", "bpe": None, "train": {"steps": 20}}
    project.configure(**top, experiments={"parent": {}, "child": child})
    project.run("results/models/child/scores.json", "--cores", "1")
    parent, own = (record(project, name) for name in ("parent", "child"))
    assert own["parent"]["added"]["subwords"] == 0
    assert own["dev"][0]["loss"] < parent["dev"][-1]["loss"] + 0.2
