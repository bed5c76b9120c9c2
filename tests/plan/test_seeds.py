"""Which runs are one system, and whether the config in a report makes the same models."""

import pytest

from nmtflow.evaluate.report.recipe import config_for
from nmtflow.plan import reporting
from nmtflow.plan.project import Project
from nmtflow.plan.steps.declaration import TRANSLATE
from nmtflow.runtime.locations import bundled

CONFIG = {"source": "et", "target": "en", "corpora": str(bundled("demo/corpus"))}
CONFIG |= {"dev": 10, "test": 10}


def seeds(*numbers, **more):
    return {"sweep": {"train.seed": list(numbers), **more}}


@pytest.mark.parametrize(
    ("experiments", "expected"),
    [
        ({"a": seeds(1, 2, 3)}, {"a": 3}),
        ({"a": {}, "b": {"train": {"seed": 2}}, "c": {"train": {"steps": 9}}}, {"a": 2, "c": 1}),
        ({"a": {}, "more": seeds(2, 3)}, {"a": 3}),
        ({"a": {}, "again": seeds(1, 2)}, {"a": 1, "again": 2}),
        ({"a": {}, "same": {}}, {"a": 1, "same": 1}),
        ({"a": seeds(1, 2, **{"translate.beam": [1, 2]})}, {"a-beam1": 2, "a-beam2": 2}),
        ({"a": {}, "back": {"source": "en", "target": "et", **seeds(2, 3)}}, {"a": 1, "back": 2}),
        ({"a": {}, "b": {"bpe": {"merges": 9}, **seeds(2)}}, {"a": 1, "b-seed2": 1}),
    ],
)
def test_runs_that_differ_only_in_their_seed_are_one_system(experiments, expected):
    found = Project(CONFIG | {"experiments": experiments}, "").evaluation.runs_by_system
    assert {name: len(runs) for name, runs in found.items()} == expected


def test_an_experiment_in_a_reports_config_inherits_nothing_that_it_had_not():
    experiments = {
        "auto": {},
        "plain": {"train": {"preset": "tiny", "augment": False}},
        "literal": {"translate": {"copy_through": False}, "bpe": {"split_unknown": False}},
        "tuned": {"train": {"from": "auto", "gpus": 1}},
        "pieces": {"tokenizer": "sentencepiece"},
        "raw": {"clean": {"drop_mismatched": False}},
    }
    top = {"clean": {"drop_mismatched": True}}
    project = Project(CONFIG | top | {"experiments": experiments}, "")
    again = Project(config_for(reporting.top_level(project), reporting.models(project)), "")
    for name, own in project.experiments.items():
        assert again.experiments[name].digests[TRANSLATE] == own.digests[TRANSLATE]
