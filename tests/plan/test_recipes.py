"""What `auto` chooses, and the advice on settings of the user's own."""

import pytest

from nmtflow.check import advice
from nmtflow.config.train import Train
from nmtflow.plan import recipes
from nmtflow.plan.sizing.formula import CorpusSize
from nmtflow.plan.steps.declaration import TRAIN, TRANSLATE

SIZES = [1000, 5000, 29_000, 300_000, 5_000_000, 100_000_000]


def chosen(pairs, gpus, **keys):
    size = CorpusSize(pairs, 130 * pairs)
    return size, recipes.resolved(
        Train(**keys), recipes.from_scratch(Train(**keys), size, gpus), gpus
    )


@pytest.fixture
def sized(opened, tmp_path):
    """Opens a project whose corpus has 11,400 pairs to train on."""
    for language in ("et", "en"):
        lines = (
            f"{language} a line of about the usual length, number {n}\n" for n in range(15_400)
        )
        (tmp_path / f"a.{language}").write_text("".join(lines))
    return opened


@pytest.mark.parametrize("gpus", [0, 1])
@pytest.mark.parametrize("pairs", SIZES)
def test_the_schedule_follows_the_epoch(pairs, gpus):
    size, train = chosen(pairs, gpus)
    options = train.trainer_options()
    per_epoch = size.tokens / (options["batch_size"] * options["accum_count"][0])
    assert options["valid_steps"] < 15 * per_epoch and options["warmup_steps"] < 40 * per_epoch
    assert options["warmup_steps"] <= train.steps / 4
    assert train.steps / options["valid_steps"] > 2 * options["early_stopping"]
    assert gpus or (train.preset == "tiny" and train.steps <= 12_000)


def test_the_users_own_keys_win_and_are_not_explained(sized):
    _, train = chosen(5000, 0, steps=77, options={"dropout": [0.45]})
    assert (train.steps, train.trainer_options()["dropout"]) == (77, [0.45])
    assert (
        train.trainer_options()["valid_steps"]
        == chosen(5000, 0)[1].trainer_options()["valid_steps"]
    )
    own = sized("train: {steps: 77, options: {dropout: [0.45]}}").experiments["baseline"]
    explained = {choice.what for choice in own.choices}
    assert explained == {"vocabulary", "model", "batch", "warm-up", "validation", "patience"}


def test_dropout_starts_after_five_epochs():
    size, train = chosen(29_000, 0)
    epochs = train.options["start_dropout_steps"] * train.options["batch_size"] / size.tokens
    assert epochs == pytest.approx(5, rel=0.05)
    values = recipes.from_scratch(Train(), size, for_gpus=False)
    late = train.options["start_dropout_steps"]
    said = [
        choice.value
        for steps in (late, late + 1)
        for choice in recipes.explained(values, steps, size).values()
        if choice.what == "dropout"
    ]
    assert said == ["0", f"0.2 after step {late:,}"]


@pytest.mark.parametrize(
    ("config", "is_late"),
    [
        ("{}", True),
        ("train: {options: {r_drop: 0, attention_dropout: [0]}}", True),
        ("train: {options: {batch_size: 1024, accum_count: 2}}", True),
        ("train: {options: {batch_size: 8192}}", False),
        ("train: {options: {dropout: [0.3]}}", False),
        ("train: {options: {activation_dropout: 0.1}}", False),
        ("corpora: [a, {path: b, repeat: 2}]", True),
        ("corpora: [a, {path: b, repeat: 10}]", False),
    ],
)
def test_dropout_is_late_only_if_its_epochs_hold(opened, tmp_path, config, is_late):
    for name, count in (("a", 25_000), ("b", 1000)):
        for language in ("et", "en"):
            lines = (f"{language} a line of {name}, number {n}\n" for n in range(count))
            (tmp_path / f"{name}.{language}").write_text("".join(lines))
    baseline = opened(config).experiments["baseline"]
    assert ("start_dropout_steps" in baseline.config.train.options) == is_late
    assert is_late or not any("after step" in choice.value for choice in baseline.choices)


def test_several_directions_get_twice_the_steps_but_no_more_epochs():
    def steps(pairs, directions):
        size = CorpusSize(pairs, 130 * pairs)
        return recipes.from_scratch(Train(), size, False, directions)["train.steps"]

    assert (steps(100_000, 1), steps(100_000, 2), steps(100_000, 12)) == (3000, 6000, 6000)
    assert steps(1000, 1) == steps(1000, 2)


def test_what_copes_with_real_text_is_on_by_default(sized):
    spelt_out = """
        tokenizer: auto
        bpe: {merges: auto, split_unknown: true}
        train: {preset: auto, augment: true}
        translate: {split_sentences: true, copy_through: true, match_case: true, drop_loops: true}
    """
    assert sized().top.digests[TRANSLATE] == sized(spelt_out).top.digests[TRANSLATE]
    own = sized("{bpe: {merges: 9}, train: {augment: false, preset: tiny}}").top
    assert (own.workload.size, own.config.train.augment, own.choices) == (9, False, [])


def test_only_having_a_gpu_or_not_changes_the_choice(sized):
    none, one, four = (sized(f"{{train: {{gpus: {n}}}}}").top for n in (0, 1, 4))
    assert none.digests[TRAIN] != one.digests[TRAIN] == four.digests[TRAIN]


def test_large_settings_on_a_small_corpus_are_warned_of(sized):
    project = sized("{bpe: {merges: 20000}, train: {preset: base}}")
    merges, train = advice.misfits(project.experiments["baseline"])
    assert "`bpe.merges: 20000` is too many for 11,400 pairs" in merges
    assert "times as large" in train and "first validation" in train and "warm-up" in train


@pytest.mark.parametrize("train", ["{gpus: 0}", "{gpus: 1}", "{preset: tiny}"])
def test_fitting_settings_are_not(sized, train):
    assert not list(advice.misfits(sized(f"{{train: {train}}}").experiments["baseline"]))


def test_the_users_sinusoids_replace_relative_positions():
    assert "max_relative_positions" in chosen(5000, 0)[1].options
    options = chosen(5000, 0, options={"position_encoding": True})[1].options
    assert "max_relative_positions" not in options


@pytest.mark.parametrize(("preset", "attention", "inner"), [("small", 0, 0), ("big", 0.1, 0.1)])
def test_presets_have_their_published_dropout(sized, preset, attention, inner):
    options = sized(f"train: {{preset: {preset}}}").top.config.train.options
    found = options["dropout"], options["attention_dropout"], options["activation_dropout"]
    assert found == ([0.3], [attention], inner)


@pytest.mark.parametrize(
    ("own", "optim", "decay", "rate"),
    [
        ({}, "muon", None, 0.0024),
        ({"learning_rate": 0.001}, "muon", None, 0.001),
        ({"learning_rate": "2"}, "adam", "noam", "2"),
        ({"optim": "adamw"}, "adamw", "noam", 1.0),
        ({"decay_method": "rsqrt"}, "adam", "rsqrt", 1.0),
    ],
)
def test_the_users_own_optimizer_or_schedule_is_opennmts(own, optim, decay, rate):
    train = chosen(5_000_000, 1, options=own)[1]
    found = [train.options.get(name) for name in ("optim", "decay_method", "learning_rate")]
    assert found == [optim, decay, rate]
    assert train.options["warmup_steps"] == (4000 if decay else 500)
    assert ("weight_decay" in train.options) == (not decay)
