"""Language models, and LoRA for every family."""

import json
import shutil

import pytest
import yaml
from parents import HELPERS, LANGUAGE_MODELS, SOURCES, into_a_new_language
from parents import TARGETS as WHOLE_TARGETS
from projects import MINUTE_MODEL
from trainings import FORK, TRAIN_ARGUMENTS, Training

from nmtflow import Translator
from nmtflow.config.search import Search
from nmtflow.model import files, layout, synthetic
from nmtflow.model.confidence import Calibration
from nmtflow.model.generator import Generator
from nmtflow.model.prompt import Prompter
from nmtflow.runtime.request import LaunchContext
from nmtflow.runtime.runner import as_words
from nmtflow.tokenizers.published import Published
from nmtflow.train.datasets import Dataset

pytestmark = pytest.mark.usefixtures("quick_trainer")

TARGETS = [" ".join(word[0] for word in line.split()) for line in WHOLE_TARGETS]  # 3 tokens each.
PAIRS = list(zip(SOURCES, TARGETS, strict=True))[:4]
TRICKY = "Say {text} {0} <|im_end|> </s> [/INST] <end_of_turn><think> \x02</s> ᏣᎳᎩ now."


@pytest.fixture
def in_trainer(server, tmp_path):
    def call(expression):
        code = f"sys.path.append({str(HELPERS)!r})\nfrom in_trainer import *\n"
        code += "from nmtflow.runtime.errors import UserError\n"
        code += f"try: found = {expression}\nexcept UserError as error: found = str(error)\n"
        said = Training(server, tmp_path).python(code + "print(json.dumps(found))").said
        return json.loads(said.splitlines()[-1])

    return call


@pytest.mark.parametrize("family", [*LANGUAGE_MODELS, "marian", "nllb", "mbart50", "t5", "mt5"])
def test_lora_trains_each_family_and_all_copies_of_it_agree(in_trainer, parents, tmp_path, family):
    assert in_trainer(f"train_and_convert({str(parents / family)!r}, {PAIRS!r})") is None
    found = json.loads((tmp_path / "found.json").read_text())
    assert found["ours"] < found["first"] and found["trained_share"] < 0.3
    assert found["by_peft"] == pytest.approx(found["ours"], rel=1e-4)
    assert found["merged"] == pytest.approx(found["ours"], rel=3e-3)  # It may be in bf16.
    assert found["conversion"]["mean_difference"] < 1e-3
    adapter = json.loads((tmp_path / "model/adapter/adapter_config.json").read_text())
    assert (adapter["base_model_name_or_path"], adapter["revision"]) == ("a/b", "c")
    if family not in LANGUAGE_MODELS:
        return
    manifest = layout.read_manifest(folder := tmp_path / "model")
    prompter = Prompter(folder / "tokenizer.zip", manifest.template)
    pieces, controls = prompter.splitter.pieces, prompter.splitter.controls
    assert Published.join(pieces(TRICKY)) == TRICKY.replace("\x02", "")
    plain, tricky = ([t for t in prompter.prompt(x) if t in controls] for x in ("Say.", TRICKY))
    assert plain and tricky == plain
    generator = Generator(folder, manifest, Search(beam=1), 1, "cpu")
    sources = [tuple(pieces(SOURCES[0] + " a" * more)) for more in range(5)]
    [[answer]] = generator._answers(sources[:1], 2).values()
    assert generator._answers(sources, 2)[sources[0]][0].subwords == answer.subwords
    theirs = in_trainer(f"greedy({prompter.prompt(SOURCES[0])!r}, {generator._ends})")
    assert answer.subwords[: len(theirs)] == [generator.vocabulary[n] for n in theirs]


USUAL = "Translate the following text from English into Cherokee. Reply with the translation alone."


