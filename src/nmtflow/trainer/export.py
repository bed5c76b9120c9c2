"""The `export` step: from snapshots to a model folder that translates alone."""

import shutil
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from ctranslate2.converters import OpenNMTPyConverter

from nmtflow import console
from nmtflow.errors import UserError
from nmtflow.model import layout
from nmtflow.model.archive import ModelArchive
from nmtflow.runtime.files import read_json, write_json
from nmtflow.tokenizers import tokenizer_class
from nmtflow.trainer import checkpoints, choice


def _distinct(snapshot: dict[str, Any]) -> list[Any]:
    """Tied embeddings have several names. OpenNMT's own averaging updates them once for each."""
    tensors = [*snapshot["model"].values(), *snapshot["generator"].values()]
    return list({tensor.data_ptr(): tensor for tensor in tensors}.values())


def average(paths: list[Path]) -> dict[str, Any]:
    """The last snapshot, with the mean of all their weights. Holds two in memory at a time."""
    for path in paths:
        if not (path.exists() and checkpoints.is_whole(path)):
            raise UserError(
                f"{path} is missing or damaged.\nRun again with --forcerun train, which makes do "
                "with the other snapshots and takes no step twice."
            )
    mean: dict[str, Any] = torch.load(paths[-1], map_location="cpu")
    for count, path in enumerate(paths[:-1], 2):
        other = torch.load(path, map_location="cpu", mmap=True)
        for ours, theirs in zip(_distinct(mean), _distinct(other), strict=True):
            ours.lerp_(theirs, 1 / count)
    return mean


def export(
    trained: Path,
    tokenizer: str,
    tokenizer_files: list[Path],
    source: str,
    target: str,
    threads: int,
    manifest: Path,
) -> None:
    torch.set_num_threads(threads)
    subwords = tokenizer_class(tokenizer)
    folder, found = trained.parent, read_json(trained)
    snapshots, candidates = checkpoints.Store(folder).snapshots, found["candidates"]
    dev = choice.sample(*map(Path, found["dev"]))
    shelf, scores = ModelArchive.of(manifest.parent), {}
    with TemporaryDirectory(dir=folder, prefix=".export-") as scratch:
        for kind in ("average", "best"):  # The first wins a tie.
            weights, converted = (
                Path(scratch, kind, n) for n in (layout.WEIGHTS, layout.CTRANSLATE2)
            )
            checkpoints.save(average([snapshots.path(step) for step in candidates[kind]]), weights)
            OpenNMTPyConverter(str(weights)).convert(str(converted))
            scores[kind] = choice.bleu(converted, dev, subwords.join, threads)
            console.log(f"The {kind}, of steps {candidates[kind]}: dev BLEU {scores[kind]}")
        kind = max(scores, key=scores.__getitem__)
        console.log(f"Exporting the {kind}")
        draft = Path(scratch, kind)
        for file, name in zip(tokenizer_files, subwords.FILES, strict=True):
            shutil.copyfile(file, draft / name)
        layout.Manifest(source, target, tokenizer).write(draft)
        added = {
            "exported": {"kind": kind, "steps": candidates[kind], "dev_bleu": scores},
            "versions": {name: version(name) for name in ("torch", "OpenNMT-py")},
            "devices": found["devices"],
        }
        write_json(draft / layout.TRAINING, read_json(folder / "progress.json") | added)
        shelf.retire_model()
        for name in (layout.TRAINING, *subwords.FILES, *layout.FILES):
            shelf.put(draft / name, name)
