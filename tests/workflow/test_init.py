import re
import subprocess

import pytest
import yaml
from projects import BIN, Project


def nmtflow(*arguments):
    return subprocess.run([BIN / "nmtflow", *arguments], capture_output=True, text=True)


def test_a_new_project_runs_once_it_has_a_corpus(tmp_path):
    project = Project(tmp_path / "a b" / "c")
    assert nmtflow("init", project.folder).returncode == 0
    assert "corpus" in project.fails("-n")
    (project.folder / "corpus").mkdir()
    (project.folder / "corpus/a.et").write_text("Tere!\n")
    (project.folder / "corpus/a.en").write_text("Hello!\n")
    assert "train" in project.would_run("--profile", "slurm")


def test_a_config_that_is_there_is_kept(tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    assert nmtflow("init", tmp_path).returncode == 0
    assert (tmp_path / "config.yaml").read_text() == "mine"
    assert nmtflow("init", tmp_path).returncode == 0


def test_nothing_is_written_if_a_file_is_in_the_way(tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    done = nmtflow("init", "--demo", tmp_path)
    assert done.returncode == 1
    assert "config.yaml exists already" in done.stderr
    assert [path.name for path in tmp_path.iterdir()] == ["config.yaml"]


def test_a_file_is_no_folder(tmp_path):
    (tmp_path / "file").touch()
    assert nmtflow("init", tmp_path / "file").stderr.startswith("error: cannot make a project")


def test_with_languages_it_lists_names_that_work(tmp_path):
    assert nmtflow("init", tmp_path, "--source", "no", "--target", "en").returncode == 0
    text = (tmp_path / "config.yaml").read_text()
    assert yaml.safe_load(text) == {
        "source": "no",
        "target": "en",
        "corpora": ["corpus"],
    }
    assert nmtflow("init", tmp_path / "et", "--source", "et", "--target", "en").returncode == 0
    tests, corpora = (tmp_path / "et/config.yaml").read_text().split("# Public corpora")
    tests, corpora = (re.findall(r"^#   (\w+:\S+)$", part, re.M) for part in (tests, corpora))
    assert {"sacrebleu:wmt18/dev", "mtdata:Statmt-newstest_eten-2018-est-eng"} <= set(tests)
    assert "mtdata:OPUS-europarl-v8-eng-est" in corpora and not {*tests} & {*corpora}
    project = Project(tmp_path / "et")
    project.configure(corpora=corpora, dev=tests[2], test=tests[0])
    assert "train" in project.would_run()


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--source", "et"], "both --source and --target"),
        (["--source", "et", "--target", "et"], "is not valid"),
        (["--source", "et: {x", "--target", "en"], "needs a language code"),
    ],
)
def test_wrong_languages_make_nothing(tmp_path, flags, words):
    assert words in nmtflow("init", tmp_path, *flags).stderr and not list(tmp_path.iterdir())
