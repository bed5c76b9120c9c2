"""Another shared library, under a name that no machine has, stands for cuBLAS."""

import shutil
from pathlib import Path

import pytest
from yaml import _yaml

from nmtflow.model import cublas
from nmtflow.runtime.errors import UserError


@pytest.fixture(autouse=True)
def _no_cublas(tmp_path, monkeypatch):
    monkeypatch.setattr(cublas, "LIBRARY", "libstand-in.so.12")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


@pytest.mark.parametrize("packages", ["own", "nmtflow/trainer-a/lib/python3.12/site-packages"])
def test_it_is_loaded_from_this_python_or_from_the_trainers(tmp_path, monkeypatch, packages):
    monkeypatch.syspath_prepend(tmp_path / "own")
    (folder := tmp_path / packages / "nvidia/cublas/lib").mkdir(parents=True)
    shutil.copy(_yaml.__file__, folder / cublas.LIBRARY)
    cublas.load()
    assert str(folder / cublas.LIBRARY) in Path("/proc/self/maps").read_text()


def test_without_it_the_error_says_what_to_install():
    with pytest.raises(UserError, match=r"python\S* -m pip install nvidia-cublas-cu12"):
        cublas.load()
