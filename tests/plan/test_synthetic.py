"""Corpora that a model makes, and their weights, as they are planned before any job runs."""

import json
from pathlib import Path

import pytest

from nmtflow.plan.steps import STEPS
from nmtflow.plan.steps.declaration import SPLIT, TRAIN
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import write_text

BACKWARDS = "backwards: {source: en, target: et}"
MADE = "{back_translate: news.en, with: backwards}"


@pytest.fixture(autouse=True)
def _news(opened):
    for language in ("et", "en"):
        Path(f"news.{language}").write_text("".join(f"This is line {n}.\n" for n in range(5000)))


def with_corpora(opened, items, top="", **others):
    more = "".join(f"{name}: {text}, " for name, text in others.items())
    return opened(f"{top}\nexperiments: {{{BACKWARDS}, {more}bt: {{corpora: [{items}]}}}}")


def test_it_is_sized_from_its_text_and_dev_waits_for_no_model(opened):
    own = "backwards: {source: en, target: et, corpora: a}"
    project = opened(f"corpora: [a, {MADE}]\nexperiments: {{bt: {{}}, {own}}}")
    bt = project.experiments["bt"]
    assert 1e6 * bt.workload.train.pairs == pytest.approx(5001, rel=0.01)
    assert [(c.name, c.hold_out) for c in bt.corpora.train] == [
        ("a", True),
        ("news, translated by backwards", False),
    ]
    assert [c.name for c in project.top.corpora.train] == ["a"]
    assert project.experiments["backwards"].variants[SPLIT] == ""
    served = project.experiment_of(project.top.tokenizer.stage, "", "20000")
    assert served.data(SPLIT).root == "results/data"


def test_what_makes_it_stale(opened):
    def digests(items=f"a, {MADE}", top=""):
        project = with_corpora(opened, items, top)
        [work] = project.lineage.corpus_tasks.values()
        return work.name, *work.digests.values(), project.experiments["bt"].digests[TRAIN]

    before = digests()
    assert digests(f"a, {MADE[:-1]}, shards: 7, gpus: 1}}") == before
    assert digests(top="translate: {beam: 9}") == before
    assert digests(f"a, {MADE[:-1]}, share: 0.3, tag: false}}")[:2] == before[:2]
    assert not {*digests(f"a, {MADE[:-1]}, beam: 1}}")} & {*before}
    assert not {*digests(top="train: {seed: 2}")[1:]} & {*before}
    Path("news.en").write_text("Other text.\n")
    assert not {*digests()[1:]} & {*before}


@pytest.mark.parametrize("keys", ["repeat: 3", "share: 0.9", "max_pairs: 100", "tag: true"])
def test_a_weight_changes_only_the_training(opened, keys):
    top = "dev: 1\ntest: 1\ncorpora: [a, news]"
    project = with_corpora(opened, f"a, {{path: news, {keys}}}", top, plain="{}")
    plain, mixed = project.experiments["plain"], project.experiments["bt"]
    assert (mixed.subwords.root, mixed.data_digest) == (plain.subwords.root, plain.data_digest)
    assert mixed.digests[TRAIN] != plain.digests[TRAIN]
    assert bool(mixed.mixture_file) and not plain.mixture_file
    assert (mixed.corpus_size.pairs < 200) == ("max_pairs" in keys)


def test_the_plan_knows_the_shares(opened):
    bt = with_corpora(opened, f"{{path: news, repeat: 2}}, {MADE}", "dev: 500\ntest: 500")
    bt = bt.experiments["bt"]
    real, made = bt.mixture.expected
    assert (real.share, made.share) == pytest.approx((8 / 13, 5 / 13), abs=0.01)
    assert (real.tagged, made.tagged) == (False, True)


def test_a_second_round_goes_the_other_way_and_experiments_share_a_text(opened):
    again = "{source: en, target: et, corpora: [a, {back_translate: news.et, with: bt}]}"
    student = "{corpora: [{forward_translate: news, with: bt}], train: {preset: student}}"
    same = f"{{corpora: [{MADE[:-1]}, shards: 9}}]}}"
    others = {"again": again, "student": student, "same": same}
    project = with_corpora(opened, f"a, {MADE}", **others)
    made = {name: list(each.values()) for name, each in project.lineage.synthetic.items()}
    assert made["same"][0].name == made["bt"][0].name
    assert project.lineage.corpus_tasks[made["bt"][0].name].workload.shards == 9
    for name, tagged in {"again": True, "student": False}.items():
        assert [str(f.path) for f in made[name][0].corpora[0].files] == ["news.et"]
        assert project.experiments[name].mixture.weights[-1].tagged == tagged


def test_a_model_from_outside_becomes_an_experiment(opened):
    made = "corpora: [{back_translate: news.en, with: 'hf:Helsinki-NLP/opus-mt-en-et'}]"
    project = opened(f"{made}\ndev: a\ntest: a")
    assert list(project.experiments) == ["baseline", "opus-mt-en-et"]
    added = project.experiments["opus-mt-en-et"]
    assert (added.config.source, added.trains, added.corpora.train) == ("en", False, [])
    own = "mine: {source: en, target: et, train: {from: 'hf:Helsinki-NLP/opus-mt-en-et', steps: 0}}"
    assert list(opened(f"{made}\nexperiments: {{a: {{}}, {own}}}").experiments) == ["a", "mine"]


