"""The second backend in the trainer's loop, in the checks, and on a real model."""

import json
import shutil
from pathlib import Path

import pytest
import yaml
from parents import LEARNING_BY_HEART, into_a_new_language
from trainings import EXPORT_ARGUMENTS, FORK, TRAIN_ARGUMENTS, Training

from nmtflow import Translator
from nmtflow.plan.project import Project
from nmtflow.runtime.request import LaunchContext
from nmtflow.runtime.runner import as_words

pytestmark = pytest.mark.usefixtures("quick_trainer")

OPTIONS = LEARNING_BY_HEART | {"batch_size": 64, "valid_steps": 5, "dropout": 0.1}
OPTIONS["learning_rate"] = 0.003


@pytest.fixture(scope="module")
def prepared(tmp_path_factory, parents):
    train = {"from": str(parents / "marian"), "steps": 12, "augment": True, "options": OPTIONS}
    project = into_a_new_language(tmp_path_factory.mktemp("prepared"), train=train)
    project.run("--until", "apply_parent", "--cores", "1")
    return project


@pytest.fixture
def step(prepared, server, tmp_path, monkeypatch):
    """Runs `train` or `export` in a copy of that project, after some code of the test's."""
    folder = prepared.copy_to(tmp_path).folder
    monkeypatch.chdir(folder)
    config = yaml.safe_load((folder / "config.yaml").read_text())
    experiment, python = (
        Project(config, "").experiments["baseline"],
        Training(server, folder).python,
    )

    def run(name, first="", status=0, function="train", deadline=None, gpus=0, **options):
        words = TRAIN_ARGUMENTS if function == "train" else EXPORT_ARGUMENTS
        words = words | {"tokenizer": "huggingface", "backend": "huggingface"}
        words["datasets"] = experiment.datasets
        words |= {"data": experiment.subwords.config, "trained": f"results/training/{name}/t.json"}
        if function == "train":
            settings = json.dumps(experiment.config.train.trainer_options() | options)
            words |= {"settings": settings, "gpus": gpus, "device": "cpu"}
        else:
            words |= {"manifest": f"results/models/{name}/m.json"}
            words["tokenizer_files"] = experiment.tokenizer_files[0]
        command = [f"train.{function}:{function}", *as_words(words)]
        code = f"{FORK}{first}\nsys.exit(runner.main({command!r}))"
        done = python(code, **LaunchContext(deadline).variables())
        assert done.status == status, done.said
        return done.said

    return run


def weights(step, name):
    step(name, function="export")
    return Path(f"results/models/{name}/huggingface/model.safetensors").read_bytes()


def losses(name):
    progress = json.loads(Path(f"results/training/{name}/progress.json").read_text())
    return [point["loss"] for point in progress["dev"]]


def test_a_training_that_is_cut_killed_and_extended_equals_the_unbroken_one(step):
    step("unbroken")
    step("cut", "at(3, lambda: time_passes(2e9))", status=75, deadline=3e9)
    step("cut", "at(6, kill)", status=-9)
    assert "Going on from step 3" in step("cut", train_steps=10, gradient_checkpointing=True)
    assert "Going on from step 10" in step("cut")
    assert weights(step, "cut") == weights(step, "unbroken")


def test_two_processes_make_the_updates_of_one(step):
    step("one", dropout=0)
    step("two", dropout=0, gpus=2)
    assert losses("two") == pytest.approx(losses("one"), rel=1e-3)
    assert losses("one")[-1] < losses("one")[0]


def test_r_drop_and_half_precision_run_and_a_diverging_loss_is_loud(step):
    step("twice", r_drop=1, model_dtype="bf16")
    assert losses("twice")[-1] < losses("twice")[0]
    assert "no longer a number" in step("wild", status=1, learning_rate=1e30)


def test_a_wrong_conversion_is_caught(step):
    step("m", train_steps=60, valid_steps=60)  # An untrained model hardly depends on its input.
    unscaled = """
from ctranslate2.converters.transformers import BartLoader
real = BartLoader.set_common_layers
def forgets(self, spec, module):
    real(self, spec, module)
    spec.scale_embeddings = False
BartLoader.set_common_layers = forgets
"""
    assert "differs from the original" in step("m", unscaled, status=1, function="export")


def test_checkpointing_is_used_only_where_it_is_needed(server, tmp_path):
    code = """
from types import SimpleNamespace
from nmtflow.train.backends.huggingface.model import needs_checkpointing
from nmtflow.runtime.errors import UserError
from nmtflow.model.architecture import Architecture
shape = Architecture("m2m_100", 1024, 4096, 12, 12, 256_206, 615e6)
options = SimpleNamespace(batch_size=1024, batch_type="tokens", r_drop=0)
assert [needs_checkpointing(shape, options, size) for size in (18, 24)] == [True, False]
try: needs_checkpointing(shape, options, 11)
except UserError as error: print(error)
"""
    assert "Choose a larger GPU" in Training(server, tmp_path).python(code).said


