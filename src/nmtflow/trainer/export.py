"""The `export` step: from checkpoints to a model folder that translates alone."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch
from ctranslate2.converters import OpenNMTPyConverter

from nmtflow import console
from nmtflow.errors import UserError
from nmtflow.files import read_json, write_json
from nmtflow.model import layout
from nmtflow.model.shelf import Shelf
from nmtflow.trainer.watch import NOT_FINITE

_PARTS = ("model", "generator")


def average(checkpoints: list[Path]) -> dict[str, Any]:
    """The last checkpoint, with the mean of all their weights and without its optimizer.

    OpenNMT's own averaging works in place, so it updates tied embeddings once for each name.
    """
    sums: dict[tuple[str, str], Any] = {}
    for path in checkpoints:
        checkpoint: dict[str, Any] = torch.load(path, map_location="cpu", mmap=True)
        for part in _PARTS:
            for name, weights in checkpoint[part].items():
                sums[part, name] = sums.get((part, name), 0) + weights.float()
    for (part, name), total in sums.items():
        if not total.isfinite().all():
            raise UserError(f"training failed in its last steps: {NOT_FINITE}.")
        checkpoint[part][name] = total.div_(len(checkpoints))
    return checkpoint | {"optim": None}


def export(
    trained: Path,
    truecaser: Path,
    codes: Path,
    restorer: Path,
    source: str,
    target: str,
    threads: int,
    manifest: Path,
) -> None:
    torch.set_num_threads(threads)
    checkpoints = [trained.parent / name for name in read_json(trained)["checkpoints"]]
    console.log(f"Averaging {', '.join(path.name for path in checkpoints)}")
    shelf = Shelf.of(manifest.parent)
    with TemporaryDirectory(dir=trained.parent, prefix=".export-") as scratch:
        draft = Path(scratch)
        with (draft / layout.WEIGHTS).open("wb") as file:  # Given a name, torch hides a full disk.
            torch.save(average(checkpoints), file)
        OpenNMTPyConverter(str(draft / layout.WEIGHTS)).convert(str(draft / layout.CTRANSLATE2))
        shutil.copyfile(truecaser, draft / layout.TRUECASER)
        shutil.copyfile(codes, draft / layout.CODES)
        shutil.copyfile(restorer, draft / layout.RESTORER)
        write_json(draft / layout.MANIFEST, layout.manifest(source, target))
        shelf.retire_model()
        for name in layout.FILES:
            shelf.put(draft / name, name)
