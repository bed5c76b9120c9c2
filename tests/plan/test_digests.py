"""Which settings join which stage's digest, and which jobs experiments share."""

from typing import Annotated

import pytest

from nmtflow.config.results import CHANGES_NO_RESULT
from nmtflow.config.schema import Config
from nmtflow.config.train import Train
from nmtflow.data.corpora import Corpora
from nmtflow.data.profile import Profile
from nmtflow.plan.digests import digests
from nmtflow.plan.project import job_name
from nmtflow.plan.steps import moses_bpe
from nmtflow.plan.steps.declaration import SPLIT, TRAIN, TRANSLATE
from nmtflow.plan.steps.requests import workload
from nmtflow.runtime.locations import bundled

LEAST = {"source": "et", "target": "en", "corpora": "a"}
STAGES = [*moses_bpe.BPE.chain(), TRAIN, TRANSLATE]


class LaterTrain(Train):
    augment: bool = False
    verbose: Annotated[bool, CHANGES_NO_RESULT] = False


class LaterConfig(Config):
    """The config of a later release."""

    train: LaterTrain = LaterTrain()
    lowercase: bool = False
    colour: Annotated[bool, CHANGES_NO_RESULT] = False


@pytest.mark.parametrize(
    ("changes", "stale"),
    [
        ({}, []),
        ({"colour": True, "train": {"verbose": True, "gpus": 4}}, []),
        ({"train": {"augment": True}}, [TRAIN, TRANSLATE]),
        ({"lowercase": True}, STAGES),
    ],
)
def test_a_new_key_joins_the_digest_unless_it_is_marked(changes, stale):
    before = digests(STAGES, Config(**LEAST), Corpora(), {})
    after = digests(STAGES, LaterConfig(**LEAST, **changes), Corpora(), {})
    assert [stage for stage in STAGES if before[stage] != after[stage]] == stale


@pytest.mark.parametrize(
    ("one", "other", "same"),
    [
        ("{}", "sentencepiece: {type: bpe}", True),
        ("{}", "tokenizer: auto", True),
        ("{}", "tokenizer: sentencepiece", False),
        ("tokenizer: sentencepiece", "{tokenizer: sentencepiece, bpe: {merges: 5}}", True),
        (
            "tokenizer: sentencepiece",
            "{tokenizer: sentencepiece, sentencepiece: {vocab_size: 2000}}",
            True,
        ),
        (
            "tokenizer: sentencepiece",
            "{tokenizer: sentencepiece, sentencepiece: {type: bpe}}",
            False,
        ),
        ("tokenizer: sentencepiece", "{tokenizer: sentencepiece, filter: {max_ratio: 2}}", False),
    ],
)
def test_a_training_depends_on_the_settings_of_its_own_tokenizer(opened, one, other, same):
    assert (opened(one).top.digests[TRAIN] == opened(other).top.digests[TRAIN]) == same


def test_experiments_share_a_vocabulary_only_where_their_settings_agree(opened):
    project = opened("""
        tokenizer: sentencepiece
        experiments:
          seeds: {sweep: {train.seed: [1, 2]}}
          backwards: {source: en, target: et}
          large: {sentencepiece: {vocab_size: 8000}}
          other: {sentencepiece: {type: bpe}}
    """)
    folders = [each.subwords.root for each in project.experiments.values()]
    assert folders[:4] == ["results/data/sentencepiece-2000"] * 3 + [
        "results/data/sentencepiece-8000"
    ]
    assert folders[4].startswith("results/data-")
    names = {job_name(step.name, wildcards) for step, wildcards in project.jobs()}
    assert sum(name.startswith("learn_") for name in names) == 3
    assert sum(name.startswith("split") for name in names) == 1


def test_a_split_of_text_without_spaces_is_made_again_for_sentencepiece(opened):
    """The first release's split of such text still holds the leaks that it could not find."""
    files = "corpora: {source: a.et, target: a.en}"
    for source, same in [("et", True), ("zh", False)]:
        one, other = (
            opened(f"{{source: {source}, {files}, tokenizer: {name}}}").top.digests[SPLIT]
            for name in ("moses-bpe", "sentencepiece")
        )
        assert (one == other) == same


def test_the_figures_that_auto_chooses_by_are_the_same_in_every_release(opened):
    """Other figures could choose another vocabulary, and so train a finished model again."""
    found = opened(f"corpora: '{bundled('demo/corpus')}'").top.workload.train
    assert (round(1e6 * found.pairs), round(1e6 * found.characters)) == (5800, 103)


def test_settings_of_a_tokenizer_that_nobody_uses_are_warned_of(opened):
    [warning] = opened("sentencepiece: {vocab_size: 8000}").warnings()
    assert "no experiment has `tokenizer: sentencepiece`" in warning
    swept = "{bpe: {merges: 5}, experiments: {a: {sweep: {tokenizer: [moses-bpe, sentencepiece]}}}}"
    assert list(opened(swept).warnings()) == []


@pytest.mark.parametrize(
    ("pairs", "characters", "size"),
    [
        (1e3, 100, 2000),
        (3e4, 100, 4000),
        (2e5, 900, 8000),
        (1e6, 100, 16_000),
        (1e8, 100, 32_000),
        (2e3, 2500, 8000),
    ],
)
def test_the_vocabulary_follows_the_pairs_and_the_alphabet(pairs, characters, size):
    corpus = Profile(pairs=pairs / 1e6, characters=characters / 1e6)
    assert workload(Config(**LEAST, tokenizer="sentencepiece"), corpus, {}, 1).size == size