@pytest.mark.parametrize(
    ("family", "written", "code"),
    [
        *[("nllb", "ar", "arb_Arab"), ("nllb", "zh-TW", "zho_Hant"), ("nllb", "zh", "zho_Hans")],
        *[("nllb", "ko", "kor_Hang"), ("nllb", "no", "nob_Latn"), ("nllb", "fa", "pes_Arab")],
        *[("nllb", "ace_Arab", "ace_Arab"), ("nllb", "sr-Latn", "srp_Latn")],
        *[("nllb", "liv", "liv_Latn"), ("m2m", "est", "__et__"), ("m2m", "pt-BR", "__pt__")],
        *[("nllb", "ps", "pbt_Arab"), ("nllb", "tw", "twi_Latn"), ("m2m", "nb", "__no__")],
        *[("nllb", "tl", "tgl_Latn"), ("madlad", "de", "<2de>")],
        *[("mbart50", "zh", "zh_CN"), ("marian", "de", ">>deu<<")],
    ],
)
def test_language_codes_follow_from_the_config(server, parents, tmp_path, family, written, code):
    script = f"""
from pathlib import Path
from nmtflow.train.backends.huggingface.tokenizer import ParentTokenizer
from nmtflow.train.finetuning import Child
child = Child(["en", {written!r}], [Path()], False, None, "")
print(*ParentTokenizer(Path({str(parents / family)!r}), child, Path("a.zip")).template)
"""
    assert repr(code) in Training(server, tmp_path).python(script).said


def test_a_marian_model_is_not_scored_on_another_language(server, parents, tmp_path):
    script = f"""
from pathlib import Path
from nmtflow.train.backends.huggingface.tokenizer import ParentTokenizer
from nmtflow.train.finetuning import Child
child = Child(["et", "de"], [], False, None, "")
try: ParentTokenizer(Path({str(parents / "marian")!r}), child, Path("a.zip"))
except Exception as error: print(error)
"""
    assert "and not from et into de" in Training(server, tmp_path).python(script).said


def test_the_check_reports_what_the_tokenizer_lacks_and_finds_every_fault(parents, tmp_path):
    broken = shutil.copytree(parents / "t5", tmp_path / "broken")
    (broken / "model.safetensors").unlink()
    (broken / "pytorch_model.bin").write_text("version https://git-lfs.github.com/spec/v1\n")
    trains = {
        "sound": {"from": str(parents / "nllb")},
        "typo": {"from": str(parents / "nllb"), "options": {"learnig_rate": 1}},
        "unknown": {"from": str(parents / "nllb"), "steps": 0},
        "cut": {"from": str(broken)},
    }
    experiments = {name: {"train": train} for name, train in trains.items()}
    said = into_a_new_language(tmp_path, experiments=experiments).fails("nmtflow", "check")
    assert "told the direction by `eng_Latn and chr_Cher`. It lacks chr_Cher" in said
    assert "cannot write 0% of the en lines and 100% of the chr lines" in said
    assert "typo: train.options: a published model has no option `learnig_rate`" in said
    assert "unknown: nllb has no code for one of the languages" in said
    assert "pytorch_model.bin is damaged" in said
    assert "Rehearsing every step" in said and "in a rehearsal" not in said


REAL_TEXT = {
    '"We are away. My aunt has the key."': '"Wir sind weg. Meine Tante hat den Schlüssel."',
    "Доброе утро. The door is open.": "Доброе утро. Die Tür ist geöffnet.",
    "We won 🎉": "Wir haben gewonnen 🎉",
    "Mr. Dvořák in Łódź": "Herr Dvořák in Łódź",
    "It costs ¥3000.": "Es kostet ¥3000.",
    "The value is < 5": "Der Wert ist < 5",
    "25,000 people and 100,000 guests": "25.000 Menschen und 100.000 Gäste",
    "The total is 1,234.56 dollars.": "Die Gesamtsumme beträgt 1.234,56 Dollar.",
    "We had approx. 40 dogs.": "Wir hatten etwa 40 Hunde.",
    "<li><em>A dog runs.</em></li>": "<li><em>Ein Hund läuft.</em></li>",
    "Click <b>Save</b> to go on.": "Klicken Sie auf <b>Speichern</b>, um weiter zu gehen.",
    "Copy $1 to $name$ in %PRODUCTNAME.": "Kopieren Sie $1 in $name$ in %PRODUCTNAME.",
    "    The name\tThe red house": "    Der Name\tDas rote Haus",
    "Changes are saved.": "Änderungen werden gespeichert.",
}


def test_the_real_t5_translates_as_published_and_after_fine_tuning(pretrained_trainer, project):
    pairs = {
        "The house is wonderful.": "Das Haus ist wunderbar.",
        "I have a dog.": "Ich hab 'nen Hund.",
    }
    for language, lines in {"en": pairs, "de": pairs.values()}.items():
        for name in ("few", "same"):
            (project.folder / f"{name}.{language}").write_text("\n".join([*lines, ""]))
    train = {"from": "hf:google-t5/t5-small", "gpus": 0, "steps": 0}
    config = {"source": "en", "target": "de", "corpora": "few", "dev": "same", "test": "same"}
    config |= {"clean": {"drop_held_out": False}, "train": train}
    config |= {"translate": {"copy_through": True}}
    config["experiments"] = {"published": {}, "tuned": {"train": {"steps": 10}}}
    (project.folder / "config.yaml").write_text(json.dumps(config))
    project.run("--cores", "1")
    published, tuned = (project.results / "models" / name for name in config["experiments"])
    assert [*Translator(published).translate(pairs)] == [
        "Das Haus ist wunderbar.",
        "Ich habe einen Hund.",
    ]
    paid = Translator(published).translate("Last year he has bought 12345 dogs.")
    assert "12345 Hunde" in paid and Translator(published).translate("Ask {0}.").count("{0}") == 1
    braces = Translator(published).translate("Use the set {a, b} here.")
    assert "{a, b}" in braces
    assert [*Translator(published).translate(REAL_TEXT)] == [*REAL_TEXT.values()]
    terms = Translator(published, glossary={"dog": "Dackel"})
    assert terms.translate("I have a dog.") == "Ich habe einen Dackel."
    assert [*Translator(tuned).translate(pairs)] == [*pairs.values()]
    assert "license: apache-2.0" in (tuned / "huggingface/README.md").read_text()
    shutil.rmtree(project.results)  # It takes over 3 GB.
