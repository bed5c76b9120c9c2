"""Settles what training runs on, and never falls back to the CPU unasked."""

import os
from typing import Any

import torch

from nmtflow import console
from nmtflow.errors import UserError

_FIRST_WITH_TENSOR_CORES = (7, 0)


def use_cpu(threads: int) -> dict[str, Any]:
    """OpenNMT's options for it."""
    # More threads than cores spin against each other, and train several times slower.
    torch.set_num_threads(min(threads, len(os.sched_getaffinity(0))))
    console.log(f"Training on {torch.get_num_threads()} CPU threads, torch {torch.__version__}")
    return {"num_workers": 0}


def use_gpu(threads: int) -> dict[str, Any]:
    """OpenNMT's options for it."""
    try:
        # Being listed is not enough: a torch without kernels for this GPU fails at the first sum.
        torch.ones(1, device="cuda").sum().item()
    except (AssertionError, RuntimeError) as error:
        raise UserError(
            f"training asked for a GPU, but torch {torch.__version__} cannot use one here: "
            f"{str(error).strip().splitlines()[0]}\n"
            "For a V100 or an older GPU or driver, set `cluster.trainer_env: older-gpus`.\n"
            "To train on the CPU, set `train.preset: tiny`, or `train.gpus: 0`."
        ) from None
    torch.set_num_threads(1)
    half = torch.cuda.get_device_capability() >= _FIRST_WITH_TENSOR_CORES
    console.log(f"Training on {torch.cuda.get_device_name()}, torch {torch.__version__}")
    return {
        "gpu_ranks": [0],
        "model_dtype": "fp16" if half else "fp32",
        "num_workers": min(2, threads - 1),
    }
