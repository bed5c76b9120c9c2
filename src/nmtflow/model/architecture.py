"""The size of a network, read from its options or its files without torch."""

import math
import pickle
import re
import struct
from argparse import Namespace
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile, ZipFile

from nmtflow.config.trainer_options import SHAPE_OPTIONS
from nmtflow.model import layout
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json

OWN = "opennmt"
FAMILIES = {"marian": "marian", "m2m_100": "m2m_100", "mbart": "mbart", "t5": "t5", "mt5": "t5"}
"""The family of each `model_type` that can be fine-tuned. NLLB has the type of M2M-100."""

# The weight, its gradient, Adam's two moments, and a copy in half precision.
_BYTES_PER_WEIGHT = 18
_BYTES_PER_LOGIT = 14
_CUDA_BYTES = 1e9
_SHARE_TO_FILL = 0.8

_FEED_FORWARD = re.compile(r"(encoder|decoder)/layer_\d+/ffn/linear_0/weight")


@dataclass(frozen=True)
class Architecture:
    family: str
    width: int
    feed_forward: int
    encoder_layers: int
    decoder_layers: int
    vocabulary: float
    weights: float
    options: Mapping[str, Any] = field(default_factory=dict)
    """For one of our own models: its `SHAPE_OPTIONS`."""

    @classmethod
    def from_options(cls, options: Mapping[str, Any], vocabulary: float) -> Self:
        """Return the architecture of a model that has these options of OpenNMT-py."""
        shape = {k: v for k in SHAPE_OPTIONS if (v := options.get(k)) not in (None, False, -1)}

        def size(name: str) -> int:
            if not str(shape.get(name)).isdecimal():
                raise UserError(f"train.options: `{name}` needs a whole number from 1.\nMend it.")
            return int(shape[name])

        width, inner = size("hidden_size"), size("transformer_ff")
        layers = [size("layers" if "layers" in shape else f"{s}_layers") for s in ("enc", "dec")]
        weights = transformer_weights(width, inner, layers[0], layers[1], vocabulary)
        return cls(OWN, width, inner, layers[0], layers[1], vocabulary, weights, shape)

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Return the architecture of a pretrained model, given its `config.json`."""
        family, width = FAMILIES[config["model_type"]], config["d_model"]
        if family == "t5":
            layers = [
                config["num_layers"],
                config.get("num_decoder_layers") or config["num_layers"],
            ]
            inner, attention = config["d_ff"], config["d_kv"] * config["num_heads"]
            # The later T5s have a gate, and an output layer of their own.
            later = "gated" in config.get("feed_forward_proj", "")
        else:
            layers = [config["encoder_layers"], config["decoder_layers"]]
            inner, attention, later = config["encoder_ffn_dim"], width, False
        size = config["vocab_size"]
        with_gate, rows = (1.5 * inner, 2 * size) if later else (inner, size)
        weights = transformer_weights(width, with_gate, layers[0], layers[1], rows, attention)
        return cls(family, width, inner, layers[0], layers[1], size, weights)

    def activations(self, tokens: float, checkpointing: bool) -> float:
        """Return how many numbers the layers keep for the backward pass."""
        layers = self.encoder_layers + self.decoder_layers
        of_one = 12 * self.width + 3 * self.feed_forward
        return tokens * (layers * self.width + of_one if checkpointing else layers * of_one)

    def gpu_gigabytes(self, tokens: float, checkpointing: bool) -> float:
        """Estimate the memory of a GPU that trains on batches of so many tokens."""
        batch = _BYTES_PER_LOGIT * tokens * self.vocabulary
        batch += 4 * self.activations(tokens, checkpointing)
        batch += 2 * 4 * self.vocabulary * self.width  # Further gradients of the embeddings.
        return (_CUDA_BYTES + _BYTES_PER_WEIGHT * self.weights + batch) / 2**30

    def tokens_in_a_pass(self, gigabytes: float, checkpointing: bool) -> float:
        """Return how many tokens fit on a GPU of this size, with room to spare."""
        fixed = self.gpu_gigabytes(0, checkpointing)
        each = self.gpu_gigabytes(1, checkpointing) - fixed
        return max(0, _SHARE_TO_FILL * gigabytes - fixed) / each


def transformer_weights(
    width: float,
    feed_forward: float,
    encoder_layers: float,
    decoder_layers: float = 0,
    vocabulary: float = 0,
    attention: float | None = None,
) -> float:
    """Return the weights of a Transformer's matrices. `attention` is the width of all its heads."""
    layers = encoder_layers + decoder_layers
    of_attention = 4 * (attention or width) * (layers + decoder_layers)
    return width * (vocabulary + 2 * feed_forward * layers + of_attention)


class _Skipped(dict[Any, Any]):
    """Stands for a tensor, or for any other object of a checkpoint but its options."""

    def __init__(self, *_: object) -> None:
        super().__init__()


class _OptionsReader(pickle.Unpickler):
    """Reads a checkpoint without importing or calling anything that the file names."""

    def find_class(self, module: str, name: str) -> type:
        return Namespace if (module, name) == ("argparse", "Namespace") else _Skipped

    def persistent_load(self, pid: object) -> None:
        return None


def of_checkpoint(path: Path) -> Architecture:
    """Return the architecture of the `model.pt` of one of our own models."""
    try:
        with ZipFile(path) as archive:
            [name] = (each for each in archive.namelist() if each.endswith("/data.pkl"))
            with archive.open(name) as file:
                saved = _OptionsReader(file).load()
        return Architecture.from_options(vars(saved["opt"]), len(saved["vocab"]["src"]))
    except (BadZipFile, pickle.UnpicklingError, AttributeError, KeyError, TypeError, ValueError):
        raise UserError(f"{path} is damaged.\nCopy the model again.") from None


def of_pretrained(config: Path, name: str) -> Architecture:
    """Return the architecture in a `config.json`. Raise a `UserError` unless it is supported."""
    try:
        found = read_json(config)
        kind = found.get("model_type")
        if kind in FAMILIES and found.get("share_encoder_decoder_embeddings", True):
            if "auto_map" in found or "quantization_config" in found:
                raise UserError(
                    f"{name} is quantized, or needs code from its own repository, which nmtflow "
                    "never runs.\nName the model that it was made from."
                )
            return Architecture.from_config(found)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise UserError(f"{config} is damaged.\nCopy or fetch the model again.") from None
    what = "has a vocabulary for each side" if kind in FAMILIES else f"is of the type `{kind}`"
    raise UserError(
        f"{name} {what}, which nmtflow cannot use.\nChoose a model of one of these families: "
        "Marian (OPUS-MT) with one vocabulary, NLLB, M2M-100, mBART or T5."
    )


def architecture_of(folder: Path) -> Architecture:
    """Return the architecture in CTranslate2's file, the only weights that every model has."""
    try:
        shapes = layout.tensor_shapes(folder)
        sides = [found[1] for found in map(_FEED_FORWARD.fullmatch, shapes) if found]
        inner, width = shapes["decoder/layer_0/ffn/linear_0/weight"]
        vocabulary = len(read_json(folder / layout.VOCABULARY))
    except (struct.error, KeyError, ValueError):
        raise UserError(f"{folder} is damaged.\nCopy the model again.") from None
    layers = sides.count("encoder"), sides.count("decoder")
    weights = sum(map(math.prod, shapes.values()))
    return Architecture(layout.CTRANSLATE2, width, inner, *layers, vocabulary, weights)
