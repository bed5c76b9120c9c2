"""The choice of torch, and the warning on too many GPUs. A script stands for `nvidia-smi`."""

import platform
import shutil
from pathlib import Path

import pytest
import yaml

from nmtflow.check import advice
from nmtflow.config.cluster import Cluster
from nmtflow.plan.project import Project
from nmtflow.runtime import cuda
from nmtflow.runtime.cuda import Question, Verdict, known_verdicts, share_verdicts
from nmtflow.runtime.environment import Environment
from nmtflow.runtime.locations import bundled

DEMO = {"source": "et", "target": "en", "corpora": ["corpus"], "dev": 200, "test": 200}


@pytest.fixture(autouse=True)
def _an_x86_machine_with_no_site_file(tmp_path, monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(cuda.Build, "is_installable", True)  # Whichever Python runs the tests.
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    for side in bundled("demo").glob("corpus.*"):
        shutil.copy(side, tmp_path)


@pytest.fixture
def nvidia_smi(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    return install


def opened(text):
    return Project(DEMO | yaml.safe_load(text), "config.yaml")


def requirements(project):
    return {
        n: project.requests.environment(e).requirements.stem for n, e in project.experiments.items()
    }


@pytest.mark.parametrize(
    ("name", "card"),
    [
        ("Tesla V100-SXM2-32GB", "V100"),
        ("nvidia_a100_80gb_pcie_1g.10gb", "A100"),
        ("a10g", "A10"),
        ("L40S", "L40"),
        ("rtx2080ti", "RTX 2080"),
        ("gh200", "H200"),
        *((name, None) for name in ("tesla", "ext4", "mem4090", "epyc7402", "ib")),
    ],
)
def test_a_card_is_known_by_its_name(name, card):
    assert cuda.card_in(name) == card


@pytest.mark.parametrize(
    ("names", "build"),
    [
        ("", "most-gpus"),
        ("tesla v100 a100 h100 b200", "most-gpus"),
        ("p100 v100 h100", "older-gpus"),
        ("gtx1080", "older-gpus"),
    ],
)
def test_the_build_is_the_first_that_can_use_every_gpu(names, build):
    assert cuda.best_for(list(map(cuda.named, names.split()))).name == build


def test_only_the_current_build_has_cuda_on_arm(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    assert cuda.best_for([]).name == "current"


def test_the_advice_names_the_build_for_a_driver_or_says_that_there_is_none():
    old = cuda.named("a100", driver="550.54.15")
    assert "needs driver 580" in cuda.BUILDS["current"].why_not(old)
    assert "`cluster.trainer_env: most-gpus`" in cuda.advice([old])
    for gpus in ([cuda.named("a100", driver="470.1")], [cuda.named("p100"), cuda.named("b200")]):
        assert "`cluster.gpu_type`" in cuda.advice(gpus)


@pytest.mark.parametrize("build", cuda.BUILDS.values(), ids=cuda.BUILDS)
def test_each_build_describes_the_torch_that_it_installs(build):
    pins = Environment.chosen_by(Cluster(trainer_env=build.name)).requirements.read_text()
    assert f"torch=={build.torch}\n" in pins


def test_cpus_keep_their_environment_and_the_users_choice_wins(nvidia_smi):
    nvidia_smi("exit 9")
    for_cpus = Environment.chosen_by(Cluster(trainer_env="current"))
    for train in ("{}", "{gpus: 0}", "{gpus: 2, device: cpu}"):
        assert opened(f"train: {train}").requests.trainer_environment == for_cpus
    both = "experiments: {small: {train: {gpus: 0}}, large: {train: {gpus: 1}}}\n"
    assert requirements(opened(both)) == {"small": "trainer-current", "large": "trainer-most-gpus"}
    own = opened(both + "cluster: {trainer_env: older-gpus}")
    assert set(requirements(own).values()) == {"trainer-older-gpus"}


def test_a_local_run_goes_by_the_gpus_that_it_may_use(nvidia_smi, monkeypatch):
    nvidia_smi("echo 'Odd, 8192, 535.1, 6.1'; echo 'NVIDIA L4, 23034, 535.1, 8.9'")
    project = opened("{}")
    project.requests.size_for_this_machine()
    assert requirements(project) == {"baseline": "trainer-older-gpus"}
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    project.requests.size_for_this_machine()
    assert requirements(project) == {"baseline": "trainer-most-gpus"}


def test_a_driver_that_cannot_tell_the_capability_still_tells_the_rest(nvidia_smi):
    nvidia_smi('case "$1" in *compute_cap) exit 2;; esac; echo "Tesla P100, [N/A], 470.82"')
    assert cuda.on_this_machine() == [cuda.Gpu("Tesla P100", 0, 6.0, "470.82")]


def test_verdicts_reach_other_projects_and_damaged_ones_are_passed_over():
    verdict = Verdict(Question("here", "torch", {"width": 8}), "passed", "", cuda.named("t4"), 1)
    verdict.write(good := Path("trials/good.json"))
    Path("trials/later.json").write_text(good.read_text().replace('"format": 1', '"format": 2'))
    Path("trials/cut.json").write_text(good.read_text()[:50])
    for _ in range(2):
        share_verdicts(Path("trials"))
    assert known_verdicts(Path("elsewhere")) == [verdict]


@pytest.mark.parametrize(
    ("train", "words"),
    [
        ("{preset: big, gpus: 4}", None),
        ("{preset: small, gpus: 4}", "Set `train.gpus: 1`, or"),
        ("{preset: base, gpus: 4, nodes: 2}", "`train.nodes: 1`"),
    ],
)
def test_gpus_that_would_not_be_faster_are_warned_of(train, words):
    experiment = opened(f"train: {train}").experiments["baseline"]
    said = list(advice.idle_gpus(experiment, [cuda.named("h100", 80_000)]))
    assert [words in each for each in said] == [True] * bool(words)
