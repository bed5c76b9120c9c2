"""Dropout and linear layers that are faster on a CPU than torch's own.

torch's dropout draws 64 bits for each value, which takes an eighth of a small model's update. Ours
gets four values' worth from each draw.

torch multiplies with Intel's MKL. On AMD's CPUs, NumPy's OpenBLAS is 1.6 times as fast. It is used
only by a process with one thread, because its threads and torch's would spin against each other.
"""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

_LEVELS = 2**16


class _Dropout(torch.nn.Dropout):  # type: ignore[misc]
    def forward(self, values: Any) -> Any:
        if not (self.training and 0 < self.p < 1):
            return super().forward(values)
        drawn = torch.empty(values.numel() // 4 + 1, dtype=torch.int64).random_(-(2**63), None)
        levels = drawn.view(torch.int16)[: values.numel()].view(values.shape)
        kept = levels >= int(self.p * _LEVELS) - _LEVELS // 2
        return values * kept.view(torch.uint8).to(values.dtype).mul_(1 / (1 - self.p))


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
    """Change the dropout and the linear layers of a module that is on a CPU."""
    for layer in module.modules():
        if type(layer) is torch.nn.Linear:
            layer.__class__ = _Layer
        elif type(layer) is torch.nn.Dropout:
            layer.__class__ = _Dropout
