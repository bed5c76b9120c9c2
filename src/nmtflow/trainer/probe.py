"""Puts several sets of training options to OpenNMT-py's parser, with one import of torch."""

from pathlib import Path

from nmtflow.errors import UserError
from nmtflow.runtime.files import read_json, write_json
from nmtflow.trainer import options

# The parser requires these, but opens no file.
_DATA = {"data": {}, "src_vocab": "vocab", "share_vocab": True}


def _fault(settings: dict[str, object]) -> str | None:
    try:
        options.parse(_DATA | settings)
    except UserError as error:
        return str(error)
    except Exception as error:  # The parser raises all sorts for a value of the wrong shape.
        return f"train.options: {error or type(error).__name__}.\nMend the config and run again."
    return None


def probe(settings: Path, faults: Path) -> None:
    """For each item of one JSON list, the other gets its fault or null."""
    write_json(faults, [_fault(each) for each in read_json(settings)])
