"""Values are taken as they were typed, and configs that are too large are refused at once."""

import pytest

from nmtflow.config.load import MOST_BYTES, read_config
from nmtflow.plan.project import Project
from nmtflow.runtime.errors import UserError

LEAST = "source: et\ntarget: en\ncorpora: a\n"
ALIASES = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 11)
)


@pytest.fixture
def opened(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for language in ("et", "en", "no"):
        (tmp_path / f"a.{language}").write_text(f"{language}\n")

    def open_with(text, least=LEAST):
        (path := tmp_path / "config.yaml").write_text(least + text)
        return Project(read_config(path), path.name)

    return open_with


@pytest.mark.parametrize("text", ["0123", "2026.10", "1e3", "1_000", "0x1F", "12:30", "no", "on"])
def test_text_that_looks_like_something_else(opened, text):
    project = opened(f"output: {text}\ncluster: {{account: {text}, partition: [{text}]}}")
    cluster = project.config.cluster
    assert (project.output.root, cluster.account, cluster.partition) == (text, text, [text])


def test_names_of_experiments_stay_apart(opened):
    project = opened("experiments: {1.10: {}, 1.1: {train: {seed: 2}}, 007: {}, 2026-01-02: {}}")
    assert list(project.experiments) == ["1.10", "1.1", "007", "2026-01-02"]


def test_norwegian_is_a_language(opened):
    assert opened("", "source: no\ntarget: en\ncorpora: a\n").config.source == "no"


def test_numbers_and_truth_values_are_still_read(opened):
    text = "dev: 1_000\nseed: 010\ntest: +20.0\ncheck: no\nfilter: {max_ratio: 2.50}\n"
    config = opened(text + "train: {options: {dropout: 0.10, add_qkvbias: yes}}").config
    assert (config.dev, config.seed, config.check, config.filter.max_ratio) == (
        1000,
        8,
        False,
        2.5,
    )
    assert config.train.options.items() >= {"dropout": 0.1, "add_qkvbias": True}.items()


@pytest.mark.parametrize(
    "line", ["dev: 10%", "dev: 2,000", "test: 2 000", "dev: 2k", "dev: 10.000"]
)
def test_a_number_that_is_not_plain_gets_a_message_about_the_number(opened, line):
    with pytest.raises(UserError, match=r"digits alone|whole number"):
        opened(line)


def test_config_on_the_command_line_is_as_typed_too(project):
    assert "2026.10/data/stats.json" in project.run("data", "-n", "--config", "output=2026.10")


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        pytest.param(ALIASES, "200,000 values", id="aliases"),
        pytest.param("#" * MOST_BYTES, "4 MB", id="bytes"),
        pytest.param(
            "experiments:\n"
            + "".join(f"  {name}: {{sweep: {{train.seed: {[*range(400)]}}}}}\n" for name in "abc"),
            "1,200 runs, and the limit is 1,000",
            id="runs",
        ),
    ],
)
def test_a_config_past_a_limit(opened, text, limit):
    with pytest.raises(UserError, match=limit):
        opened(text)


@pytest.mark.timeout(60)
@pytest.mark.parametrize("name", ["config.yaml", "other.yaml"])
def test_snakemake_itself_never_expands_such_aliases(project, name):
    text = (project.folder / "config.yaml").read_text()
    (project.folder / name).write_text(text + ALIASES)
    named = ["--configfile", name] if name != "config.yaml" else []
    assert "200,000 values" in project.fails("-n", *named)
