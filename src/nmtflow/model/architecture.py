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
_LANGUAGE_MODELS = dict.fromkeys(("llama", "mistral", "qwen2", "qwen3"), "llama")
_LANGUAGE_MODELS |= dict.fromkeys(("gemma", "gemma2", "gemma3", "gemma3_text"), "gemma")
FAMILIES |= _LANGUAGE_MODELS
# What the config of a Gemma 3 that also reads images may leave out.
_GEMMA_3 = {"vocab_size": 262_208, "num_attention_heads": 8, "num_key_value_heads": 4}
_GEMMA_3 |= {"head_dim": 256, "tie_word_embeddings": True}
_CONVERTED_ROPE = ("default", "linear", "llama3")
# A language model reads a source, the words after it and the target, where a batch counts one side.
_READ_FOR_EACH_TOKEN = 3

# The weight, its gradient, Adam's two moments, and a copy in half precision.
_BYTES_PER_WEIGHT, _BYTES_PER_FROZEN_WEIGHT = 18, 2
_BYTES_PER_LOGIT = 14
_CUDA_BYTES = 1e9
_SHARE_TO_FILL = 0.8
USABLE_MEMORY = 0.91
"""Of the memory that a card is sold with. torch sees 14.6 GB of a T4's 16."""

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
    rank: int = 0
    """The rank of its LoRA, or 0 if all its weights are trained."""
    shots: int = 0

    @property
    def is_language_model(self) -> bool:
        return not self.encoder_layers

    @property
    def trained_weights(self) -> float:
        layers = self.encoder_layers + self.decoder_layers
        attentions = layers + self.decoder_layers * (not self.is_language_model)
        sides = 8 * self.width * attentions + 3 * layers * (self.width + self.feed_forward)
        return self.rank * sides or self.weights

    @property
    def read_for_each_token(self) -> int:
        """How many tokens go through the layers, for each that a batch counts."""
        return _READ_FOR_EACH_TOKEN * (1 + self.shots) if self.is_language_model else 1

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
        if config["model_type"] in _LANGUAGE_MODELS:
            return cls._of_language_model(config)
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

    @classmethod
    def _of_language_model(cls, whole: Mapping[str, Any]) -> Self:
        family = FAMILIES[whole["model_type"]]
        config = _GEMMA_3 | whole["text_config"] if "text_config" in whole else whole
        width, inner = config["hidden_size"], config["intermediate_size"]
        layers, heads = config["num_hidden_layers"], config["num_attention_heads"]
        attention = config.get("head_dim") or width // heads
        attention *= (heads + (config.get("num_key_value_heads") or heads)) / 2
        size = config["vocab_size"]
        rows = size if config.get("tie_word_embeddings", family == "gemma") else 2 * size
        weights = transformer_weights(width, 1.5 * inner, layers, 0, rows, attention)
        return cls(family, width, inner, 0, layers, size, weights)

    def activations(self, tokens: float, checkpointing: bool) -> float:
        """Return how many numbers the layers keep for the backward pass."""
        layers = self.encoder_layers + self.decoder_layers
        of_one = 12 * self.width + 3 * self.feed_forward
        tokens *= self.read_for_each_token
        return tokens * (layers * self.width + of_one if checkpointing else layers * of_one)

    def gpu_gigabytes(self, tokens: float, checkpointing: bool) -> float:
        """Estimate the memory of a GPU that trains on batches of so many tokens."""
        batch = _BYTES_PER_LOGIT * tokens * self.vocabulary
        batch += 4 * self.activations(tokens, checkpointing)
        # Further gradients of the embeddings. With LoRA, only new tokens need them.
        embeddings = 4 * (not self.is_language_model) if self.rank else 8
        weights = (
            _BYTES_PER_WEIGHT * self.trained_weights + embeddings * self.vocabulary * self.width
        )
        weights += _BYTES_PER_FROZEN_WEIGHT * self.weights * bool(self.rank)
        return (_CUDA_BYTES + weights + batch) / 2**30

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


def _unconvertible(config: Mapping[str, Any]) -> str:
    """Return what keeps CTranslate2 from running a language model, if anything does."""
    if not (made_as := (config.get("architectures") or ["LM"])[0]).endswith(("LM", "Generation")):
        return f"is a `{made_as}`"
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    if (kind := rope.get("rope_type") or rope.get("type") or "default") not in _CONVERTED_ROPE:
        return f"scales its positions by `{kind}`"
    if config["model_type"] == "llama" and (config.get("attention_bias") or config.get("mlp_bias")):
        return "is a Llama with biases"
    if config["model_type"] in ("llama", "qwen2") and (size := config.get("head_dim")):
        is_usual = size * config["num_attention_heads"] == config["hidden_size"]
        return "" if is_usual else "has attention heads of an unusual width"
    return ""


def of_pretrained(config: Path, name: str) -> Architecture:
    """Return the architecture in a `config.json`. Raise a `UserError` unless it is supported."""
    try:
        found = read_json(config)
        if (kind := found.get("model_type")) not in FAMILIES:
            what = f"is of the type `{kind}`"
        elif not found.get("share_encoder_decoder_embeddings", True):
            what = "has a vocabulary for each side"
        else:
            what = _unconvertible(found) if kind in _LANGUAGE_MODELS else ""
        if not what:
            if "auto_map" in found or "quantization_config" in found:
                raise UserError(
                    f"{name} is quantized, or needs code from its own repository, which nmtflow "
                    "never runs.\nName the model that it was made from."
                )
            return Architecture.from_config(found)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise UserError(f"{config} is damaged.\nCopy or fetch the model again.") from None
    raise UserError(
        f"{name} {what}, which nmtflow cannot use.\nChoose a model of one of these families: "
        "Marian (OPUS-MT) with one vocabulary, NLLB, M2M-100, mBART, T5, Llama, Mistral, Qwen 2 "
        "and 3 without experts, or Gemma 1 to 3."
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
