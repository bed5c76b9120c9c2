import os
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from clusters import started
from filelock import FileLock
from parents import HELPERS
from playwright.sync_api import sync_playwright
from projects import Project

from nmtflow.config.cluster import Cluster
from nmtflow.runtime.environment import ENTRY, Environment
from nmtflow.runtime.files import write_text
from nmtflow.runtime.locations import bundled, user_config

# Tests share their cores. Threads that spin while they wait then train ten times slower.
os.environ["OMP_WAIT_POLICY"] = "passive"
# A shell starts a background command with Ctrl-C ignored, and its children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
# The tests start hundreds of Pythons, each of which would compile the package again.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

# A test that uses one of these, even through another fixture, is marked `slow`.
SLOW_FIXTURES = {"trainer", "running_cluster", "browser"}
# These start first. The demo is then ready when others need it, the waiting for Slurm overlaps
# with other work, and no long file is left to run alone at the end.
FIRST = [
    "workflow/test_demo.py",
    "train/finetuning/test_families.py",
    "slurm/test_recovery.py",
    "slurm/test_sites.py",
    "check/test_rehearsal.py",
    "slurm/",
    "train/finetuning/",
    "workflow/",
    "test_benchmarks.py",
    "train/",
]


@pytest.hookimpl(tryfirst=True)  # Before `-m` selects.
def pytest_collection_modifyitems(items):
    def place(item):
        name = item.nodeid.removeprefix("tests/")
        return next((n for n, start in enumerate(FIRST) if name.startswith(start)), len(FIRST))

    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker("slow")
    items.sort(key=place)


@pytest.fixture(scope="session", autouse=True)
def user_settings(tmp_path_factory):
    for name in ("XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        os.environ[name] = str(tmp_path_factory.mktemp("home"))
    # `auto` would download a torch for CUDA for each test that asks for a fake GPU.
    user_config().mkdir()
    (user_config() / "config.yaml").write_text("cluster: {trainer_env: current}")
    # No test may reach this machine's own Slurm. The test cluster's commands name their config.
    os.environ["SLURM_CONF"] = os.devnull
    return {"XDG_CONFIG_HOME": os.environ["XDG_CONFIG_HOME"]}


@pytest.fixture(autouse=True)
def _no_history(monkeypatch, tmp_path_factory):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture(scope="session")
def trainer():
    """The real environment, built once and shared with the user's own projects."""
    environment = Environment.chosen_by(Cluster())
    environment.ensure()
    return environment


@pytest.fixture(scope="session")
def pretrained_trainer(trainer):
    environment = trainer.for_backend("huggingface")
    environment.ensure()
    return environment


@pytest.fixture(scope="session")
def _forking_site(pretrained_trainer):
    """A folder of settings whose site file names `forking_python.py` as the trainer's Python."""
    with TemporaryDirectory() as folder:  # Short, since it holds a socket.
        script, address = Path(__file__).with_name("forking_python.py"), f"{folder}/socket"
        words = shlex.join([sys.executable, "-IS", str(script), "call", address])
        write_text(python := Path(folder, "python"), f'#!/bin/sh\nexec {words} "$@"\n')
        python.chmod(0o755)
        write_text(Path(folder, "nmtflow/config.yaml"), f"cluster: {{trainer_python: {python}}}")
        serve = [pretrained_trainer.python, "-P", script, "serve", address, ENTRY]
        variables = os.environ | {"OPENBLAS_NUM_THREADS": "1", "TORCH_DISABLE_NATIVE_JIT": "1"}
        with subprocess.Popen(serve, stdout=subprocess.PIPE, env=variables) as server:
            assert server.stdout.readline()
            yield folder
            server.terminate()


@pytest.fixture(scope="module")
def quick_trainer(request):
    """For modules that start many local trainings, and neither kill nor measure one."""
    with pytest.MonkeyPatch.context() as patch:
        own = (item for item in request.session.items if item.module is request.module)
        if any("trainer" in item.fixturenames for item in own):  # `make quick` has left those out.
            patch.setenv("XDG_CONFIG_HOME", request.getfixturevalue("_forking_site"))
        yield


@pytest.fixture(scope="session")
def shared(tmp_path_factory):
    """A folder that all of pytest's processes see."""
    base = tmp_path_factory.getbasetemp()
    return base.parent if "PYTEST_XDIST_WORKER" in os.environ else base


@pytest.fixture(scope="session")
def parents(shared, pretrained_trainer):
    """A folder with a minute model of each published family."""
    with FileLock(shared / "parents.lock"):
        if not (shared / "parents/mt5/LICENSE").exists():
            words = [HELPERS / "make_parents.py", shared / "parents", bundled("demo") / "corpus.en"]
            subprocess.run([pretrained_trainer.python, *words], check=True)
    return shared / "parents"


@pytest.fixture(scope="session")
def finished_demo(shared, trainer, user_settings):
    """Read it, or change a copy."""
    with FileLock(shared / "demo.lock"):
        project = Project.demo(shared / "demo")
        if not (project.results / "report.html").exists():
            as_a_user = Project(project.folder, forked=False)
            as_a_user.variables = user_settings
            (shared / "demo.output").write_text(as_a_user.run("--cores", "1"))
    return project


@pytest.fixture
def finished(finished_demo, tmp_path):
    return finished_demo.copy_to(tmp_path)


@pytest.fixture
def project(tmp_path):
    """The demo, not yet run."""
    return Project.demo(tmp_path)


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running, beside which other modules could not run theirs."""
    if not (chromium := shutil.which("chromium")):
        stop = pytest.fail if os.environ.get("NMTFLOW_REQUIRE_BROWSER") else pytest.skip
        stop("there is no `chromium` on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="session")
def running_cluster():
    """One for each of pytest's processes, so that they wait for their jobs at the same time."""
    with started() as cluster:
        yield cluster


@pytest.fixture
def cluster(running_cluster, monkeypatch):
    """Empty and paused, and first on PATH."""
    monkeypatch.setenv("PATH", f"{running_cluster.bin}:{os.environ['PATH']}")
    running_cluster.pause()
    yield running_cluster
    running_cluster.clear()
