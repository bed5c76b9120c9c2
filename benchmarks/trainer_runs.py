"""Runs nmtflow's trainer and stock `onmt_train` alike. It needs only the trainer's packages.

A run's speed is the median of the target tokens a second that it reports, without its first report.
"""

import os
import re
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

import yaml

HERE = Path(__file__).absolute().parent
sys.path.append(str(HERE.parent / "src"))  # nmtflow is not installed in the trainer's Python.

from nmtflow.config.presets import WITH_NOAM  # noqa: E402
from nmtflow.config.trainer_options import ABOUT_DATA, MUON  # noqa: E402
from nmtflow.runtime.files import read_json  # noqa: E402
from nmtflow.runtime.runner import as_words  # noqa: E402
from nmtflow.train.datasets import Dataset  # noqa: E402

_AS_IN_A_JOB = {"OMP_NUM_THREADS": "1", "TORCH_DISABLE_NATIVE_JIT": "1"}


def datasets_in(options):
    """Return the one direction that OpenNMT's option `data` names."""
    texts = (options["data"][name] for name in ("corpus_1", "valid"))
    return [Dataset("src", "tgt", "", *([each["path_src"], each["path_tgt"]] for each in texts))]


class Failed(Exception):
    pass


@dataclass(frozen=True)
class Trainer:
    python: Path | str
    launcher: list[str]
    """The words that come before the name of one of nmtflow's steps."""
    variables: dict[str, str]
    backend: str | None = None
    deadline: float | None = None
    """At this time, a command is killed and raises `subprocess.TimeoutExpired`."""

    def run(self, folder, *command):
        """Run a command, and return its seconds on the clock and what it printed."""
        start, variables = time.time(), self.variables | _AS_IN_A_JOB
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        with subprocess.Popen(command, cwd=folder, env=variables, process_group=0, **output) as it:
            try:
                said = it.communicate(timeout=self.deadline and self.deadline - start)[0]
            except BaseException:
                os.killpg(it.pid, signal.SIGKILL)  # Its loader workers too.
                raise
        if it.returncode:
            raise Failed(said[-3000:].strip())
        return time.time() - start, said

    def step(self, folder, function, **arguments):
        """Run one of nmtflow's steps, and return its seconds on the clock."""
        arguments |= {"backend": self.backend or "opennmt"}
        arguments |= {"tokenizer": self.backend or "moses-bpe"}
        return self.run(folder, *self.launcher, function, *as_words(arguments))[0]

    def stock(self, project, options, scratch, gpus=0):
        """Train with `onmt_train`, and return its speed and its seconds."""
        # Its own loader leaves long lines out only when told to.
        own = {"save_model": str(scratch / "stock/model"), "transforms": ["filtertoolong"]}
        if options["optim"] == MUON:  # It has none, so it does less work in each step.
            own |= WITH_NOAM | {"learning_rate": 1, "warmup_steps": 500}
        own |= {"tensorboard_log_dir": str(scratch / "stock")}
        if gpus:
            own |= {"world_size": gpus, "gpu_ranks": list(range(gpus)), "model_dtype": "fp16"}
        (config := scratch / "stock.yaml").write_text(yaml.safe_dump(options | own))
        seconds, log = self.run(project, self.python, HERE / "stock_onmt.py", "-config", config)
        if not (speeds := re.findall(r"/ *(\d+) tok/s", log)[1:]):  # It exits 0 after a failure.
            raise Failed(log[-3000:].strip())
        return median(map(int, speeds)), seconds

    def ours(self, project, options, scratch, gpus=0, device="cpu", threads=1):
        """Train in `scratch/training/model`. Return the speed, the seconds and the busy share."""
        data = {name: value for name, value in options.items() if name in ABOUT_DATA}
        (scratch / "data.yaml").write_text(yaml.safe_dump(data))
        folder = scratch / "training" / "model"
        arguments = {"data": scratch / "data.yaml", "settings": options}
        arguments |= {"gpus": gpus, "device": device, "threads": threads, "log": scratch / "log"}
        arguments |= {"trained": folder / "trained.json", "nodes": 1, "datasets": datasets_in(data)}
        arguments |= {"data_digest": "", "made_with": {}, "reuse_only": False}
        seconds = self.step(project, "train.train:train", **arguments)
        progress = read_json(folder / "progress.json")
        speed = median(point["tokens_per_second"] for point in progress["train"][1:])
        return speed, seconds, progress["computing_share"]
