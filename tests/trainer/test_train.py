"""The trainer's steps, in the trainer's own Python."""

import json
import os
import pty
import subprocess
import termios

import pytest
import yaml

from nmtflow.config.train import Train
from nmtflow.trainer.environment import ENTRY

# Loads the package as a job does, without running a step.
PRELUDE = f"import runpy, sys; runpy.run_path({str(ENTRY)!r})\n"
RUN_THE_STEP = "\nfrom nmtflow import step; sys.exit(step.main(sys.argv[1:]))"


@pytest.fixture
def train(trainer, tmp_path):
    lines = [f"w{n % 7} w{n % 11} w{n % 13}" for n in range(300)]
    (tmp_path / "text").write_text("\n".join([*lines, "w1 " * 6000]) + "\n")
    (tmp_path / "vocab").write_text("".join(f"w{n}\t1\n" for n in range(13)))
    sides = {"path_src": "text", "path_tgt": "text"}
    data = {"data": {"corpus_1": sides, "valid": sides}, "src_vocab": "vocab", "share_vocab": True}
    (tmp_path / "data.yaml").write_text(yaml.safe_dump(data))
    trained = tmp_path / "results/training/m/trained.json"

    def run(options, gpus=0, preset="tiny", steps=30, first=None):
        options = {"batch_size": 64, "bucket_size": 301} | options
        settings = Train(preset=preset, steps=steps, options=options).onmt_options()
        start = ["-c", PRELUDE + first + RUN_THE_STEP] if first else [ENTRY]
        arguments = {"log": "log", "data": "data.yaml", "settings": json.dumps(settings)}
        arguments |= {"gpus": gpus, "device": "auto", "threads": 1, "trained": trained}
        done = subprocess.run(
            [trainer.python, *start, "trainer.train:train"]
            + [f"--{name}={value}" for name, value in arguments.items()],
            cwd=tmp_path,
            env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
            capture_output=True,
            text=True,
        )
        assert "Traceback" not in done.stderr
        assert trained.exists() == (done.returncode == 0)
        return json.loads(trained.read_text())["checkpoints"] if trained.exists() else done.stderr

    return run


def test_a_spawned_loader_works_and_a_huge_line_is_skipped(train):
    options = {"num_workers": 1, "save_checkpoint_steps": 9, "keep_checkpoint": 3}
    assert train(options) == [f"checkpoints/model_step_{step}.pt" for step in (18, 27, 30)]


def test_a_large_preset_trains(train):
    assert train({"layers": 1}, preset="base", steps=1) == ["checkpoints/model_step_1.pt"]


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"gpuid": 0}, "no option `gpuid`"),
        ({"optim": "adamm"}, "invalid choice: 'adamm'"),
        ({"encoder_type": "rnn"}, "could be trained, but not exported"),
        ({"heads": 7}, "must be divisible by the number of heads"),
        ({"learning_rate": 1e30}, "the loss is no longer a number"),
    ],
)
def test_a_fault_ends_the_job_with_its_cause(train, options, words):
    assert words in train(options)


def test_on_a_terminal_there_is_a_bar(trainer):
    script = (
        "import time; from nmtflow import console\n"
        "with console.progress('train', 2, 'steps') as advance: time.sleep(2.1); advance(1)"
    )
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([trainer.python, "-c", PRELUDE + script], stderr=terminal, check=True)
    os.close(terminal)
    with os.fdopen(screen, "rb", buffering=0) as shown:
        assert b"train:  50%" in shown.read(1000)


def test_a_missing_gpu_is_never_replaced_by_the_cpu(train):
    assert "asked for a GPU" in train({}, gpus=1)


def test_batches_that_run_out_of_memory_end_the_job(train):
    no_memory = (
        "import onmt.models\n"
        "def forward(*_, **__): raise RuntimeError('CUDA out of memory')\n"
        "onmt.models.NMTModel.forward = forward\n"
        "import torch; from onmt.utils.optimizers import Optimizer\n"
        "Optimizer.amp = True\n"
        "Optimizer._scaler = property(lambda _: torch.amp.GradScaler('cpu'), lambda *_: None)"
    )
    assert "do not fit in the GPU's memory" in train({}, first=no_memory)


def test_the_exported_weights_are_the_mean_of_the_checkpoints(trainer, finished_demo):
    script = """
import pathlib, torch
saved = [torch.load(path) for path in pathlib.Path("training/baseline/checkpoints").iterdir()]
model = torch.load("models/baseline/model.pt")
print(len(saved), max(
    (torch.stack([each[part][name] for each in saved]).mean(0) - weights).abs().max().item()
    for part in ("model", "generator") for name, weights in model[part].items()
))"""
    printed = subprocess.check_output(
        [trainer.python, "-c", PRELUDE + script], cwd=finished_demo.results
    )
    count, largest_error = map(float, printed.split())
    assert count > 1
    assert largest_error < 1e-5
