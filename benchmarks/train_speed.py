"""Compares nmtflow's training speed with stock `onmt_train`'s, on a finished project's model.

    python benchmarks/train_speed.py PROJECT [--model baseline] [--steps 300]

Both get the same options, the same Python and one CPU thread, and take turns. nmtflow's is started
as its rule starts it, with its settings for malloc. A run's speed is the median of the target
tokens a second that it reports, without its first report.
"""

import argparse
import json
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import yaml
from measure import machine, print_table

from nmtflow.config.cluster import Cluster
from nmtflow.envs.environment import ENTRY, Environment
from nmtflow.runtime.files import read_json
from nmtflow.steps.commands import trainer_command
from nmtflow.tokenizers.vocabulary import ABOUT_DATA

# Importing the backend applies what OpenNMT-py needs in order to start in this environment.
ONMT_TRAIN = (
    "import runpy, sys; runpy.run_path(sys.argv.pop(1)); import nmtflow.backends.opennmt; "
    "from onmt.bin.train import main; main()"
)


def run(trainer, project, *command):
    """Run a command, and return its seconds on the clock and what it printed."""
    start, variables = time.perf_counter(), trainer.variables() | {"OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, cwd=project, env=variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start, done.stderr


def stock(trainer, project, options, scratch):
    # Its own loader leaves long lines out only when told to.
    own = {"save_model": str(scratch / "model"), "transforms": ["filtertoolong"]}
    own |= {"tensorboard_log_dir": str(scratch)}
    (scratch / "stock.yaml").write_text(yaml.safe_dump(options | own))
    words = [trainer.python, "-c", ONMT_TRAIN, ENTRY, "-config", scratch / "stock.yaml"]
    seconds, log = run(trainer, project, *words)
    return median(map(int, re.findall(r"/ *(\d+) tok/s", log)[1:])), seconds


def ours(trainer, project, options, scratch):
    data = {name: value for name, value in options.items() if name in ABOUT_DATA}
    (scratch / "data.yaml").write_text(yaml.safe_dump(data))
    folder = scratch / "training" / "model"
    arguments = {"data": scratch / "data.yaml", "settings": json.dumps(options)}
    arguments |= {"gpus": 0, "device": "cpu", "threads": 1, "log": scratch / "log"}
    arguments |= {"trained": folder / "trained.json"}
    if trainer.backend:
        arguments |= {"backend": trainer.backend, "tokenizer": trainer.backend}
    words = (f"--{name}={value}" for name, value in arguments.items())
    step = [*shlex.split(trainer_command(trainer)), "trainer.train:train"]
    seconds, _ = run(trainer, project, *step, *words)
    progress = read_json(folder / "progress.json")
    speed = median(point["tokens_per_second"] for point in progress["train"][1:])
    return speed, seconds, progress["computing_share"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("project", type=Path)
    parser.add_argument("--output", default="results", help="the config's `output`")
    parser.add_argument("--model", default="baseline")
    parser.add_argument("--steps", type=int, default=300)
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    written = given.project / given.output / "training" / given.model / "onmt.yaml"
    options = yaml.safe_load(written.read_bytes()) | {"num_workers": 0}
    options |= dict.fromkeys(["train_steps", "valid_steps", "save_checkpoint_steps"], given.steps)
    options |= {"report_every": max(1, given.steps // 6)}
    trainer = Environment.chosen_by(Cluster())
    trainer.ensure()

    runs = {stock: [], ours: []}
    for side in [stock, ours] * given.runs:
        with TemporaryDirectory() as scratch:
            runs[side].append(side(trainer, given.project, options, Path(scratch)))
    theirs, own = ([median(each) for each in zip(*runs[side], strict=True)] for side in runs)
    print(f"{machine()}; {given.steps} steps, the median of {given.runs} runs")
    print_table(
        ["", "tokens a second", "seconds in all", "computing"],
        [
            ["onmt_train", f"{theirs[0]:,.0f}", f"{theirs[1]:.0f}", ""],
            ["nmtflow", f"{own[0]:,.0f}", f"{own[1]:.0f}", f"{own[2]:.0%}"],
        ],
    )
    print(f"nmtflow has {own[0] / theirs[0]:.0%} of onmt_train's speed.")


if __name__ == "__main__":
    main()