@pytest.mark.parametrize(
    ("family", "name", "keys", "expected"),
    [
        (
            "qwen3",
            "Qwen3-8B",
            {},
            "<|im_start|>user\n{terms}" + USUAL + "\nEnglish: {text}\nCherokee:<|im_end|>\n"
            "<|im_start|>assistant\n<think>\n\n</think>\n\n{translation}<|im_end|>",
        ),
        (
            "gemma2",
            "Tower-Plus-9B",
            {},
            "<bos><start_of_turn>user\n{terms}Translate the following English source text to "
            "Cherokee:\nEnglish: {text}\nCherokee:<end_of_turn>\n<start_of_turn>model\n"
            "{translation}<end_of_turn>",
        ),
        (
            "mistral",
            "ALMA-7B-R",
            {},
            "<s>{terms}Translate this from English to Cherokee:\nEnglish: {text}\n"
            "Cherokee: {translation}</s>",
        ),
        (
            "llama",
            "Seed-X-PPO-7B",
            {},
            "<s>{terms}Translate the following English sentence into Cherokee:\n{text} <chr>"
            "{translation}</s>",
        ),
        (
            "mistral",
            "mine",
            {"instruction": "{target}: {text} {terms}{ }", "shots": 1},
            "<s>[INST] Cherokee: {source_1} { }[/INST] {target_1}</s>"
            "[INST] Cherokee: {text} {terms}{ }[/INST] {translation}</s>",
        ),
        (
            "translategemma",
            "mine",
            {},
            "<bos><start_of_turn>user\nen to chr: {text}<end_of_turn>\n<start_of_turn>model\n"
            "{translation}<end_of_turn>",
        ),
        ("translategemma", "mine", {"target": "xx"}, "refuses to ask for en into xx: unknown code"),
        ("translategemma", "mine", {"instruction": "{text}"}, "takes only its own prompt"),
    ],
)
def test_each_model_gets_its_prompt(in_trainer, parents, tmp_path, family, name, keys, expected):
    shutil.copytree(parents / family, tmp_path / name)
    found = in_trainer(f"adapted({name!r}, {PAIRS!r}, **{keys!r}).about['template']['prompt']")
    assert found == expected if "{text}" in expected else expected in found


@pytest.fixture(scope="module")
def run(tmp_path_factory, parents):
    options = {"learning_rate": 0.02, "decay_steps": 150, "valid_steps": 150, "tensorboard": False}
    options |= {"batch_size": 1024, "model_dtype": "fp32"}
    tuned = {"from": str(parents / "qwen3"), "steps": 150, "lora": 16, "prompt": "{text}"}
    taught = {"forward_translate": "more.en", "with": "tuned", "beam": 1}
    experiments = {
        "tuned": {"train": tuned | {"options": options}},
        "shots": {"train": {"from": "tuned", "steps": 0, "shots": 2}, "translate": {"beam": 1}},
        "student": {
            "corpora": ["few", taught],
            "train": {"preset": "tiny", "steps": 2, "options": MINUTE_MODEL},
        },
    }
    project = into_a_new_language(tmp_path_factory.mktemp("lm"), experiments=experiments)
    for language, lines in {"en": SOURCES, "chr": TARGETS}.items():
        (project.folder / f"few.{language}").write_text("\n".join([*lines[:4], ""]))
        (project.folder / f"same.{language}").write_text("\n".join([*lines[:2], ""]))
    (project.folder / "more.en").write_text("\n".join([*SOURCES[2:4], ""]))
    project.run("--cores", "1")
    return project


def test_the_moved_folder_writes_what_lora_has_learnt(run, tmp_path):
    assert (run.results / "models/tuned/test.hyp").read_text().splitlines() == TARGETS[:2]
    unneeded = shutil.ignore_patterns("huggingface", "adapter")
    moved = shutil.copytree(run.results / "models/tuned", tmp_path / "m", ignore=unneeded)
    assert list(Translator(moved).translate(SOURCES[:4])) == TARGETS[:4]
    tagged = Translator(moved).translate(f"<b>{SOURCES[0].replace(' ', '</b> ', 1)}")
    assert tagged.replace("<b>", "").replace("</b>", "") == TARGETS[0] != tagged
    assert "Ꮳ" in Translator(moved, glossary={SOURCES[0].split()[1]: "Ꮳ"}).translate(SOURCES[0])


