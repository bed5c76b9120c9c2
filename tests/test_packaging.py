import os
import subprocess
import sys
import tarfile
import zipfile

import pytest

from nmtflow.runtime.locations import bundled

ROOT = bundled("")


def build(kind, source, folder):
    command = [sys.executable, "-m", "hatchling", "build", "--target", kind, "--directory", folder]
    subprocess.run(command, cwd=source, check=True, capture_output=True)
    [built] = folder.iterdir()
    return built


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    """As pip builds it from a git URL."""
    return zipfile.ZipFile(build("wheel", ROOT, tmp_path_factory.mktemp("wheel")))


def test_the_wheel_holds_all_that_a_run_reads(wheel):
    sources = {path.relative_to(ROOT / "src") for path in (ROOT / "src").rglob("*.*")}
    beside = [path for name in ("rules", "envs", "profiles") for path in (ROOT / name).rglob("*.*")]
    expected = {str(path) for path in sources if "__pycache__" not in path.parts}
    expected |= {f"nmtflow/bundled/{path.relative_to(ROOT)}" for path in beside}
    assert expected <= set(wheel.namelist())


def test_the_source_archive_gives_the_same_wheel(wheel, tmp_path):
    with tarfile.open(build("sdist", ROOT, tmp_path / "sdist")) as archive:
        archive.extractall(tmp_path / "source", filter="data")
    [source] = (tmp_path / "source").iterdir()
    assert (
        zipfile.ZipFile(build("wheel", source, tmp_path / "wheel")).namelist() == wheel.namelist()
    )


def test_the_wheel_alone_makes_a_project_that_plans_every_step(wheel, tmp_path):
    wheel.extractall(site := tmp_path / "site")

    def python(*words):
        variables = os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(
            [sys.executable, *words], cwd=tmp_path, env=variables, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    assert python("-c", "import nmtflow; print(nmtflow.snakefile())").startswith(str(site))
    python("-c", "from nmtflow.cli import main; main()", "init", "--demo", ".")
    for profile in ("slurm", "lsf"):
        assert "rule report:" in python("-m", "snakemake", "--profile", profile, "-n")
