import json
import runpy
from datetime import date

import pytest
import yaml
from hypothesis import example, given, settings
from hypothesis import strategies as st
from jsonschema import Draft7Validator

from nmtflow.cli.init import init
from nmtflow.config import json_schema
from nmtflow.config.corpus import CorpusEntry
from nmtflow.config.load import load, read_yaml
from nmtflow.config.schema import Config
from nmtflow.config.section import Section
from nmtflow.plan import recipes
from nmtflow.plan.sizing.formula import CorpusSize
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.locations import bundled

LEAST = {"source": "et", "target": "en", "corpora": ["raw"]}
EDITOR = Draft7Validator(json.loads(json_schema.text()))
VALUES = yaml.safe_load("""
    [null, 0, 1, 7, 2.0, 1.5, true, false, "5", "1_000", "2.5", "1e1", "yes", "Off",
     a, tiny, cpu, cp1257,
     [], [a], [1, b], [false, en], [a, {path: b}], {}, {path: a}, {source: a, target: b}, {x: a},
     {x: null}, {bpe.merges: [1, 2]}]
""")


def paths(section, above=()):
    for key, field in section.model_fields.items():
        yield (*above, key)
        if isinstance(field.default, Section):
            yield from paths(type(field.default), (*above, key))


def nested(path, value):
    return {path[0]: nested(path[1:], value)} if path else value


def generated():
    return runpy.run_path(str(bundled("docs/reference.py")))["current"]()


def is_valid(config):
    try:
        load(config)
    except UserError:
        return False
    return True


def test_the_generated_files_are_current():
    for path, content in generated().items():
        assert path.read_text() == content, "run `make reference`"


def test_every_key_has_a_description():
    assert "|  |\n" not in generated()[bundled("docs/config.md")]


def test_the_schema_accepts_each_value_that_the_config_accepts():
    Draft7Validator.check_schema(EDITOR.schema)
    changes = [nested(path, value) for path in paths(Config) for value in VALUES]
    changes += [{"experiments": {"a": change}} for change in changes]
    changes += [{"experiments": {"a": {"sweep": value}}} for value in VALUES]
    changes += [{"dev": {"path": "a", k: v}} for k in CorpusEntry.model_fields for v in VALUES]
    valid = [LEAST | change for change in changes if is_valid(LEAST | change)]
    assert len(valid) > 500
    assert [config for config in valid if not EDITOR.is_valid(config)] == []


@pytest.mark.parametrize(
    "text",
    [
        "sorce: et",
        "source:",
        "train: {preset: huge}",
        "bpe: {merges: 20k}",
        "check: perhaps",
        "corpora: [{pth: a}]",
        "experiments: {a: {train: {step: 5}}}",
        "experiments: {a: {sweep: {train.seed: 1}}}",
    ],
)
def test_the_schema_marks_a_mistake(text):
    assert not EDITOR.is_valid(LEAST | yaml.safe_load(text))


def schema_named_by(config):
    first = config.read_text().partition("\n")[0]
    return config.parent / first.removeprefix("# yaml-language-server: $schema=")


@pytest.mark.parametrize("demo", [False, True])
def test_a_new_project_names_its_schema(tmp_path, demo):
    (tmp_path / json_schema.FILE).write_text("of an older version")
    init(tmp_path, demo)
    assert schema_named_by(tmp_path / "config.yaml").read_text() == json_schema.text()
    EDITOR.validate(read_yaml(tmp_path / "config.yaml"))


@pytest.mark.parametrize("path", sorted(bundled("examples").glob("*.yaml")), ids=lambda p: p.stem)
def test_an_example_is_a_valid_config(path):
    load(read_yaml(path))
    EDITOR.validate(read_yaml(path))


_KEYS = st.sampled_from(sorted({key for path in paths(Config) for key in path} | {"sweep", "a"}))
_ANYTHING = st.recursive(
    st.sampled_from(VALUES)
    | st.dates()
    | st.binary(max_size=2)
    | st.floats()
    | st.text(max_size=3),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(_KEYS | st.none() | st.integers(), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, max_examples=300)
@given(
    st.sampled_from([*paths(Config)]), _ANYTHING, st.sampled_from(["top", "experiment", "sweep"])
)
@example(("train", "options"), {"a": date(2020, 1, 1)}, "experiment")
@example(("bpe", "merges"), {"a": "long" * 20, None: 1}, "sweep")
def test_no_mistake_ends_in_a_traceback(path, value, place):
    change = {"sweep": {".".join(path): [value]}} if place == "sweep" else nested(path, value)
    try:
        config = load(LEAST | (change if place == "top" else {"experiments": {"a": change}}))
    except UserError as error:
        assert "is not valid" in str(error)
    else:
        for train in (each.config.train for each in config.runs().values()):
            chosen = recipes.from_scratch(train, CorpusSize(5000, 10**6), for_gpus=False)
            assert json.dumps(recipes.resolved(train, chosen, gpus=0).trainer_options())
        assert config.model_dump(mode="json")
