"""Parses options with OpenNMT-py's parser, and refuses those that it would ignore or fail on."""

from argparse import Namespace
from collections.abc import Callable
from difflib import get_close_matches
from typing import Any

import yaml
from ctranslate2.converters.opennmt_py import check_opt
from onmt.opts import train_opts
from onmt.utils.parse import ArgumentParser

from nmtflow.train.settings import OWN_OPTIONS, refuse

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
    config = yaml.safe_dump(
        {k: v for k, v in options.items() if k not in OWN_OPTIONS}, allow_unicode=True
    )
    parsed: Namespace = parser.parse_args([], config_file_contents=config)
    try:
        check_opt(parsed, num_source_embeddings=1)
    except ValueError as error:
        refuse(f"this model could be trained, but not exported. {error}")
    for name, is_lost in _LOST_IN_EXPORT.items():
        if is_lost(value := getattr(parsed, name)):
            refuse(f"a model with `{name}: {value}` could be trained, but not exported")
    try:
        # It would start CUDA just to warn that no GPU is named.
        parser.validate_train_opts(Namespace(**vars(parsed) | {"gpu_ranks": [0]}))
        parser.update_model_opts(parsed)
        parser.validate_model_opts(parsed)
    except (AssertionError, ValueError) as error:
        refuse(str(error))
    return parsed
