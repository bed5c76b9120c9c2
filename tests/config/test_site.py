import pytest
import yaml

from nmtflow.config.load import load, read_config
from nmtflow.runtime.errors import UserError

LEAST = {"source": "et", "target": "en", "corpora": ["raw"]}


@pytest.fixture
def site(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    (tmp_path / "nmtflow").mkdir()
    return tmp_path / "nmtflow" / "config.yaml"


def cluster(text="{}"):
    return load(LEAST | yaml.safe_load(text), "mine.yaml").cluster


def test_the_project_wins_key_by_key(site):
    site.write_text(
        "cluster: {account: nlp, qos: long, setup: [a, b], gpu: {partition: gpu, qos: short}}"
    )
    found = cluster("cluster: {qos: normal, account: , setup: [c], gpu: {qos: fast}}")
    assert (found.account, found.qos, found.setup) == ("nlp", "normal", ["c"])
    assert (found.gpu.partition, found.gpu.qos) == (["gpu"], "fast")


@pytest.mark.parametrize(
    ("name", "text", "account"),
    [
        ("config.yaml", "account: nlp", "nlp"),
        ("config.yml", "cluster: {account: nlp}", "nlp"),
        ("config.yaml", "# nothing yet", None),
        ("config.yaml", "cluster:", None),
        ("notes.txt", "account: nlp", None),
    ],
)
def test_obvious_variants_are_understood(site, name, text, account):
    site.with_name(name).write_text(text)
    assert cluster().account == account


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("cluster: {acount: nlp}", "Did you mean `account`?"),
        ("acount: nlp", "Did you mean `account`?"),
        ("cluster: {}\ntrain: {steps: 5}", "belongs in a project's config.yaml"),
        ("seed: 2", "belongs in a project's config.yaml"),
        ("cluster:\naccount: nlp", "Indent it under `cluster`"),
        ("cluster: nlp", "cluster: needs keys and values"),
        ("- nlp", "needs keys and values"),
        ("account: a\naccount: b", "stands twice"),
        ("cluster:\n\taccount: a", "line 2"),
    ],
)
def test_a_fault_in_the_site_file_names_that_file(site, text, words):
    site.write_text(text)
    with pytest.raises(UserError) as refusal:
        cluster()
    assert str(refusal.value).startswith(str(site))
    assert words in str(refusal.value)


@pytest.mark.parametrize("text", ["cluster: {acount: a}", "cluster: a", "cluster: {gpu: [a]}"])
def test_a_fault_in_the_project_names_the_project(site, text):
    site.write_text("cluster: {account: nlp, gpu: {qos: short}}")
    with pytest.raises(UserError, match=r"^mine\.yaml is not valid"):
        cluster(text)


def test_a_file_of_another_name_is_not_passed_over_in_silence(site):
    site.with_name("site.yaml").write_text("account: nlp")
    with pytest.raises(UserError, match=r"Rename it to config\.yaml"):
        cluster()


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("train: &a {options: *a}", "used inside itself"),
        ("corpora: [{path: a, path: b}]", "`path` stands twice"),
        ("[a]: b", "line 1"),
        ("train: {options: {a: 2020-13-45}}", "month must be"),
        pytest.param("a: " + "[" * 2000 + "]" * 2000, "nested too deeply", id="deep"),
    ],
)
def test_yaml_that_would_end_in_a_traceback_or_lose_a_key_is_refused(tmp_path, text, words):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(UserError, match=words):
        read_config(tmp_path / "config.yaml")


@pytest.mark.parametrize("text", ["1: a", "train: {2020-01-01: a}", "extra_tests: {null: a}"])
def test_a_key_that_is_not_text_is_refused(text):
    with pytest.raises(UserError):
        cluster(text)