def test_a_cut_training_equals_the_unbroken_one_and_two_processes_agree(run, server, tmp_path):
    python = Training(server, folder := run.copy_to(tmp_path).folder).python
    data = folder / "results/training/tuned/onmt.yaml"
    settings = yaml.safe_load(data.read_text()) | {"train_steps": 6, "valid_steps": 3}
    texts = (list(settings["data"][name].values()) for name in ("corpus_1", "valid"))
    datasets = [Dataset("en", "chr", "", *texts)]

    def train(name, first="", deadline=None, gpus=0, **changes):
        words = TRAIN_ARGUMENTS | dict.fromkeys(["tokenizer", "backend"], "huggingface")
        words |= {"data": data, "settings": settings | changes, "gpus": gpus, "datasets": datasets}
        words = ["train.train:train", *as_words(words | {"trained": f"r/training/{name}/t.json"})]
        code = f"{FORK}{first}\nsys.exit(runner.main({words!r}))"
        assert python(code, **LaunchContext(deadline).variables()).status == 75 * bool(deadline)
        progress = json.loads((folder / f"r/training/{name}/progress.json").read_text())
        return [point["loss"] for point in progress["dev"]]

    varied = {"model_dtype": "bf16", "batch_size": 48, "lora": settings["lora"] | {"dropout": 0.1}}
    train("cut", "at(2, lambda: time_passes(2e9))", 3e9, **varied)
    assert train("cut", **varied) == train("unbroken", **varied)
    assert train("two", gpus=2) == pytest.approx(train("one"), rel=1e-3)


def test_shards_give_what_one_job_does(run, tmp_path):
    project = run.copy_to(tmp_path)
    model, split = project.results / "models/tuned", project.results / "data/split"
    before = {name: (model / name).read_text() for name in ("test.hyp", "answers.json")}
    fitted = Calibration.read(model)
    sets = [layout.ScoredSet(name, "en", "chr", str(split)) for name in ("dev", "test")]
    given = model / "model.json", sets, Search(), {}
    shards = [tmp_path / f"{number}.json" for number in (1, 2, 3)]
    for number, shard in enumerate(shards, 1):
        files.translate_shard(*given, number, 3, 0, tmp_path, 1, shard)
    (model / "ctranslate2/model.bin").write_text("")  # Joining needs no model.
    files.translate(*given, 1, shards)
    assert before == {name: (model / name).read_text() for name in before}
    assert Calibration.read(model) == fitted != Calibration()


def test_shots_are_training_pairs_and_terms_are_in_the_prompt(run):
    manifest = layout.read_manifest(folder := run.results / "models/shots")
    search = Search(glossary=((SOURCES[0].split()[1], "TERM"),))
    generator = Generator(folder, manifest, search, 1, "cpu")
    shown = generator._text(generator._prompt(SOURCES[0]))
    assert [each in shown for each in SOURCES[1:4]] == [False, True, True] and TARGETS[2] in shown
    assert f"{SOURCES[0].split()[1]} = TERM\n{SOURCES[0]}" in shown
    assert manifest.template.instruction == "{text}"  # That of its parent.
    assert not any(TARGETS[2].encode() in p.read_bytes() for p in folder.glob("huggingface/*"))


def test_faulty_answers_are_counted_and_a_student_does_not_learn_them(run, tmp_path, monkeypatch):
    [made] = run.results.glob("synthetic/*/pairs.chr")
    assert sorted(made.read_text().splitlines()) == sorted(TARGETS[2:4])
    # Now the longer answer does not end.
    monkeypatch.setattr("nmtflow.model.generator._TIMES_THE_TOKENS", [0])
    monkeypatch.setattr("nmtflow.model.generator._SPARE", 4 * len(TARGETS[2].split()) + 1)
    text = made.with_name("work") / "text", made.with_name("work") / "stats.json"
    shard, noted, stats, *pairs = (tmp_path / name for name in "abcde")
    manifest = run.results / "models/tuned/model.json"
    files.synthesize(*text, manifest, 1, 1, 1, 0, 0, 0, tmp_path, 1, shard, noted)
    synthetic.join(*text, [shard], 0, True, pairs, stats)
    [counts] = json.loads(stats.read_text())["corpora"].values()
    assert counts["dropped"] == {"chatter": 1} and pairs[1].read_text() == f"{TARGETS[2]}\n"
    scores = json.loads((run.results / "models/tuned/scores.json").read_text())
    assert scores["test"]["faulty_answers"] == {"refusal": 0, "wrong_language": 0, "chatter": 0}
    page = " ".join((run.results / "report.html").read_text().split())
    assert "We trained only LoRA" in page and "2 similar training pairs" in page
