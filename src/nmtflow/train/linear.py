"""Linear layers for AMD's CPUs, where NumPy multiplies matrices 1.6 times as fast as torch.

torch calls Intel's MKL, which has its best kernels only for Intel's CPUs. NumPy's OpenBLAS is used
only by a process with one thread, because its threads and torch's would spin against each other.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch


@cache
def _is_amd() -> bool:
    return "AuthenticAMD" in Path("/proc/cpuinfo").read_text()


def _product(left: Any, right: Any) -> Any:
    result = left.new_empty(*left.shape[:-1], right.size(1))
    rows, into = (each.detach().flatten(0, -2).numpy() for each in (left, result))
    with np.errstate(all="ignore"):  # The trainer reports a loss that is not finite.
        np.matmul(rows, right.detach().numpy(), out=into)
    return result


class _Linear(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, states: Any, weights: Any, bias: Any) -> Any:
        context.save_for_backward(states, weights)
        result = _product(states, weights.T)
        return result if bias is None else result.add_(bias)

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, Any, Any]:
        (states, weights), gradient = context.saved_tensors, gradient.contiguous()
        rows = gradient.flatten(0, -2)
        of_bias = rows.sum(0) if context.needs_input_grad[2] else None
        return _product(gradient, weights), _product(rows.T, states.flatten(0, -2)), of_bias


def linear(states: Any, weights: Any, bias: Any) -> Any:
    """Return what `torch.nn.functional.linear` does."""
    in_fp32 = states.device.type == "cpu" and not torch.is_autocast_enabled("cpu")
    if in_fp32 and torch.get_num_threads() == 1 and _is_amd():
        return _Linear.apply(states, weights, bias)
    return torch.nn.functional.linear(states, weights, bias)


class _Layer(torch.nn.Linear):  # type: ignore[misc]
    def forward(self, states: Any) -> Any:
        return linear(states, self.weight, self.bias)


def speed_up(module: Any) -> None:
    """Change the linear layers of a module that is on a CPU."""
    for layer in module.modules():
        if type(layer) is torch.nn.Linear:
            layer.__class__ = _Layer
