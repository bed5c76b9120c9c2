"""Gives the trainer OpenNMT-py's options and models, and their conversion to CTranslate2."""

import shutil
from dataclasses import fields
from pathlib import Path
from typing import Any

import ctranslate2
import torch

from nmtflow.model import layout
from nmtflow.tokenizers.vocabulary import read_vocabulary
from nmtflow.train import checkpoints
from nmtflow.train.backend import Backend, Model, Pairs
from nmtflow.train.backends.opennmt import PACKAGE, forward
from nmtflow.train.backends.opennmt.model import OpenNmtModel
from nmtflow.train.backends.opennmt.options import parse
from nmtflow.train.settings import TrainingSettings, refuse


class OpenNmt(Backend):
    """The backend that trains a Transformer of our own with OpenNMT-py."""

    package = PACKAGE

    def settings(self, options: dict[str, Any]) -> TrainingSettings:
        # Where these two are not set, the trainer's own choice replaces OpenNMT's default.
        unset = dict.fromkeys({"num_workers", "model_dtype"} - options.keys())
        values: dict[str, Any] = options | vars(parsed := parse(options)) | unset
        if options.get("r_drop") and not forward.can_compute(parsed):
            refuse(
                "`r_drop` does not go with another loss, decoder or generator, or with `mha` in "
                "`use_ckpting`. Set `r_drop: 0`"
            )
        names = values.keys() & {field.name for field in fields(TrainingSettings)}
        return TrainingSettings(**{name: values[name] for name in names})

    def build(self, options: dict[str, Any], device: Any, scaler: Any, added: list[str]) -> Model:
        # The trainer sees to the precision. OpenNMT knows only fp16, and only on a GPU.
        parsed = parse(options | {"model_dtype": "fp32"})
        known = set(read_vocabulary(Path(parsed.src_vocab))) if added else set()
        parsed.default_specials = [*parsed.default_specials, *(s for s in added if s not in known)]
        parent = options.get("parent")
        start = torch.load(parent["weights"][0], "cpu", weights_only=True) if parent else None
        return OpenNmtModel(parsed, self.settings(options), device, scaler, start)

    def convert(
        self, snapshot: dict[str, Any] | None, options: dict[str, Any], dev: Pairs, folder: Path
    ) -> dict[str, Any]:
        if snapshot:
            checkpoints.save(snapshot, folder / layout.WEIGHTS)
            converter = ctranslate2.converters.OpenNMTPyConverter(str(folder / layout.WEIGHTS))
            converter.convert(str(folder / layout.CTRANSLATE2))
            return {}
        parent = Path(options["parent"]["folder"])
        (folder / layout.CTRANSLATE2).mkdir(parents=True)
        for name in {layout.WEIGHTS, *layout.FILES} - {layout.MANIFEST}:
            if (parent / name).exists():
                shutil.copyfile(parent / name, folder / name)
        return {}
