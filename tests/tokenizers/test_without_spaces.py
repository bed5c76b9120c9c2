"""Languages that are written without spaces, from raw text to a moved model folder."""

import json
import shutil

import pytest
import yaml
from data.support import prepare, write_pairs
from projects import Project

from nmtflow import Translator
from nmtflow.cli.init import init

SUBJECTS = {"猫": "猫", "狗": "犬", "老师": "先生", "学生": "学生"}
ENDINGS = {
    "今天在家里睡觉。": "は今日、家で寝ています。",
    "明天去东京吗？": "は明日、東京へ行きますか？",
    "说：“你好，世界！”": "は「こんにちは、世界！」と言いました。",
    "有１２个苹果……": "はりんごを１２個（！）持っています…",
}
PAIRS = [(zh + end, ja + ENDINGS[end]) for zh, ja in SUBJECTS.items() for end in ENDINGS]
OPTIONS = {"hidden_size": 64, "enc_layers": 1, "warmup_steps": 30, "learning_rate": 0.4}


def new_project(folder, **settings):
    init(folder, demo=False)
    for name in ("train", "test"):
        for side, language in enumerate(["zh", "ja"]):
            (folder / f"{name}.{language}").write_text("".join(f"{p[side]}\n" for p in PAIRS))
    config = {"source": "zh", "target": "ja", "corpora": "train", "dev": "test", "test": "test"}
    (folder / "config.yaml").write_text(yaml.safe_dump(config | settings))
    return Project(folder)


def test_a_model_that_has_learnt_sentences_gives_them_back_as_written(tmp_path, trainer):
    project = new_project(
        tmp_path / "project",
        tokenizer="auto",
        clean={"drop_held_out": False},
        train={"preset": "tiny", "steps": 150, "options": OPTIONS},
    )
    said = project.run("--cores", "1")
    assert "without spaces" not in said
    assert "reduced from 2,000" in said
    assert "reduced from 2,000" in (project.results / "report.html").read_text()
    assert not (project.results / "data/truecased").exists()

    moved = shutil.move(project.model, tmp_path / "moved")
    assert json.loads((moved / "model.json").read_text())["tokenizer"] == "sentencepiece"
    sources, targets = map(list, zip(*PAIRS, strict=True))
    assert list(Translator(moved).translate(sources)) == targets
    assert (moved / "test.hyp").read_text().splitlines() == targets


@pytest.mark.parametrize(
    ("shared", "leaks"),
    [("我们今天下午一起去北京。", 1), ("แมวนอนอยู่บนโซฟาทั้งวัน", 1), ("谢谢你。", 0)],
)
def test_a_test_sentence_with_another_translation_leaves_training(
    tmp_path, monkeypatch, shared, leaks
):
    monkeypatch.chdir(tmp_path)
    train = write_pairs("train", [*PAIRS, (shared, "あ")], ("zh", "ja"))
    test = write_pairs("test", [(shared, "い")], ("zh", "ja"))
    dev = write_pairs("dev", [("好", "う")], ("zh", "ja"))
    _, stats = prepare(train, source="zh", target="ja", dev=dev, test=test)
    assert stats["corpora"]["train"]["dropped"].get("in_dev_or_test", 0) == leaks
    assert any("Set `tokenizer: sentencepiece`" in warning for warning in stats["warnings"])
