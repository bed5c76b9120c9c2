"""Builds real virtual environments, from lists that name no package."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest

from nmtflow.config.cluster import Cluster
from nmtflow.runtime import console, cuda, environment
from nmtflow.runtime.cuda import Gpu
from nmtflow.runtime.environment import Environment, call_showing_progress
from nmtflow.runtime.errors import UserError

pytestmark = pytest.mark.slow


@pytest.fixture
def lists(tmp_path, monkeypatch):
    folder = tmp_path / "envs"
    folder.mkdir()
    (folder / "trainer-current.txt").write_text("-r common.txt\n")
    for name in ("common.txt", "opennmt.txt"):
        (folder / name).touch()
    self_test = tmp_path / "self_test.py"
    self_test.write_text(
        "import os\n"
        f"print(os.environ.get('PIP_CACHE_DIR'), file=open({str(tmp_path / 'builds')!r}, 'a'))"
    )
    monkeypatch.setattr(environment, "bundled", lambda _: folder)
    monkeypatch.setattr(environment, "ENTRY", self_test)
    return folder


def test_a_half_built_one_is_rebuilt_once_and_then_shared(lists, tmp_path):
    cluster = Cluster(env_dir=str(tmp_path / "big disk"))
    chosen = Environment.chosen_by(cluster)
    chosen.python.parent.mkdir(parents=True)
    chosen.python.write_text("left by a build that was killed")
    with ThreadPoolExecutor() as pool:
        list(pool.map(Environment.ensure, [chosen, Environment.chosen_by(cluster)]))
    chosen.ensure()
    assert chosen.python.is_symlink()
    assert chosen.folder.parent == tmp_path / "big disk"
    assert (tmp_path / "builds").read_text() == f"{tmp_path / 'big disk' / 'downloads'}\n"


def test_one_without_the_work_arounds_for_opennmts_commands_is_built_anew(lists, tmp_path):
    chosen = Environment.chosen_by(Cluster(env_dir=str(tmp_path)))
    chosen.python.parent.mkdir(parents=True)
    chosen.python.touch()
    (chosen.folder / "nmtflow-ready").touch()
    chosen.ensure()
    code = "import sys; assert 'nmtflow_opennmt' in sys.modules"
    subprocess.run([chosen.python, "-c", code], check=True)


def test_a_failed_build_gives_pips_reason_and_is_not_used(lists, tmp_path):
    (lists / "common.txt").write_text("./no-such-package.whl\n")
    chosen = Environment.chosen_by(Cluster(env_dir=str(tmp_path)))
    for _ in range(2):
        with pytest.raises(UserError, match=r"(?s)no-such-package.*cluster.env_dir"):
            chosen.ensure()


def test_other_pins_get_another_folder(lists):
    before = Environment.chosen_by(Cluster())
    (lists / "common.txt").write_text("# only a comment\n")
    assert Environment.chosen_by(Cluster()) == before
    (lists / "common.txt").write_text("six==1.16.0\n")
    assert Environment.chosen_by(Cluster()).folder != before.folder


def test_it_lives_in_the_users_cache_under_its_name(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    chosen = Environment.chosen_by(Cluster(trainer_env="older-gpus"))
    assert chosen.folder.parent == tmp_path / "nmtflow"
    assert chosen.requirements.name == "trainer-older-gpus.txt"


def test_a_users_own_python_is_tried_and_nothing_is_built(trainer, tmp_path):
    own = Environment.chosen_by(Cluster(trainer_python=str(trainer.python), env_dir=str(tmp_path)))
    own.ensure()
    assert own.python == trainer.python
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("python", "words"), [(sys.executable, "No module named 'torch'"), ("/no/python", "No such")]
)
def test_a_python_that_cannot_train_is_refused(python, words):
    with pytest.raises(UserError, match=f"trainer_python: {Path(python)} cannot train.*{words}"):
        Environment.chosen_by(Cluster(trainer_python=python)).ensure()


def test_preparing_data_builds_nothing(project, tmp_path):
    project.configure(cluster={"env_dir": str(tmp_path / "envs")})
    project.run("data", "--cores", "2")
    assert (project.results / "data/bpe-500/vocab").exists()
    assert not (tmp_path / "envs").exists()


def test_a_pin_for_other_pythons_changes_no_folder(lists):
    (lists / "common.txt").write_text("six==1.16.0\n")
    before = Environment.chosen_by(Cluster())
    pins = 'six==1.16.0; python_version >= "3"\nidna==3.0; python_version < "3"\n'
    (lists / "common.txt").write_text(pins)
    assert Environment.chosen_by(Cluster()) == before


def test_a_torch_without_wheels_for_this_python_is_neither_chosen_nor_built(tmp_path, monkeypatch):
    old = replace(cuda.BUILDS["older-gpus"], newest_python=(3, 10))
    monkeypatch.setitem(cuda.BUILDS, old.name, old)
    pascal = [Gpu("p100", capability=6.0)]
    assert cuda.best_for(pascal) != old and "Python 3.10 or older" in cuda.advice(pascal)
    with pytest.raises(UserError, match=r"no wheels for this Python.\nInstall nmtflow with Python"):
        Environment.chosen_by(Cluster(trainer_env=old.name, env_dir=str(tmp_path))).ensure()


def test_a_build_says_how_far_it_is(monkeypatch, tmp_path, capsys):
    monkeypatch.setattr(console, "LOG_EVERY_SECONDS", 0)
    writer = "import time; print('x' * 5_000_000, flush=True); time.sleep(2); exit(3)"
    with (tmp_path / "log").open("w") as log:
        assert call_showing_progress([sys.executable, "-c", writer], log, {}) == 3
    assert "downloading and unpacking: 5 MB" in capsys.readouterr().err
