"""More metrics, systems and test sets for a finished project, and its model's card."""

import csv
import getpass
import io
import re
import shutil

import pytest
import yaml
from huggingface_hub import ModelCard
from projects import BRIEF_TRAINING, MINUTE_MODEL, Project

from nmtflow import Translator
from nmtflow.cli.init import init
from nmtflow.runtime.files import read_json, read_lines, write_text

pytestmark = pytest.mark.usefixtures("quick_trainer")

SCORING = {"score", "report"}


def write_set(project, name, sources, targets):
    for code, lines in {"et": sources, "en": targets}.items():
        write_text(project.folder / f"{name}.{code}", "".join(f"{line}\n" for line in lines))


def with_two_trained_lines(project, name):
    sides = [read_lines(project.results / f"data/split/train.{code}") for code in ("et", "en")]
    seen = [pair for pair in zip(*sides, strict=True) if len(pair[1].split()) > 5][:2]
    write_set(project, name, *zip(*seen, ("Uus lause on siin.", "A new one is here."), strict=True))


def test_a_glossary_trains_nothing_and_goes_with_the_model(finished):
    finished.configure(translate={"glossary": "terms.tsv"})
    assert "the glossary terms.tsv is not a file" in finished.fails("-n")
    write_text(finished.folder / "terms.tsv", "et\ten\nkass\tmoggy\nkoer\thound\n")
    assert finished.would_run() == SCORING | {"translate"}
    (finished.model / "confidence.json").write_text("{")
    finished.run("--cores", "1")
    test, written = finished.scores()["test"], (finished.model / "test.hyp").read_text()
    assert test["terms"] == test["terms_used"] == len(re.findall("(?i)mogg|hound", written)) > 0
    assert f"100% of the {test['terms']} terms" in (finished.results / "report.html").read_text()
    assert "moggy" in Translator(finished.model).translate("Kass magab.").lower()
    assert "moggy" not in Translator(finished.model, glossary="").translate("Kass magab.").lower()
    write_text(finished.folder / "terms.tsv", "et\ten\nkass\ttomcat\n")
    assert finished.would_run() == SCORING | {"translate"}


def test_a_metric_a_system_and_a_test_set_train_nothing(finished):
    trained = (finished.model / "model.pt").stat().st_mtime_ns
    finished.configure(metrics=["chrf++", "bleu"])
    assert finished.would_run() == SCORING

    lines = read_lines(finished.results / "data/split/test.en")
    write_set(finished, "other", [], (line.replace("the ", "") + "!" for line in lines))
    finished.configure(systems={"R&D 1": {"test": "other.en"}})
    of_systems = {"read_system", "score_system", "compare"}
    assert finished.would_run() == SCORING | of_systems

    write_set(finished, "fresh", ["Sellist lauset ei ole nähtud."], ["No such line was seen."])
    with_two_trained_lines(finished, "seen")
    fresh = {"source": "fresh.et", "target": "fresh.en"}
    finished.configure(
        extra_tests={"fresh": fresh, "seen": {"path": "seen", "allow_overlap": True}}
    )
    assert finished.would_run() == SCORING | of_systems | {"translate"}
    (finished.model / "README.md").write_text("My own words.")
    finished.run("--cores", "1")

    assert not finished.would_run()
    assert (finished.model / "model.pt").stat().st_mtime_ns == trained
    said = finished.run("nmtflow", "scores", "--format", "csv")
    warning, table = re.split("(?=name,set,)", said)
    assert "2 of the 3 lines of seen" in " ".join(warning.split())
    rows = csv.DictReader(io.StringIO(table))
    printed = {(r["name"], r["set"]): float(r["score"]) for r in rows if r["metric"] == "chrf++"}
    assert printed.pop(("R&D 1", "test")) > 80
    assert printed.pop(("baseline", "seen (unseen)")) == finished.scores()["seen"]["chrf++_unseen"]
    assert printed == {("baseline", name): e["chrf++"] for name, e in finished.scores().items()}
    assert len(printed) == 4
    assert "has 2 of the 3 lines of seen" in (finished.results / "report.html").read_text()
    [saved] = finished.results.glob("replaced/yours-*/models/baseline/README.md")
    assert saved.read_text() == "My own words."

    write_set(finished, "fresh", ["Ka seda lauset ei ole nähtud."], ["Nor was this line seen."])
    assert finished.would_run() == SCORING | {"translate", "compare"}
    assert "not yet scored with this config: baseline" in finished.run("nmtflow", "scores")
    assert "split" in finished.would_run("--config", "seed=2")
    finished.run("--cores", "1", "--forcerun", "split", "--until", "split")
    assert "split" not in finished.would_run()


def test_a_set_that_training_has_seen_is_said_to_train_again(finished):
    with_two_trained_lines(finished, "seen")
    finished.configure(extra_tests={"seen": "seen"})
    said = " ".join(finished.run("nmtflow", "plan").split())
    assert "has 2 of the lines of the new set `seen`" in said
    assert "baseline will be trained again" in said and "`allow_overlap: true`" in said
    assert {"split", "train"} <= finished.would_run()


def test_a_systems_file_is_checked_before_the_queue(finished):
    write_set(finished, "other", [], ["Only one line."])
    finished.configure(systems={"other": {"test": "other.en"}})
    assert "other.en has 1 lines, but the set `test` has" in finished.fails("nmtflow", "check")


def test_a_system_that_is_the_reference_is_refused_before_the_queue(finished):
    write_set(finished, "own", ["Sellist lauset ei ole nähtud."], ["No such line was seen."])
    finished.configure(extra_tests={"own": "own"}, systems={"other": {"own": "own.en"}})
    assert "own.en is the reference" in finished.fails("nmtflow", "check")


def test_the_card_is_the_hubs_and_its_config_gives_the_same_translations(
    project, trainer, tmp_path
):
    project.shorten()
    corpora = shutil.move(project.folder / "demo", tmp_path / getpass.getuser())
    project.configure(corpora=[f"{corpora}/corpus"], translate={"beam": 1})
    project.configure(train=BRIEF_TRAINING | {"options": MINUTE_MODEL, "seed": 7})
    project.run("--cores", "1")
    card = ModelCard.load(project.model / "README.md")
    assert card.data.language == ["et", "en"] and card.data.pipeline_tag == "translation"
    results = {(e.dataset_name, e.metric_type): e.metric_value for e in card.data.eval_results}
    assert results["test", "chrf"] == project.scores()["test"]["chrf"]
    assert str(tmp_path) not in card.content and f"{getpass.getuser()}/" not in card.content
    assert re.search(r"took \d+ s on 1 x CPU", card.text) and "The seed was 7." in card.text

    init(tmp_path / "again", demo=False)
    again = Project(tmp_path / "again")
    for name in re.findall(r"^[0-9a-f]{64}  (.+)", card.text, re.M):
        shutil.copy(corpora / name, again.folder / name)
    config = re.search(r"```yaml\n(.*?)```", card.text, re.S)[1]
    assert "defaults" not in yaml.safe_load(config)
    (again.folder / "config.yaml").write_text(config)
    again.run("--cores", "1", "results/models/baseline/test.hyp")
    weights = [read_json(each.model / "model.json")["sha256"] for each in (project, again)]
    assert weights[0]["ctranslate2/model.bin"] == weights[1]["ctranslate2/model.bin"]
    assert (again.model / "test.hyp").read_text() == (project.model / "test.hyp").read_text()
