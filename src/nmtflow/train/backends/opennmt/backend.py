"""Gives the trainer OpenNMT-py's options and models, and their conversion to CTranslate2."""

import shutil
from argparse import Namespace
from collections.abc import Callable
from dataclasses import fields
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import ctranslate2
import torch
import yaml
from ctranslate2.converters.opennmt_py import check_opt
from onmt.opts import train_opts
from onmt.utils.parse import ArgumentParser

from nmtflow.config.trainer_options import MUON, OWN_OPTIONS
from nmtflow.model import layout
from nmtflow.tokenizers.vocabulary import read_vocabulary
from nmtflow.train import checkpoints
from nmtflow.train.backend import Backend, Model, Pairs, Precision
from nmtflow.train.backends.opennmt import PACKAGE, forward
from nmtflow.train.backends.opennmt.model import OpenNmtModel
from nmtflow.train.settings import TrainingSettings, refuse

# CTranslate2's converter accepts these, and writes a model that lacks them and talks nonsense.
_LOST_IN_EXPORT: dict[str, Callable[[Any], bool]] = {
    "max_relative_positions": lambda value: value < 0,  # These mean rotary and ALiBi.
    "pos_ffn_activation_fn": lambda value: value == "silu",  # OpenNMT adds a gate to this.
    "layer_norm": lambda value: value != "standard",
    "num_experts": bool,
    "parallel_residual": bool,
    "relative_positions_buckets": bool,
    "sliding_window": bool,
    "num_kv": bool,
}


def parse(options: dict[str, Any]) -> Namespace:
    """Return the options with OpenNMT-py's defaults. Raise a `UserError` at the first fault."""
    parser = ArgumentParser()
    train_opts(parser)
    parser.error = refuse
    known = [*(action.dest for action in parser._actions), *OWN_OPTIONS]
    # onmt_train ignores an option that it does not know.
    for name in options:
        if name not in known:
            near = get_close_matches(name, known, n=1)
            hint = f"; try `{near[0]}`" if near else "; see its manual, under Options: Train"
            refuse(f"OpenNMT-py has no option `{name}`" + hint)
    # The trainer sees to the precision. OpenNMT knows only fp16, and only on a GPU.
    own = (*OWN_OPTIONS, "model_dtype")
    stock = {name: value for name, value in options.items() if name not in own}
    if options.get("optim") == MUON:
        stock["optim"] = "adam"  # A checkpoint has these options, and OpenNMT-py must know them.
        if options.get("decay_method", "none") != "none":
            refuse("`optim: muon` has its own schedule. Remove `decay_method`, or `optim`")
    elif options.get("weight_decay"):
        refuse("only `optim: muon` has `weight_decay`. Remove it")
    config = yaml.safe_dump(stock, allow_unicode=True)
    parsed: Namespace = parser.parse_args([], config_file_contents=config)
    try:
        check_opt(parsed, num_source_embeddings=1)
    except ValueError as error:
        refuse(f"this model could be trained, but not exported. {error}")
    for name, is_lost in _LOST_IN_EXPORT.items():
        if is_lost(value := getattr(parsed, name)):
            refuse(f"a model with `{name}: {value}` could be trained, but not exported")
    for name in ("dropout", "attention_dropout"):
        if not all(0 <= share < 1 for share in getattr(parsed, name)):
            refuse(f"`{name}` must be a number from 0 to below 1")
    if not len(parsed.dropout) == len(parsed.attention_dropout) == len(parsed.dropout_steps):
        refuse("`dropout`, `attention_dropout` and `dropout_steps` must be lists of one length")
    try:
        # It would start CUDA just to warn that no GPU is named.
        parser.validate_train_opts(Namespace(**vars(parsed) | {"gpu_ranks": [0]}))
        parser.update_model_opts(parsed)
        parser.validate_model_opts(parsed)
    except (AssertionError, ValueError) as error:
        refuse(str(error))
    return parsed


class OpenNmt(Backend):
    """The backend that trains a Transformer of our own with OpenNMT-py."""

    package = PACKAGE

    def settings(self, options: dict[str, Any]) -> TrainingSettings:
        values: dict[str, Any] = options | vars(parsed := parse(options))
        values |= {name: options.get(name) for name in ("optim", "model_dtype")}
        if "num_workers" not in options:  # The trainer's own choice replaces OpenNMT's default.
            values["num_workers"] = None
        if options.get("r_drop") and not forward.can_compute(parsed):
            refuse(
                "`r_drop` does not go with another loss, decoder or generator, or with `mha` in "
                "`use_ckpting`. Set `r_drop: 0`"
            )
        if not forward.can_compute(parsed):  # OpenNMT-py's pass pads each pair to the longest.
            values["sort_by_length"] = True
        names = values.keys() & {field.name for field in fields(TrainingSettings)}
        return TrainingSettings(**{name: values[name] for name in names})

    def build(
        self, options: dict[str, Any], device: Any, precision: Precision, added: list[str]
    ) -> Model:
        parsed = parse(options)
        known = set(read_vocabulary(Path(parsed.src_vocab))) if added else set()
        parsed.default_specials = [*parsed.default_specials, *(s for s in added if s not in known)]
        parent = options.get("parent")
        start = torch.load(parent["weights"][0], "cpu", weights_only=True) if parent else None
        return OpenNmtModel(parsed, self.settings(options), device, precision, start)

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