def test_such_a_model_translates_once_whatever_else_changes(opened):
    made = "corpora: [a, {back_translate: news.en, with: 'hf:x/y'}]"
    train = "train: {from: 'hf:x/y', prefix: '<2en>'}"
    first, second = (opened(f"{made}\n{more}") for more in ("", f"test: 6\n{train}"))
    assert second.experiments["y-en-et"].config.train.prefix is None
    assert [w.digests for w in first.lineage.corpus_tasks.values()] == [
        w.digests for w in second.lineage.corpus_tasks.values()
    ]


def test_a_command_is_known_by_the_files_that_it_reads(opened):
    def digest():
        return opened("clean: {command: 'tee seen | python \"my f.py\" 2>log'}").top.digests[SPLIT]

    before = digest()
    Path("seen").write_text("x"), Path("log").write_text("x")
    assert digest() == before
    Path("my f.py").write_text("x")
    assert digest() != before


@pytest.mark.parametrize(
    ("command", "edited"),
    [
        ("python -m mod", "mod.py"),
        ("python -m tools", "tools/__main__.py"),
        ("python -m mod", "tools/rules.py"),
        ("python mod.py", "tools/__init__.py"),
        ("python mod.py", "tools/deep.py"),
        ("python mod.py", "stop.txt"),
        ("python -c 'import mod'", "tools/deep.py"),
        ("PYTHONPATH=tools python -m deep", "tools/deep.py"),
        ("cd tools && python deep.py", "tools/deep.py"),
        ("bash run.sh", "tools/rules.py"),
        ("grep -cf lists/*.txt", "lists/a.txt"),
        ("grep -cf lists/*.txt", "lists/new.txt"),
    ],
)
def test_and_by_those_that_its_modules_scripts_and_globs_read(opened, command, edited):
    files = {
        "mod.py": "from tools import rules\nopen('stop.txt').read()\nopen('log', 'w')\n",
        "tools/rules.py": "from . import deep\n",
        "run.sh": "python mod.py > log\n",
    }
    empty = ["tools/__init__.py", "tools/__main__.py", "tools/deep.py", "stop.txt", "lists/a.txt"]
    for name, text in (dict.fromkeys(empty, "") | files).items():
        write_text(Path(name), text)

    def digests():
        project = opened(f"clean: {{command: {json.dumps(command)}}}")
        [work] = project.lineage.corpus_tasks.values()
        return {project.top.digests[SPLIT], *work.digests.values()}

    before = digests()
    Path("log").write_text("x"), Path("unused.py").write_text("x")
    assert digests() == before
    with Path(edited).open("a") as file:
        file.write("# edited\n")
    assert not digests() & before


def test_long_work_is_sharded_and_only_very_long_work_gets_gpus(opened, monkeypatch):
    def shape(top=""):
        project = with_corpora(opened, f"a, {MADE}", f"cluster: {{trainer_env: auto}}\n{top}")
        [work] = project.lineage.corpus_tasks.values()
        return len(work.jobs(STEPS["synthesize"])), project.requests.estimate(
            work, STEPS["synthesize"]
        )

    shards, estimate = shape()
    assert (shards, estimate.request.gpus) == (1, 0)
    Path("news.en").write_text("".join(f"This is line {n}, of many.\n" for n in range(200_000)))
    huge = "preset: big, options: {hidden_size: 8192, transformer_ff: 32768}"
    shards, estimate = shape(f"train: {{{huge}, gpus: 0}}")
    assert (shards, estimate.request.gpus) == (64, 0)
    shards, estimate = shape(f"train: {{{huge}, gpus: 1}}")
    assert shards < 64 and estimate.request.gpus == 1


@pytest.mark.parametrize(
    ("items", "message"),
    [
        ("{back_translate: news.en, with: bt}", "`with` goes round in a circle: bt with bt"),
        ("{forward_translate: news.et, with: child}", "(bt with child|child from bt) (from|with)"),
        ("{forward_translate: news.et, with: backwards}", "backwards translates from en into et"),
        ("{back_translate: news.et, with: backwards}", "named as `et` text, where `en` text is"),
        ("{back_translate: new.en, with: backwards}", "Did you mean news.en"),
        ("{back_translate: news.en, with: backward}", "with: `backward` .*\n.* `backwards`"),
        ("{back_translate: news.en}", "needs `with`"),
        ("{path: a, with: backwards}", "`with` is for `back_translate`"),
        ("{path: a, back_translate: news.en, with: backwards}", "needs either `path`"),
        (f"{MADE[:-1]}, beam: 2, sample: 5}}", "`beam` or `sample`"),
        (f"{MADE[:-1]}, hold_out: true}}", "never drawn"),
        ("{path: a, repeat: 2, share: 0.5}, news", "`repeat` or `share`"),
        ("{path: a, share: 40}, news", "share: should be less than or equal to 1"),
        ("{path: a, share: 0.5}, {path: news, share: 0.6}", "add up to 1.1"),
        ("{path: a, share: 1}, news", "leaves none"),
        ("{path: a, repeats: 2}", "Did you mean `repeat`"),
    ],
)
def test_mistakes_are_refused(opened, items, message):
    with pytest.raises(UserError, match=message):
        with_corpora(opened, items, child="{train: {from: bt}}")


def test_t5_is_refused_for_a_direction_that_it_lacks(opened):
    config = {"model_type": "t5", "task_specific_params": {"translation_en_to_de": {}}}
    config |= dict.fromkeys(["d_model", "num_layers", "d_ff", "d_kv", "num_heads", "vocab_size"], 8)
    Path("t5").mkdir()
    Path("t5/config.json").write_text(json.dumps(config))
    Path("t5/model.safetensors").write_text("weights")
    with pytest.raises(UserError, match="made for en-de, and not for en-et"):
        opened("corpora: [a, {back_translate: news.en, with: t5}]")
