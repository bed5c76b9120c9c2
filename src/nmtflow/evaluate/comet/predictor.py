"""Scores translations with the library's own model, in the batches and precision of `comet-score`.

It calls the model's prediction step itself. The library's `predict` starts a Lightning trainer,
which takes a Slurm job for a distributed training and handles its signals.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import numpy as np
import torch

from nmtflow.evaluate.comet.model import Hparams, unsuitable

# COMET makes the keys of a cache with this private class, which Python 3.14 has dropped for tuples.
vars(functools).setdefault("_HashedSeq", tuple)

from comet.models import str2model  # noqa: E402

_BATCH_SIZE = 16


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    arguments: dict[str, Any]
    """What the model's class was given when it was trained."""
    weights: dict[str, Any]


def read_checkpoint(path: Path) -> Checkpoint:
    """Read tensors and plain values, and refuse a file that holds any other object."""
    try:
        stored = torch.load(path, map_location="cpu", weights_only=True)
    except UnpicklingError:
        cause = "it holds objects other than weights and settings, and loading those could run code"
        raise unsuitable(path, cause) from None
    except RuntimeError as error:
        raise unsuitable(path, f"torch cannot read it ({str(error).splitlines()[0]})") from None
    if not (isinstance(stored, dict) and {"hyper_parameters", "state_dict"} <= stored.keys()):
        raise unsuitable(path, "it is not a checkpoint of Lightning")
    return Checkpoint(path, stored["hyper_parameters"], stored["state_dict"])


class _WithoutRandomWeights(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """Skips drawing the weights that a checkpoint will replace, which would double the memory."""

    def __torch_function__(
        self, function: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if function.__name__ in ("normal_", "uniform_", "kaiming_uniform_"):
            return args[0] if args else kwargs["tensor"]
        return function(*args, **(kwargs or {}))


def _linear(layer: Any, inputs: Any) -> Any:
    """Apply a linear layer of 16-bit numbers, with the kernels for 32 bits.

    torch sums in 32 bits and rounds to 16 either way. On a CPU with no 16-bit arithmetic, its own
    kernel takes eight times as long.
    """
    bias = None if layer.bias is None else layer.bias.float()
    return torch.nn.functional.linear(inputs.float(), layer.weight.float(), bias).half()


def _built(checkpoint: Checkpoint, hparams: Hparams, encoder: Path) -> Any:
    """Return the model that the library's `load_from_checkpoint` would, with a local encoder."""
    kind = str2model[hparams.class_identifier]
    taken = inspect.signature(kind).parameters
    arguments = {name: value for name, value in checkpoint.arguments.items() if name in taken}
    arguments |= {"pretrained_model": str(encoder), "local_files_only": True}
    if hparams.layer_transformation == "sparsemax_patch":  # Such a model was trained with softmax.
        arguments["layer_transformation"] = "softmax"
    try:
        with _WithoutRandomWeights():
            model = kind(**arguments | {"load_pretrained_weights": False})
    except Exception as error:  # The library of tokenizers raises no narrower class.
        said = (str(error).strip() or type(error).__name__).splitlines()[0]
        cause = f"it cannot be built with the encoder in {encoder} ({said})"
        raise unsuitable(checkpoint.path, cause) from None
    for name, weight in model.named_parameters():
        if name not in checkpoint.weights or checkpoint.weights[name].shape != weight.shape:
            cause = f"its `{name}` is missing, or does not fit the encoder in {encoder}"
            raise unsuitable(checkpoint.path, cause)
    model.load_state_dict(checkpoint.weights, strict=False, assign=True)
    return model


class Predictor:
    def __init__(
        self, checkpoint: Checkpoint, hparams: Hparams, encoder: Path, threads: int
    ) -> None:
        """Take the weights out of `checkpoint`, so that each is freed once it is rounded."""
        torch.set_num_threads(threads)
        self._model = _built(checkpoint, hparams, encoder)
        checkpoint.weights.clear()
        self._model.eval().half()
        for layer in self._model.modules():
            if isinstance(layer, torch.nn.Linear):
                layer.forward = partial(_linear, layer)

    def scores(self, samples: list[dict[str, str]]) -> Iterator[tuple[int, float]]:
        """Yield the place and the score of each sample, from the shortest source on."""
        order = np.argsort([len(sample["src"]) for sample in samples]).tolist()
        for start in range(0, len(order), _BATCH_SIZE):
            places = order[start : start + _BATCH_SIZE]
            batch = self._model.prepare_for_inference([samples[place] for place in places])
            with torch.inference_mode():
                found = self._model.predict_step(batch)["scores"].tolist()
            yield from zip(places, found, strict=True)
