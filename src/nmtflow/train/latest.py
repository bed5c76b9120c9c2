"""Converts the weights of a training that is under way, for `nmtflow translate --latest`."""

import shutil
from pathlib import Path

import torch
import yaml

from nmtflow.model import layout
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.paths import TrainingFolder
from nmtflow.tokenizers import tokenizer_class
from nmtflow.train import checkpoints
from nmtflow.train.backend import load_backend
from nmtflow.train.export import dev_sample


def convert(
    training: Path,
    weights: Path,
    tokenizer: str,
    tokenizer_files: list[Path],
    source: str,
    target: str,
    backend: str,
    split_unknown: bool,
    model: Path,
) -> None:
    """Make the model folder `model` of a checkpoint or a snapshot. The training is only read."""
    torch.set_num_threads(1)
    toolkit = load_backend(backend)
    options = yaml.safe_load(TrainingFolder(training).options.read_bytes())
    if not checkpoints.is_intact(weights):
        raise UserError(f"{weights} is damaged.\nTry again when the training has saved once more.")
    # Mapped, the optimizer's two thirds of a checkpoint never take up memory.
    snapshot = torch.load(weights, map_location="cpu", mmap=True) | {"optim": None}
    dev = dev_sample(options["data"]["valid"][side] for side in ("path_src", "path_tgt"))
    toolkit.convert(snapshot, options, dev, model)
    (model / layout.WEIGHTS).unlink(missing_ok=True)
    shutil.rmtree(model / layout.HUGGINGFACE, ignore_errors=True)
    for file, name in zip(tokenizer_files, tokenizer_class(tokenizer).FILES, strict=True):
        shutil.copyfile(file, model / name)
    template = layout.Template(**options.get("parent", {}).get("about", {}).get("template", {}))
    layout.Manifest(source, target, tokenizer, split_unknown, template).write(model)
