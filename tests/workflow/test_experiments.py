"""Experiments share what they can, and are scored on the same pairs."""

import json
import re
import shutil
from collections import Counter

import pytest
from projects import BRIEF_TRAINING, MINUTE_MODEL

from nmtflow.config.load import load
from nmtflow.plan.project import Project
from nmtflow.plan.requests import common_requests
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.request import Request

pytestmark = pytest.mark.usefixtures("quick_trainer")

TOP = {"source": "et", "target": "en", "corpora": "demo/corpus"}
AFTER_TRAINING = {"export": 1, "translate": 1, "score": 1}


def jobs(project):
    found = Counter(re.findall(r"^rule (\w+):", project.run("-n"), re.M))
    return {rule: n for rule, n in found.items() if rule not in ("all", "compare", "report")}


def test_a_sweep_multiplies_and_a_list_is_a_value():
    sweep = {"bpe.merges": [8000, 16000], "train.seed": [1, 2]}
    experiments = {
        "plain": None,
        "grid": {"sweep": sweep, "train": {"options": {"dropout": [0.1, 0.2]}}},
    }
    top = {"train": {"preset": "tiny", "options": {"heads": 2}}, "experiments": experiments}
    models = {name: run.config for name, run in load(TOP | top).runs().items()}
    assert list(models) == [
        "plain",
        *(f"grid-merges{m}-seed{s}" for m in (8000, 16000) for s in (1, 2)),
    ]
    last = models["grid-merges16000-seed2"]
    assert (last.bpe.merges, last.train.seed, last.train.preset) == (16000, 2, "tiny")
    assert last.train.options == {"heads": 2, "dropout": [0.1, 0.2]}


def test_defaults_follow_an_experiments_own_preset(project, monkeypatch):
    def large(top):
        keys = {"train": {"preset": top}, "experiments": {"large": {"train": {"preset": "base"}}}}
        return Project(TOP | keys, "", has_gpus=lambda _: True).experiments["large"].config.train

    monkeypatch.chdir(project.folder)
    assert large("tiny") == large("base")
    assert (large("tiny").steps, large("tiny").gpus) == (50_000, 1)


@pytest.mark.parametrize(
    ("experiment", "words"),
    [
        ({"bpe": {"merge": 5}}, "experiments.a.bpe.merge: unknown key. Did you mean `merges`?"),
        ({"sweep": {"train.sead": [1, 2]}}, "Did you mean `seed`?"),
        ({"sweep": {"bpe.merges": [5, 0]}}, "experiments.a.bpe.merges: should be greater"),
        ({"sweep": {"bpe.merges": 5}}, "should be a valid list"),
        ({"sweep": {"bpe.merges": [5, 5]}}, "two runs would be named `a-merges5`"),
        ({"sweep": {"bpe": {"merges": [5, 6]}}}, "write the key with dots: `bpe.merges`"),
        ({"tokenizer": ["moses-bpe", "sentencepiece"]}, "To try each value, use `sweep`"),
        ({"sentencepiece": {"vocab_size": "8k"}}, "needs a whole number or `auto`, not '8k'"),
        ({"vocab_size": 500}, "Did you mean `sentencepiece.vocab_size`?"),
        ({"sweep": {"merges": [5]}}, "cannot sweep `merges`"),
        ({"sweep": {"train.seed": list(range(1, 1100))}}, "the limit is 1,000"),
        ({"seed": 2}, "the training's own is `train.seed`"),
        ({"test": 5}, "`test` holds for all experiments"),
        ({"target": "de"}, "may only swap `et` and `en`"),
        ({"source": "en"}, "must differ"),
        ({"swep": {}}, "Did you mean `sweep`?"),
    ],
)
def test_a_mistake_in_an_experiment(experiment, words):
    with pytest.raises(UserError, match=re.escape(words)):
        load(TOP | {"experiments": {"a": experiment}})


def test_requests_of_a_sweep_agree_only_where_that_costs_little():
    sweep = [Request(2, 900, 9), Request(2, 1000, 8), Request(2, 3000, 9), Request(2, 900, 9, 1)]
    shared = common_requests(sweep)
    assert [shared[each] for each in sweep] == [*[Request(2, 1000, 9)] * 2, *sweep[2:]]


