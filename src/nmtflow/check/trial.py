"""Runs a GPU trial's updates, and writes the verdict.

The trial runs before the experiment's own data exists, so it trains on random text.
"""

import json
import math
import random
import re
import shutil
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from nmtflow import tokenizers
from nmtflow.runtime import console, cuda
from nmtflow.runtime.cuda import Question, Result, Verdict
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import write_text
from nmtflow.runtime.paths import Output, SubwordFolder
from nmtflow.tokenizers.vocabulary import write_for_trainer
from nmtflow.train import devices, failures
from nmtflow.train.backend import NO_DATA, PUBLISHED, load_backend
from nmtflow.train.batches import MARKS
from nmtflow.train.datasets import Dataset
from nmtflow.train.parent import checksum
from nmtflow.train.settings import TrainingSettings
from nmtflow.train.topology import Topology
from nmtflow.train.train import train

_DEV_PAIRS = 4

# Enough for the trainer to give up on batches that only ever fit in halves.
_STEPS = 12
_BRIEF = {"train_steps": _STEPS, "valid_steps": _STEPS, "num_workers": 0, "tensorboard": False}
# Two need real text, and the last would hide the memory that dropout takes.
_LEFT_OUT = ("augment", "subword_dropout", "start_dropout_steps")
# The training may well get another GPU than this one.
_OF_THIS_NODE = re.compile(
    "busy or unavailable|ECC|unknown error|launch failure|out of memory|No CUDA GPUs are available"
    "|not yet initialized|driver initialization failed"
)
_SMALLER = (
    "Halve `batch_size` and double `accum_count` in `train.options`, or choose a larger GPU with "
    "`cluster.gpu_type`."
)


def _lengths(settings: TrainingSettings, usual: int, longest: int) -> list[int]:
    """Return the length of each pair: one batch of the longest, and the others of the usual.

    The last step starts the second epoch, so that every batch is trained on.
    """

    def batch(length: int) -> list[int]:
        length = max(1, min(length, settings.src_seq_length, settings.tgt_seq_length - MARKS))
        cost = length + MARKS if settings.batch_type == "tokens" else 1
        return [length] * math.ceil(settings.batch_size / cost)

    return batch(longest) + batch(usual) * ((settings.train_steps - 2) * min(settings.accum_count))


def _write_random_pairs(
    folder: SubwordFolder,
    subwords: list[str],
    settings: TrainingSettings,
    lengths: tuple[int, int],
    parent: dict[str, Any] | None,
) -> None:
    """Fill the folder with random pairs, whose usual and longest length are `lengths`."""
    choose = random.Random(1).choices
    lines = [" ".join(choose(subwords, k=each)) + "\n" for each in _lengths(settings, *lengths)]
    write_text(train := Path(folder.train), "".join(lines))
    write_text(dev := Path(folder.dev), "".join(lines[-_DEV_PAIRS:]))
    # So high that no lower limit on a subword's count makes the vocabulary smaller.
    counts = Counter(dict.fromkeys(subwords, 10**9))
    write_for_trainer(
        counts, [train] * 2, [dev] * 2, Path(folder.vocab), Path(folder.config), parent
    )


def _prepare_parent(
    parent: Path, about: str, folder: SubwordFolder, usual: int
) -> tuple[list[str], dict[str, Any]]:
    """Put a pretrained tokenizer in the folder. Return its subwords and the option `parent`.

    `about` is JSON, with the child's `languages`, `prefix` and `task`.
    """
    from nmtflow.train.finetuning import Child, adapt  # Only that backend has its libraries.

    said = json.loads(about)
    write_text(text := Path(folder.root, "text"), "")
    child = Child(said["languages"], [text, text], False, said["prefix"], said["task"])
    child = replace(child, prompting=said.get("prompting", {}), shown=[["a " * usual] * 2])
    adapted = adapt(tokenizers.PUBLISHED, parent, child, Path(folder.root))
    # With no weights named, the trainer does not read gigabytes to see whether they have changed.
    described = adapted.about | {"name": parent.name, "sha256": checksum([])}
    # A language model's text is split again, and only a whole word stays one token.
    words = [each for each in adapted.vocabulary if re.fullmatch("▁[a-z]+", each)]
    subwords = words if child.prompting else [each for each in adapted.vocabulary if each.isalpha()]
    return subwords, {"folder": str(parent), "weights": [], "about": described}


