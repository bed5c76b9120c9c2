"""Reads the `hparams.yaml` that says what kind of COMET model a checkpoint holds."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import yaml

from nmtflow.runtime.errors import UserError

HPARAMS = "hparams.yaml"
DEFAULT_MODEL = "hf:Unbabel/wmt22-comet-da"
ADVICE = f"Name a model for version 2 of the library unbabel-comet, such as {DEFAULT_MODEL}."
_ALL = ("mt", "src", "ref")
_INPUTS = {
    "regression_metric": _ALL,
    "referenceless_regression_metric": ("mt", "src"),
    "ranking_metric": _ALL,
    "unified_metric": _ALL,
    "xcomet_metric": _ALL,
}
_JOINT = ("unified_metric", "xcomet_metric")
# The library's MiniLM is left out, because it asks the Hub for a tokenizer whenever it is loaded.
_ENCODERS = ("XLM-RoBERTa", "XLM-RoBERTa-XL", "BERT", "RemBERT")


def unsuitable(name: object, cause: str) -> UserError:
    return UserError(f"{name} cannot be used as a COMET model: {cause}.\n{ADVICE}")


def folder_of(checkpoint: Path) -> Path:
    """Return the folder of a checkpoint's model, which is the one above `checkpoints/`."""
    return checkpoint.absolute().parent.parent


@dataclass(frozen=True)
class Hparams:
    """The defaults are those of the default model."""

    class_identifier: str = "regression_metric"
    pretrained_model: str = "xlm-roberta-large"
    """The encoder's name on the Hub, or its folder."""
    layer_transformation: str = "sparsemax"
    inputs: tuple[str, ...] = _ALL
    """What it reads of the translation, the source and the reference, by the library's names."""

    @classmethod
    def in_folder(cls, folder: Path, name: object) -> Self:
        """Read a model's file. Raise a `UserError`, about `name`, unless the model can be used."""
        try:
            # This loader builds no object from the Python tags that Lightning may have written.
            found = yaml.load((folder / HPARAMS).read_bytes(), yaml.BaseLoader)
        except OSError as error:
            raise unsuitable(name, f"cannot read {error.filename}: {error.strerror}") from None
        except yaml.YAMLError:
            raise unsuitable(name, f"its {HPARAMS} is not valid YAML") from None
        for key in (keys := ("class_identifier", "encoder_model", "pretrained_model")):
            if not (isinstance(found, dict) and isinstance(found.get(key), str) and found[key]):
                raise unsuitable(name, f"its {HPARAMS} has no `{key}`")
        kind, family, encoder = (found[key] for key in keys)
        if kind not in _INPUTS:
            raise unsuitable(name, f"its class is `{kind}`")
        if family not in _ENCODERS:
            raise unsuitable(name, f"its encoder is `{family}`, not one of {', '.join(_ENCODERS)}")
        own = found.get("input_segments") if kind == "unified_metric" else None
        return cls(kind, encoder, found.get("layer_transformation", ""), (*(own or _INPUTS[kind]),))

    @property
    def needs_references(self) -> bool:
        """Whether its scores depend on a reference. Those of quality estimation do not."""
        return "ref" in self.inputs

    @property
    def segments(self) -> int:
        """How many sentences pass through the encoder for one score."""
        # A joint model reads the translation with the source, with the reference, and with both.
        is_joint = self.class_identifier in _JOINT and len(self.inputs) == len(_ALL)
        return 7 if is_joint else len(self.inputs)
