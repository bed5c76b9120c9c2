"""The step of a GPU trial, on a CPU, with the commands that a submission would queue."""

import json
import shlex
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from projects import MINUTE_MODEL

from nmtflow.check import gpus
from nmtflow.cluster.job import JobSpec
from nmtflow.plan.project import Project
from nmtflow.runtime.cuda import read_verdict
from nmtflow.runtime.environment import ENTRY, Environment
from nmtflow.runtime.request import Request
from nmtflow.train import failures, launch

MIG = (
    'NVML_SUCCESS == r INTERNAL ASSERT FAILED at "../c10/cuda/CUDACachingAllocator.cpp":830, '
    "please report a bug to PyTorch."
)
NO_KERNEL = "CUDA error: no kernel image is available for execution on the device"
# Runs the step once for each fault, which strikes in any batch with a line of the longest kind.
RUNNER = """
import json, runpy, shutil, sys
entry, faults, longest, verdict, *words = sys.argv[1:]
runner = runpy.run_path(entry)["runner"]
import torch
embed = torch.nn.functional.embedding
for number, fault in enumerate(json.loads(faults)):
    def failing(ids, *more, **named):
        if fault and ids.dim() > 1 and ids.shape[1] >= int(longest):
            raise RuntimeError(fault)
        return embed(ids, *more, **named)
    torch.nn.functional.embedding = failing
    assert runner.main([*words, "--device=cpu"]) == bool(fault)
    shutil.move(verdict, f"{number}.json")
"""


def verdicts_of(folder, monkeypatch, train, faults):
    monkeypatch.chdir(folder)
    config = {"source": "et", "target": "en", "corpora": ["demo/corpus"], "dev": 9, "test": 9}
    project = Project(config | {"train": train, "filter": {"max_tokens": 20}}, "config.yaml")
    experiment = project.experiments["baseline"]
    job = SimpleNamespace(name="train-baseline", request=Request(1, 1, 1, gpus=1))
    question = gpus._question(job, experiment, "here", project)
    training = gpus._Training(job, experiment, JobSpec("", job.request, []), question)
    trial = gpus._trial(training, [training], project)
    words = shlex.split(trial.job.command)
    words = words[words.index("check.trial:attempt") : words.index("||")]
    given = [ENTRY, json.dumps(faults), str(question.sizes["longest"]), trial.verdict, *words]
    done = subprocess.run([project.requests.environment(experiment).python, "-c", RUNNER, *given])
    assert done.returncode == 0, trial.job.log.read_text()
    assert not list(trial.verdict.parent.iterdir())
    found = [read_verdict(Path(f"{number}.json")) for number in range(len(faults))]
    assert all(each.question == question for each in found)
    return found, trial.job.log.read_text()


def test_only_a_fault_that_the_training_would_share_stops_it(project, trainer, monkeypatch):
    options = MINUTE_MODEL | {"batch_size": 128, "accum_count": [2]}
    train = {"preset": "tiny", "gpus": 1, "augment": True, "options": options}
    faults = [None, MIG, NO_KERNEL, "CUDA error: uncorrectable ECC error encountered"]
    found, log = verdicts_of(project.folder, monkeypatch, train, faults)
    assert [each.result for each in found] == ["passed", "memory", "torch", "unclear"]
    assert [each.stops_training for each in found] == [False, True, True, False]
    assert "Saved step 12" in log and "Halve `batch_size`" in found[1].message


def test_a_published_model_is_tried_with_its_own_weights(project, parents, monkeypatch):
    train = {"from": str(parents / "t5"), "gpus": 1, "options": {"batch_size": 128}}
    [found], log = verdicts_of(project.folder, monkeypatch, train, [None])
    assert found.result == "passed" and "Saved step 12" in log


@pytest.mark.parametrize(
    ("said", "is_memory"),
    [(MIG, True), ("HIP out of memory.", True), (NO_KERNEL, False), ("out of memory", False)],
)
def test_each_wording_of_a_full_gpu_is_recognised(said, is_memory):
    assert failures.is_out_of_memory(RuntimeError(said)) == is_memory


def test_torch_is_told_to_compile_nothing(monkeypatch):
    started = []
    monkeypatch.setattr(launch.os, "execve", lambda *given: started.append(given[2]))
    monkeypatch.setattr(Environment, "ensure", lambda _: None)
    monkeypatch.delenv("TORCH_DISABLE_NATIVE_JIT", raising=False)
    launch.main(shlex.split(launch.command(Environment(Path("python"))))[-1], "train.train:train")
    assert started[0]["TORCH_DISABLE_NATIVE_JIT"] == "1"
