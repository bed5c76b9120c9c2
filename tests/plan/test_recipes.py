"""What `defaults: 2` and `auto` choose, and the advice on settings of the user's own."""

from itertools import product

import pytest

from nmtflow.config.train import Train
from nmtflow.plan import advice, recipes
from nmtflow.plan.steps.declaration import TRAIN, TRANSLATE
from nmtflow.runtime.files import digest

SIZES = [1000, 5000, 29_000, 300_000, 5_000_000, 100_000_000]


def chosen(pairs, gpus, **keys):
    size = recipes.CorpusSize(pairs, 130 * pairs)
    return size, recipes.written_out(Train(preset="auto", gpus=gpus, **keys), size)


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


def test_the_users_own_keys_win_and_are_not_explained():
    size, train = chosen(5000, 0, steps=77, options={"dropout": [0.45]})
    assert (train.steps, train.trainer_options()["dropout"]) == (77, [0.45])
    assert (
        train.trainer_options()["valid_steps"]
        == chosen(5000, 0)[1].trainer_options()["valid_steps"]
    )
    own = Train(preset="auto", gpus=0, steps=77, options={"dropout": [0.45]})
    explained = {choice.what for choice in recipes.choices(own, size)}
    assert explained == {"model", "batch", "warm-up", "validation", "patience"}


def test_the_second_defaults_are_only_those_of_other_keys(sized):
    spelt_out = """
        tokenizer: auto
        bpe: {merges: auto, split_unknown: true}
        train: {preset: auto, augment: true}
        translate: {split_sentences: true, copy_through: true, match_case: true, drop_loops: true}
    """
    first, second, same = (sized(text).top for text in ("{}", "defaults: 2", spelt_out))
    assert first.digests[TRANSLATE] != second.digests[TRANSLATE] == same.digests[TRANSLATE]
    own = sized("{defaults: 2, bpe: {merges: 9}, train: {augment: false, preset: tiny}}").top
    assert (own.workload.size, own.train.augment, own.choices) == (9, False, [])


def test_only_having_a_gpu_or_not_changes_the_choice(sized):
    none, one, four = (sized(f"{{defaults: 2, train: {{gpus: {n}}}}}").top for n in (0, 1, 4))
    assert none.digests[TRAIN] != one.digests[TRAIN] == four.digests[TRAIN]


def test_the_first_defaults_on_a_small_corpus_are_warned_of(sized):
    merges, train = advice.misfits(sized().experiments["baseline"])
    assert "`bpe.merges: 20000` is too many for 11,400 pairs" in merges
    assert "times as large" in train and "first validation" in train and "warm-up" in train


@pytest.mark.parametrize("train", ["{gpus: 0}", "{gpus: 1}", "{preset: tiny}"])
def test_fitting_settings_are_not(sized, train):
    assert not list(
        advice.misfits(sized(f"{{defaults: 2, train: {train}}}").experiments["baseline"])
    )


def test_the_users_sinusoids_replace_relative_positions():
    assert "max_relative_positions" in chosen(5000, 0)[1].options
    options = chosen(5000, 0, options={"position_encoding": True})[1].options
    assert "max_relative_positions" not in options


def test_what_the_second_defaults_choose_never_changes():
    """Users' results are known by these choices. Other ones need a new value of `defaults`."""
    found = []
    for gpus, pairs in product([0, 1], [*SIZES, 15_000, 100_000, 1_000_000]):
        size, train = chosen(pairs, gpus)
        found.append([recipes.merges(size, gpus), train.trainer_options()])
    assert digest(found) == "fcf98ea2818c093c"