def _own_gpu(device: str) -> cuda.Gpu | None:
    """Return the job's GPU. Only torch knows a MIG slice, and only `nvidia-smi` the driver."""
    listed = next(iter(cuda.on_this_machine()), None)
    if device == "cpu" or not torch.cuda.is_initialized():
        return listed
    seen = torch.cuda.get_device_properties(0)
    gpu = cuda.Gpu(seen.name, seen.total_memory // 2**20, seen.major + seen.minor / 10)
    return replace(gpu, driver=listed.driver) if listed else gpu


def _judged(error: Exception) -> tuple[Result, str]:
    """Return the result for a failure. Only one that the training would share stops that."""
    said = str(error)
    if isinstance(error, devices.UnusableGpu):
        return "unclear" if _OF_THIS_NODE.search(said) else "torch", said
    if failures.OUT_OF_MEMORY in said:
        return "memory", f"the largest batch does not fit in the GPU's memory.\n{_SMALLER}"
    if "GB on each GPU" in said:  # The backend of pretrained models refuses before the first step.
        return "memory", said
    if missing := failures.NO_KERNELS.search(said):
        return "torch", str(devices.UnusableGpu.because(missing[0]))
    return "unclear", said


def attempt(
    question: dict[str, Any],
    settings: dict[str, Any],
    backend: str,
    vocabulary: int,
    lengths: list[int],
    verdict: Path,
    device: str = "auto",
    parent: str = "",
    about: str = "{}",
) -> None:
    """Train for a few steps, write the `verdict`, and raise an error unless the trial passed.

    `lengths` has the subwords of a usual line and of the longest. A pretrained model is named by
    `parent`, and `about` is JSON. Any other model starts from random weights.
    """
    options = settings | _BRIEF
    options = {name: value for name, value in options.items() if name not in _LEFT_OUT}
    scratch = Output(str(verdict.with_suffix("")))
    folder = SubwordFolder(scratch.data().root)
    found: tuple[Result, str] = ("passed", "")
    shutil.rmtree(scratch.root, ignore_errors=True)  # A trial that was killed leaves it.
    try:
        devices.select_device(Topology(1, 1, device), 0)
        subwords, origin, tokenizer = [f"w{n}" for n in range(vocabulary)], None, tokenizers.DEFAULT
        if backend == PUBLISHED:
            subwords, origin = _prepare_parent(Path(parent), about, folder, lengths[0])
            tokenizer = tokenizers.PUBLISHED
        else:
            options["cuda_graphs"] = False  # A training does without them if they fail.
        parsed = load_backend(backend).settings(NO_DATA | options)
        _write_random_pairs(folder, subwords, parsed, (lengths[0], lengths[1]), origin)
        train(
            data=Path(folder.config),
            settings=options,
            gpus=1,
            device=device,
            threads=1,
            trained=Path(scratch.training("trial").trained),
            nodes=1,
            datasets=[Dataset("a", "b", "", [folder.train] * 2, [folder.dev] * 2)],
            backend=backend,
            data_digest="",
            made_with={},
            reuse_only=False,
            tokenizer=tokenizer,
        )
    except (UserError, OSError) as error:
        found = _judged(error)
    finally:
        shutil.rmtree(scratch.root, ignore_errors=True)
    Verdict(Question(**question), *found, _own_gpu(device), time.time()).write(verdict)
    if found[0] != "passed":
        raise UserError(found[1])
    console.log("The trial has passed.")
