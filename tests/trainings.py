"""A minute model on a toy corpus, trained by the real steps in the trainer's own Python."""

import json
import os
import random
import subprocess
from dataclasses import dataclass
from pathlib import Path

import yaml

from nmtflow.config.train import Train
from nmtflow.plan import recipes
from nmtflow.plan.sizing.formula import CorpusSize
from nmtflow.runtime.environment import ENTRY
from nmtflow.runtime.request import LaunchContext
from nmtflow.runtime.runner import as_words
from nmtflow.train.datasets import Dataset

MINUTE = {
    **{"enc_layers": 1, "hidden_size": 16, "transformer_ff": 16, "heads": 2, "dropout": [0.1]},
    **{"batch_size": 256, "bucket_size": 256, "warmup_steps": 10, "learning_rate": 0.01},
    **{"valid_steps": 10, "report_every": 4, "save_checkpoint_steps": 10},
    "model_dtype": "fp32",  # Tests compare losses within fp32's rounding.
}
PAIRS = 600
TOY = Dataset("a", "b", "", ["train.src", "train.tgt"], ["dev.src", "dev.tgt"])
_MODEL = {"tokenizer": "moses-bpe", "backend": "opennmt", "threads": 1, "log": "log"}
TRAIN_ARGUMENTS = _MODEL | {"gpus": 0, "nodes": 1, "device": "cpu"}
TRAIN_ARGUMENTS |= {"data_digest": "", "made_with": {}, "reuse_only": False, "datasets": [TOY]}
EXPORT_ARGUMENTS = _MODEL | {"split_unknown": False, "choices": "[]", "data": []}

# `at(number, action)` acts in every training process, just before that update.
PRELUDE = """
import json, multiprocessing, os, signal, sys, time, torch
from nmtflow.runtime import runner
from nmtflow.train import batches, export, loop, updater
def at(number, action):
    real = updater.Updater.update
    def train(self, n, batches):
        if n == number: action()
        return real(self, n, batches)
    updater.Updater.update = train
def kill(): os.kill(os.getpid(), signal.SIGKILL)
def time_passes(seconds):
    real = time.time
    time.time = lambda: real() + seconds
"""
# Spawned processes would import torch again, and lose the test's patches.
FORK = """
spawn, fork = multiprocessing.get_context, multiprocessing.get_context("fork")
multiprocessing.get_context = lambda method=None: fork
"""


def serving(environment, *backends, **variables):
    """A Python of the trainer's that has imported these backends, for `Training`."""
    return subprocess.Popen(
        [environment.python, "-P", Path(__file__).parent / "train/server.py", ENTRY, *backends],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": "", "OPENBLAS_NUM_THREADS": "1"} | variables,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    )


def write_corpus(folder):
    """Reversed sentences. No two training sources are alike."""
    draw = random.Random(1)
    for part, size in {"train": PAIRS, "dev": 80}.items():
        rows = [
            [f"w{n % 25}", f"w{n // 25}", *(f"w{draw.randrange(25)}" for _ in range(n % 5))]
            for n in draw.sample(range(size), size)
        ]
        (folder / f"{part}.src").write_text("".join(" ".join(row) + "\n" for row in rows))
        (folder / f"{part}.tgt").write_text("".join(" ".join(row[::-1]) + "\n" for row in rows))
    (folder / "vocab").write_text("".join(f"w{n}\t1\n" for n in range(25)))
    data = {
        name: {"path_src": f"{part}.src", "path_tgt": f"{part}.tgt"}
        for name, part in {"corpus_1": "train", "valid": "dev"}.items()
    }
    config = {"data": data, "src_vocab": "vocab", "share_vocab": True}
    (folder / "data.yaml").write_text(yaml.safe_dump(config))


def minute_options(options=None, steps=30, preset="tiny", augment=False):
    train = Train(preset=preset, steps=steps, augment=augment, options=MINUTE | (options or {}))
    chosen = recipes.from_scratch(train, CorpusSize(PAIRS, 0), for_gpus=False)
    return recipes.resolved(train, chosen, gpus=0).trainer_options()


def train_words(steps=30, options=None, preset="tiny", augment=False, settings=None, **arguments):
    settings = settings or minute_options(options, steps, preset, augment)
    arguments = TRAIN_ARGUMENTS | arguments
    arguments |= {"data": "data.yaml", "settings": json.dumps(settings)}
    arguments |= {"trained": "results/training/m/trained.json"}
    return ["train.train:train", *as_words(arguments)]


@dataclass
class Done:
    status: int
    said: str
    """To the terminal."""


class Training:
    def __init__(self, server, folder):
        self.server, self.folder = server, folder
        self.files, self.model = folder / "results/training/m", folder / "results/models/m"
        if not folder.exists():
            folder.mkdir()
            write_corpus(folder)

    def python(self, code, **variables):
        (self.folder / "said").write_text("")
        case = {"folder": str(self.folder), "code": PRELUDE + code, "variables": variables}
        print(json.dumps(case), file=self.server.stdin, flush=True)
        done = Done(int(self.server.stdout.readline()), (self.folder / "said").read_text())
        assert "Traceback" not in done.said, done.said + self.log
        return done

    def attempt(self, first="", deadline=None, spawn=False, **settings):
        (self.files / "trained.json").unlink(missing_ok=True)  # As Snakemake does.
        code = f"{'' if spawn else FORK}{first}\nsys.exit(runner.main({train_words(**settings)!r}))"
        done = self.python(code, **LaunchContext(deadline).variables())
        assert (self.files / "trained.json").exists() == (done.status == 0)
        return done

    def train(self, **settings):
        done = self.attempt(**settings)
        assert done.status == 0, done.said + self.log
        return done.said

    def fails(self, **settings):
        done = self.attempt(**settings)
        assert done.status == 1, done.said
        return done.said

    def export(self, first="", status=0, datasets=(TOY,)):
        given = EXPORT_ARGUMENTS | {"datasets": list(datasets), "tokenizer_files": ["vocab"] * 3}
        given |= {"trained": self.files / "trained.json", "manifest": self.model / "model.json"}
        words = ["train.export:export", *as_words(given)]
        done = self.python(f"{first}\nsys.exit(runner.main({words!r}))")
        assert done.status == status, done.said
        return done.said

    def read(self, name):
        return json.loads((self.files / name).read_text())

    @property
    def log(self):
        return (self.folder / "log").read_text() if (self.folder / "log").exists() else ""

    def outcome(self):
        """All that a user gets, but for what depends on the clock."""
        self.export()
        progress = json.loads((self.model / "training.json").read_text())
        return {
            "model": (self.model / "ctranslate2/model.bin").read_bytes(),
            "train": [(point["step"], point["loss"]) for point in progress["train"]],
            **{key: progress[key] for key in ("step", "epoch", "dev", "exported", "stopped_early")},
        }
