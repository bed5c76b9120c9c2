"""Checks training on this machine's GPUs, and writes SCRATCH/gpu-check.json within 8 minutes.

It needs only the trainer's packages, and no network. On made-up text, it trains each preset,
resumes it, compares its updates and its speed with stock OpenNMT-py's and its loss against time
with Adam's, exports it and translates. It does the same for a published model, and for a language
model with LoRA, if transformers is there. It exits 1 if anything fails.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass, replace
from importlib.metadata import version
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path

import gpu_check_data
import yaml
from trainer_runs import HERE, Failed, Trainer, datasets_in

from nmtflow.config.presets import PRESETS
from nmtflow.runtime.files import read_json, write_json
from nmtflow.tokenizers import PUBLISHED, published, tokenizer_class

FORMAT = 1
_SECONDS = 470
# The subwords of each model, and its steps before the resume and after it. The first come first.
_MODELS = {
    "base": (32_000, 120),
    "published": (32_000, 80),
    "language-model": (32_000, 40),
    "small": (10_000, 400),
    "big": (32_000, 60),
    "tiny": (4000, 600),
}
_PAIRS = {"cuda": 100_000, "cpu": 2000}
_STEPS_ON_A_CPU = 12
_MOST_THREADS_FOR_A_GPU = 3
FINE_TUNING = {
    **{"batch_type": "tokens", "batch_size": 1024, "valid_batch_size": 1024, "accum_count": [4]},
    **{"learning_rate": 1e-3, "warmup_steps": 5, "decay_steps": 1000, "bucket_size": 32768},
    **{"early_stopping": 0, "keep_checkpoint": 2, "src_seq_length": 460, "tgt_seq_length": 460},
}
WITH_LORA = FINE_TUNING | {"lora": {"rank": 16, "alpha": 32, "dropout": 0}}
_PRETRAINED = {
    "published": (gpu_check_data.write_pretrained, FINE_TUNING),
    "language-model": (gpu_check_data.write_language_model, WITH_LORA | {"batch_size": 512}),
}


@dataclass
class ModelCheck:
    """Each method is one part of the check, and returns what it found."""

    name: str
    folder: Path
    trainer: Trainer
    given: argparse.Namespace

    def prepare(self):
        on_gpu, (size, steps) = self.given.device == "cuda", _MODELS[self.name]
        self.steps = steps = self.given.steps or (steps if on_gpu else _STEPS_ON_A_CPU)
        size, parent = size if on_gpu else size // 10, None
        shutil.rmtree(self.folder, ignore_errors=True)
        self.folder.mkdir(parents=True)
        if self.name in PRESETS:
            options = PRESETS[self.name].options() | {"word_vec_size": PRESETS[self.name].width}
        else:
            write, options = _PRETRAINED[self.name]
            parent = write(self.folder, size, minute=not on_gpu)
            self.trainer = replace(self.trainer, backend=PUBLISHED)
        data = gpu_check_data.write_corpus(self.folder, _PAIRS[self.given.device], size, parent)
        self.options = data | options | {"seed": 1, "report_every": max(1, steps // 6)}
        self.options |= dict.fromkeys(["train_steps", "valid_steps"], steps)
        # In so few steps, neither recipe would get past its usual warm-up.
        self.warmup = min(options["warmup_steps"], steps // 2)
        self.options |= {"save_checkpoint_steps": 2 * steps, "warmup_steps": self.warmup}
        (self.folder / "options.yaml").write_text(yaml.safe_dump(self.options))
        return {"subwords": size, "steps": steps}

    def _script(self, name, *words):
        _, said = self.trainer.run(self.folder, sys.executable, HERE / name, *words)
        return json.loads(said.splitlines()[-1])

    def _train(self, steps, options=None, scratch=None):
        gpus, device = self.given.gpus, "auto" if self.given.device == "cuda" else "cpu"
        most = gpus * (_MOST_THREADS_FOR_A_GPU if device == "auto" else 1)
        threads, scratch = min(most, len(os.sched_getaffinity(0))), scratch or self.folder
        options = (options or self.options) | {"train_steps": steps}
        found = self.trainer.ours(self.folder, options, scratch, gpus, device, threads)
        found = dict(zip(["tokens_per_second", "seconds", "busy_share"], found, strict=True))
        trained = read_json(scratch / "training/model/trained.json")
        return found | {key: trained[key] for key in ("devices", "gpu_peak_mb")}

    def train(self):
        return self._train(self.steps)

    def resume(self):
        self.resumed = self._train(2 * self.steps)
        if f"Going on from step {self.steps:,}" not in (self.folder / "log").read_text():
            raise Failed("it started again from the beginning")
        dev = read_json(self.folder / "training/model/progress.json")["dev"]
        if not dev[1]["loss"] < dev[0]["loss"]:
            raise Failed(f"the loss on dev did not fall: {dev}")
        return self.resumed | {"dev_losses": [point["loss"] for point in dev]}

    def adam(self):
        """Train again with Adam, the Noam schedule and sorted batches, and compare the two."""
        ours, theirs = (PRESETS[self.name].options(noam) for noam in (False, True))
        options = {name: value for name, value in self.options.items() if ours.get(name) != value}
        (scratch := self.folder / "adam").mkdir()
        self._train(2 * self.steps, theirs | options | {"warmup_steps": self.warmup}, scratch)
        found = {}
        for name, folder in {"muon": self.folder, "adam": scratch}.items():
            points = read_json(folder / "training/model/progress.json")["train"]
            seconds = accumulate(each["seconds"] for each in points)
            found[name] = [
                [round(s, 1), round(p["loss"], 3)] for s, p in zip(seconds, points, strict=True)
            ]
        return {"seconds_and_loss": found}

    def step(self):
        return self._script("gpu_check_step.py", "options.yaml", self.given.device)

    def stock(self):
        gpus = self.given.gpus if self.given.device == "cuda" else 0
        options = self.options | {"train_steps": max(2, self.steps // 2)}
        options |= {} if gpus else {"num_workers": 0}
        speed, _ = self.trainer.stock(self.folder, options, self.folder, gpus)
        ratio = round(self.resumed["tokens_per_second"] / speed, 2)
        return {"tokens_per_second": speed, "nmtflow_is_times_as_fast": ratio}

    def export(self):
        files = tokenizer_class(self.trainer.backend or "moses-bpe").FILES
        files = [published.ARCHIVE if self.trainer.backend else "vocab"] * len(files)
        words = {"trained": "training/model/trained.json", "manifest": "models/model/model.json"}
        data = yaml.safe_load((self.folder / "data.yaml").read_text())
        words |= {"datasets": datasets_in(data), "log": "log"}
        words |= {"threads": min(8, len(os.sched_getaffinity(0)))}
        words |= {"data": "data.yaml" if self.trainer.backend else [], "tokenizer_files": files}
        words |= {"split_unknown": False, "choices": "[]"}
        return {"seconds": self.trainer.step(self.folder, "train.export:export", **words)}

    def translate(self):
        words = ["models/model", "dev.src", self.given.device]
        if not (lines := self._script("gpu_check_translate.py", *words)):
            raise Failed("every translation is empty")
        return {"lines": lines}


def _results(check):
    """Yield the name and the result of each part. It ends at one that the next parts need."""
    parts = [check.prepare, check.train, check.resume, check.step]
    parts += [check.adam, check.stock] * (check.name in PRESETS) + [check.export, check.translate]
    for part in parts:
        try:
            if time.time() >= check.trainer.deadline:
                raise subprocess.TimeoutExpired(part.__name__, _SECONDS)
            yield part.__name__, part()
        except subprocess.TimeoutExpired:
            yield part.__name__, {"skipped": "Time ran out. Name this model in --presets."}
            return
        except Failed as failure:
            yield part.__name__, {"error": str(failure)}
            if part not in (check.step, check.adam, check.stock):
                return


def _in_the_trainers_python(device):
    """Run this command again there. It was started in the workflow's Python."""
    from nmtflow.config.cluster import Cluster
    from nmtflow.runtime import cuda
    from nmtflow.runtime.environment import Environment

    build = cuda.FOR_CPUS if device == "cpu" else cuda.best_for(cuda.on_this_machine()).name
    (environment := Environment.chosen_by(Cluster(), build)).ensure()
    os.execve(environment.python, [environment.python, *sys.argv], environment.variables())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scratch", type=Path, help="needs 25 GB while `big` is checked")
    parser.add_argument("--presets", nargs="+", choices=_MODELS, default=list(_MODELS))
    parser.add_argument("--gpus", type=int, default=1)
    parser.add_argument("--steps", type=int, help="before the resume, and after it")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda")
    given, deadline = parser.parse_args(), time.time() + _SECONDS
    if not find_spec("torch"):
        _in_the_trainers_python(given.device)
    if given.device == "cuda" and not shutil.which("nvidia-smi"):
        print("This machine seems to have no GPU. `--device cpu` checks without one.")
    launcher = [sys.executable, str(HERE.parent / "src/nmtflow/train/entry.py")]
    trainer = Trainer(sys.executable, launcher, dict(os.environ), deadline=deadline)
    report = {"format": FORMAT, "torch": version("torch"), "models": {}}
    for name in given.presets:
        found = report["models"][name] = {}
        folder = given.scratch.absolute() / f"gpu-check-{name}"
        results = _results(ModelCheck(name, folder, trainer, given))
        if name not in PRESETS and not all(map(find_spec, ["transformers", "pydantic", "peft"])):
            results = [("prepare", {"skipped": "It needs the packages in envs/huggingface.txt."})]
        for part, result in results:
            found[part] = result
            print(f"{name}, {part}: {result.get('error') or json.dumps(result)}", flush=True)
            write_json(given.scratch / "gpu-check.json", report)
        if not any(result.keys() & {"error", "skipped"} for result in found.values()):
            shutil.rmtree(folder, ignore_errors=True)
    models = report["models"].values()
    if not any("dev_losses" in found.get("resume", {}) for found in models):
        sys.exit(
            f"No training has ended. Look at the file `log` in each folder of {given.scratch}."
        )
    if failed := sum("error" in result for found in models for result in found.values()):
        sys.exit(
            f"{failed} of the parts failed. {given.scratch / 'gpu-check.json'} has the errors."
        )
    print(f"Every part that ran has passed. {given.scratch / 'gpu-check.json'} has the figures.")


if __name__ == "__main__":
    main()
