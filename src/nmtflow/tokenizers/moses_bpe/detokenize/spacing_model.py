"""This module reads the spacing model, a file that is kept in each translation model's folder."""

from pathlib import Path
from typing import Any, TypedDict

from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json
from nmtflow.tokenizers.moses_bpe.detokenize.capitals import Start
from nmtflow.tokenizers.moses_bpe.detokenize.corrections import Layer
from nmtflow.tokenizers.moses_bpe.detokenize.quotes import Quote
from nmtflow.tokenizers.moses_bpe.detokenize.spaces import Gap

VERSION = 1


class SpacingModel(TypedDict):
    """This holds what was learnt about how a corpus is spaced and capitalised."""

    version: int
    language: str
    # Of the lines that start with a letter that has case, the share in lower case.
    lower_case_lines: float
    quotes: list[Layer]
    capitals: list[Layer]
    spaces: list[Layer]


def _too_new(path: Path, reason: str) -> UserError:
    return UserError(
        f"{path} comes from a later release of nmtflow: {reason}.\n"
        "Upgrade nmtflow to use this model."
    )


def _layers(path: Path, stored: Any, context: type[Quote | Start | Gap]) -> list[Layer]:
    layers = [Layer(fields=list(layer["fields"]), rules=dict(layer["rules"])) for layer in stored]
    if unknown := {field for layer in layers for field in layer["fields"]} - set(context._fields):
        raise _too_new(path, f"its rules use {', '.join(sorted(unknown))}")
    return layers


def read_spacing_model(path: Path) -> SpacingModel:
    """Read a spacing model, and refuse one that is missing, damaged or from a later release."""
    try:
        stored = read_json(path)
        if stored["version"] != VERSION:
            raise _too_new(path, f"its format is version {stored['version']}, not {VERSION}")
        return SpacingModel(
            version=VERSION,
            language=str(stored["language"]),
            lower_case_lines=float(stored["lower_case_lines"]),
            quotes=_layers(path, stored["quotes"], Quote),
            capitals=_layers(path, stored["capitals"], Start),
            spaces=_layers(path, stored["spaces"], Gap),
        )
    except FileNotFoundError:
        raise UserError(f"{path} is missing.\nCopy the whole of the model's folder.") from None
    except (ValueError, KeyError, TypeError):
        raise UserError(f"{path} is damaged.\nCopy the model's folder again.") from None
