"""Which directions a project of several languages has, and what it prepares for them."""

import pytest
import yaml

from nmtflow.plan.project import Project
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import write_text

ALL = "source: [en, de, fr]\ntarget: [en, de, fr]\n"


@pytest.fixture
def planned(tmp_path, monkeypatch):
    """Opens a project whose folder `data` has these files, each with so many lines."""
    monkeypatch.chdir(tmp_path)

    def planned(text, **files):
        for name, count in files.items():
            stem, *codes = name.split("_")
            for code in codes:
                lines = (f"{stem} {code} {n:05}\n" for n in range(count))
                write_text(tmp_path / f"data/{stem}.{code}", "".join(lines))
        least = {"corpora": "data", "dev": 10, "test": 10, "train": {"gpus": 0}}
        return Project(least | yaml.safe_load(text), "config.yaml")

    return planned


def shares(experiment):
    return {each.languages.arrow: round(each.share, 2) for each in experiment.directions}


def test_lists_give_each_direction_that_has_a_corpus(planned):
    project = planned(ALL, few_en_de=120, many_en_fr=920)
    found = shares(baseline := project.experiments["baseline"])
    assert found == {"en>de": 0.12, "de>en": 0.12, "en>fr": 0.38, "fr>en": 0.38}
    assert [each.pair for each in baseline.pairs] == ["de-en", "en-fr"]
    assert {each.tag for each in baseline.datasets} == {"<2en>", "<2de>", "<2fr>"}


@pytest.mark.parametrize(("many", "temperature"), [(900, 2), (2000, 5)])
def test_the_temperature_follows_the_imbalance(planned, many, temperature):
    project = planned(ALL, few_en_de=120, many_en_fr=many)
    assert project.experiments["baseline"].config.train.temperature == temperature


@pytest.mark.parametrize(("few", "is_late"), [(5000, True), (500, False)])
def test_a_direction_that_is_often_repeated_has_dropout_from_the_start(planned, few, is_late):
    train = planned(ALL, few_en_de=few, many_en_fr=20_000).experiments["baseline"].config.train
    assert ("start_dropout_steps" in train.options) == is_late


def test_a_direction_with_only_a_test_is_zero_shot(planned):
    project = planned(ALL + "test: data/set", a_en_de=100, b_en_fr=100, set_en_de_fr=10)
    found = project.experiments["baseline"].directions
    assert {each.languages.arrow for each in found if each.zero_shot} == {"de>fr", "fr>de"}


def test_a_train_dev_in_other_languages_is_refused(planned):
    text = ALL + "corpora: [data/a]\ntrain: {gpus: 0, dev: data/b}"
    with pytest.raises(UserError, match=r"`train\.dev` has no text"):
        _ = planned(text, a_en_de=100, b_en_fr=10).experiments


def test_a_bilingual_experiment_has_the_same_sets_and_no_tag(planned):
    text = ALL + "experiments: {all: {}, one: {source: de, target: en}}"
    together, alone = planned(text, a_en_de_fr=100).experiments.values()
    assert {each.reference for each in alone.scored} < {each.reference for each in together.scored}
    assert [each.name for each in alone.scored] == ["dev", "test"]
    assert [each.tag for each in alone.datasets] == [""]
    assert alone.splits.items() < together.splits.items()


def test_both_directions_of_two_languages_share_the_data_of_one(planned):
    text = "source: en\ntarget: de\nexperiments: {one: {}, both: {directions: [en>de, de>en]}}"
    one, both = planned(text, a_en_de=100).experiments.values()
    assert {*both.splits.values()} == {*one.splits.values()} == {"results/data/split"}


def test_a_table_says_its_languages_by_its_name_its_header_or_a_key(planned, tmp_path):
    rows = "".join(f"one {n}\ttwo {n}\n" for n in range(100))
    write_text(tmp_path / "news.fr-en.tsv", rows)
    write_text(tmp_path / "headed.tsv", f"de\tfr\n{rows}")
    write_text(tmp_path / "plain.tsv", rows)
    text = ALL + "corpora: [news.fr-en.tsv, headed.tsv, %s]"
    project = planned(text % "{path: plain.tsv, direction: de>en}")
    found = {each.pair: [c.name for c in each.corpora.train] for each in project.top.pairs}
    assert {pair: len(own) for pair, own in found.items()} == {"de-en": 1, "de-fr": 1, "en-fr": 1}
    with pytest.raises(UserError, match=r"plain.tsv does not say which .*\n.*direction: en>de"):
        planned(text % "plain.tsv")


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("source: [en, fi]\ntarget: [de, fr]", "no corpus and no test set has fi"),
        ("directions: [en>de, en>fr, de>fr]", "no corpus and no test set has de>fr"),
        ("directions: [en-de]", "en>de|et>en"),
        (ALL + "experiments: {a: {source: de, target: fr}}", "a has no corpus for de>fr"),
        (ALL + "experiments: {a: {target: fi}}", "the top level has neither"),
    ],
)
def test_a_direction_that_cannot_be_learnt_is_refused(planned, text, fault):
    with pytest.raises(UserError, match=fault):
        planned(text, a_en_de=100, b_en_fr=100)
