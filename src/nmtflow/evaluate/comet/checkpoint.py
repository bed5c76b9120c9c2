"""Reads a Lightning checkpoint without running the code that a pickle may hold."""

from dataclasses import dataclass
from pathlib import Path
from pickle import UnpicklingError
from typing import Any

import torch

from nmtflow.evaluate.comet.hparams import unsuitable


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
