"""Compares nmtflow's training speed with stock `onmt_train`'s, on a finished project's model.

    python benchmarks/train_speed.py PROJECT [--model baseline] [--steps 1200]

Both get the model's own options, the same Python and one CPU thread, and take turns. nmtflow's is
started as its rule starts it, with its settings for malloc.
"""

import shlex
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import yaml
from measure import machine, model_parser, print_table
from trainer_runs import Trainer

from nmtflow.config.cluster import Cluster
from nmtflow.runtime.environment import Environment
from nmtflow.train import launch


def trainer_in(environment):
    environment.ensure()
    launcher = shlex.split(launch.command(environment))
    return Trainer(environment.python, launcher, environment.variables(), environment.backend)


def main():
    parser = model_parser(__doc__)
    parser.add_argument("--steps", type=int, default=1200)
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    written = given.project / given.output / "training" / given.model / "onmt.yaml"
    options = yaml.safe_load(written.read_bytes()) | {"num_workers": 0}
    options |= {"train_steps": given.steps, "report_every": max(1, given.steps // 12)}
    trainer = trainer_in(Environment.chosen_by(Cluster()))

    runs = {trainer.stock: [], trainer.ours: []}
    for side in [*runs] * given.runs:
        with TemporaryDirectory() as scratch:
            runs[side].append(side(given.project, options, Path(scratch)))
    theirs, own = ([median(each) for each in zip(*runs[side], strict=True)] for side in runs)
    print(f"{machine()}; {given.steps} steps, the median of {given.runs} runs")
    print_table(
        ["", "tokens a second", "seconds in all", "computing"],
        [
            ["onmt_train", f"{theirs[0]:,.0f}", f"{theirs[1]:.0f}", ""],
            ["nmtflow", f"{own[0]:,.0f}", f"{own[1]:.0f}", f"{own[2]:.0%}"],
        ],
    )
    print(f"nmtflow has {own[0] / theirs[0]:.0%} of onmt_train's speed,", end=" ")
    print(f"and takes {own[1] / theirs[1]:.0%} of its time.")


if __name__ == "__main__":
    main()