def test_files_named_by_side_follow_the_direction_that_names_them(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    forwards = {"source": "demo/corpus.et", "target": "demo/corpus.en"}
    backwards = {"source": "demo/corpus.en", "target": "demo/corpus.et"}
    swap = {"source": "en", "target": "et"}
    experiments = {"inherits": swap, "own": swap | {"corpora": [backwards]}}
    found = Project(TOP | {"corpora": [forwards], "experiments": experiments}, "")
    assert {each.subwords.root for each in found.experiments.values()} == {found.top.subwords.root}


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({"translate": {"beam": 2}}, {}),
        ({"train": {"seed": 2}}, {"train": 1}),
        ({"source": "en", "target": "et"}, {"train": 1, "learn_spacing": 1}),
        ({"bpe": {"merges": 300}}, {"train": 1, "learn_bpe": 1, "apply_bpe": 1, "preprocess": 1}),
        (
            {"tokenizer": "sentencepiece"},
            {"train": 1, "learn_sentencepiece": 1, "apply_sentencepiece": 1},
        ),
    ],
)
def test_a_new_experiment_runs_only_what_is_its_own(finished, changes, expected):
    finished.configure(experiments={"a-new-one": changes, "baseline": {}})
    assert jobs(finished) == expected | AFTER_TRAINING


def test_settings_of_a_tokenizer_that_an_experiment_does_not_use_get_a_warning(project):
    sweep = {"sweep": {"sentencepiece.vocab_size": [400, 500]}}
    project.configure(experiments={"a": sweep, "b": {"tokenizer": "sentencepiece"}})
    assert "`sentencepiece` has no effect on a-vocab_size400" in project.run("nmtflow", "plan")


def test_other_corpora_and_the_other_direction_are_scored_on_the_same_pairs(finished):
    for language in ("et", "en"):
        lines = (finished.folder / f"demo/corpus.{language}").read_text().splitlines(keepends=True)
        (finished.folder / f"half.{language}").write_text("".join(lines[::2]))
    baseline = shutil.copytree(finished.model, finished.folder / "before")
    minute = BRIEF_TRAINING | {"options": MINUTE_MODEL}
    quick_learner = {
        "steps": 100,
        "options": {"batch_size": 512, "warmup_steps": 100, "learning_rate": 0.4},
    }
    finished.configure(
        experiments={
            "baseline": {},
            # Even with this off, no drawn pair may be trained on.
            "half": {"corpora": "half", "clean": {"drop_held_out": False}, "train": minute},
            "backwards": {"source": "en", "target": "et", "train": quick_learner},
        }
    )
    finished.run("--cores", "1")

    def pairs(folder, part):
        sides = ((folder / f"split/{part}.{side}").read_text().split("\n") for side in ("et", "en"))
        return set(zip(*sides, strict=True)) - {("", "")}

    [own] = finished.results.glob("data-*/split/..")
    held_out = pairs(finished.results / "data", "test") | pairs(finished.results / "data", "dev")
    assert pairs(own, "test") == pairs(finished.results / "data", "test")
    assert len(pairs(own, "train")) > 2000
    assert not pairs(own, "train") & held_out
    account = json.loads((own / "stats.json").read_text())["corpora"]["half"]
    assert account["held_out"] > 100
    assert account["read"] == account["kept"] + account["held_out"] + sum(
        account["dropped"].values()
    )

    models = finished.results / "models"
    scores = {
        p.parent.name: json.loads(p.read_text())["test"] for p in models.glob("*/scores.json")
    }
    assert [each["lines"] for each in scores.values()] == [200] * 3
    assert scores["backwards"]["chrf"] > 30  # English against these references scores under 15.
    assert (finished.model / "model.pt").read_bytes() == (baseline / "model.pt").read_bytes()
    assert finished.would_run() == set()


def test_trainings_take_turns_on_this_machines_gpus(finished):
    trainer = finished.folder / "trainer"
    turn = "echo start >>turns; sleep 2; echo end >>turns; exit 1"
    trainer.write_text(f"#!/bin/sh\n[ $# = 1 ] && exit\n{turn}\n")
    trainer.chmod(0o755)
    finished.configure(
        train={"gpus": 1},
        experiments={"grid": {"sweep": {"train.seed": [2, 3]}}},
        cluster={"trainer_python": str(trainer)},
    )
    finished.fails("--cores", "16", "--keep-going")
    assert (finished.folder / "turns").read_text().split() == ["start", "end"] * 2
