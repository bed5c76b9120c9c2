"""The check that asks the trainer's torch what it was built for."""

from pathlib import Path

import torch

from nmtflow.runtime.files import write_json


def describe(result: Path) -> None:
    """Write torch's version, and whether it is built for any GPU, of NVIDIA's or of AMD's."""
    for_gpus = bool(torch.version.cuda or torch.version.hip)
    write_json(result, {"version": torch.__version__, "for_gpus": for_gpus})
