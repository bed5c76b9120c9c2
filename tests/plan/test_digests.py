"""Which settings join which stage's digest, and which jobs experiments share."""

import pytest
from workloads import workload

from nmtflow.check import advice
from nmtflow.data.profile import Profile
from nmtflow.plan.project import job_name
from nmtflow.plan.steps.declaration import TRAIN
from nmtflow.runtime.locations import bundled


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


def test_the_figures_that_auto_chooses_by_are_the_same_in_every_release(opened):
    """The migration needs them to tell what was chosen for a project that recorded nothing."""
    found = opened(f"corpora: '{bundled('demo/corpus')}'").top.workload.train
    assert (round(1e6 * found.pairs), round(1e6 * found.characters)) == (5800, 103)


def test_settings_of_a_tokenizer_that_nobody_uses_are_warned_of(opened):
    [warning] = advice.warnings(opened("sentencepiece: {vocab_size: 8000}"))
    assert "no experiment has `tokenizer: sentencepiece`" in warning
    swept = "{bpe: {merges: 5}, experiments: {a: {sweep: {tokenizer: [moses-bpe, sentencepiece]}}}}"
    assert list(advice.warnings(opened(swept))) == []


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
    assert workload(corpus, tokenizer="sentencepiece").size == size
