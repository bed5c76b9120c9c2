"""Gives the trainer OpenNMT-py's options and models, and their conversion to CTranslate2."""

from dataclasses import fields
from pathlib import Path
from typing import Any

import ctranslate2

from nmtflow.backends.opennmt import PACKAGE
from nmtflow.backends.opennmt.model import OpenNmtModel
from nmtflow.backends.opennmt.options import parse
from nmtflow.trainer.backend import Backend, Model
from nmtflow.trainer.settings import TrainingSettings

_BATCH_SUBWORDS = 1024


class OpenNmt(Backend):
    """The backend that trains a Transformer from scratch with OpenNMT-py."""

    package = PACKAGE

    def settings(self, options: dict[str, Any]) -> TrainingSettings:
        # Where these two are not set, the trainer's own choice replaces OpenNMT's default.
        unset = dict.fromkeys({"num_workers", "model_dtype"} - options.keys())
        values: dict[str, Any] = options | vars(parse(options)) | unset
        names = values.keys() & {field.name for field in fields(TrainingSettings)}
        return TrainingSettings(**{name: values[name] for name in names})

    def build(self, options: dict[str, Any], device: Any, scaler: Any, added: list[str]) -> Model:
        # The trainer sees to the precision. OpenNMT knows only fp16, and only on a GPU.
        parsed = parse(options | {"model_dtype": "fp32"})
        parsed.default_specials = [*parsed.default_specials, *added]
        return OpenNmtModel(parsed, device, scaler, options.get("r_drop", 0))

    def convert(self, snapshot: Path, folder: Path) -> None:
        ctranslate2.converters.OpenNMTPyConverter(str(snapshot)).convert(str(folder))

    def translate(self, folder: Path, sources: list[list[str]], threads: int) -> list[list[str]]:
        translator = ctranslate2.Translator(
            str(folder), compute_type="int8", inter_threads=threads, intra_threads=1
        )
        results = translator.translate_batch(
            sources,
            beam_size=1,
            batch_type="tokens",
            max_batch_size=_BATCH_SUBWORDS,
            max_decoding_length=2 * max(map(len, sources)) + 10,
            disable_unk=True,
        )
        return [result.hypotheses[0] for result in results]
