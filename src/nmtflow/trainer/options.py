"""Hands options to OpenNMT-py's own parser, and refuses what it would ignore or trip over late."""

from argparse import Namespace
from difflib import get_close_matches
from pathlib import Path
from typing import Any, NoReturn

import yaml
from ctranslate2.converters.opennmt_py import check_opt
from onmt.opts import train_opts
from onmt.utils.parse import ArgumentParser

from nmtflow.errors import UserError


def _refuse(message: str) -> NoReturn:
    raise UserError(f"train.options: {message.rstrip('.')}.\nMend the config and run again.")


def as_yaml(options: dict[str, Any]) -> str:
    """A config that stock `onmt_train` accepts too."""
    return yaml.safe_dump(options, allow_unicode=True)


def parse(options: dict[str, Any]) -> Namespace:
    parser = ArgumentParser()
    train_opts(parser)
    parser.error = _refuse
    known = [action.dest for action in parser._actions]
    # onmt_train ignores an option that it does not know.
    for name in options:
        if name not in known:
            near = get_close_matches(name, known, n=1)
            hint = f"; try `{near[0]}`" if near else "; see its manual, under Options: Train"
            _refuse(f"OpenNMT-py has no option `{name}`" + hint)
    parsed: Namespace = parser.parse_args([], config_file_contents=as_yaml(options))
    try:
        check_opt(parsed, num_source_embeddings=1)
    except ValueError as error:
        _refuse(f"this model could be trained, but not exported. {error}")
    if parsed.keep_checkpoint == 0:
        _refuse("`keep_checkpoint: 0` saves no model; give the number of checkpoints to average")
    return parsed


def read(path: Path) -> dict[str, Any]:
    options: dict[str, Any] = yaml.safe_load(path.read_bytes())
    return options
