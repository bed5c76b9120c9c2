"""Dropout and linear layers that are faster on a CPU than torch's own.

Drawing a random number for each value takes an eighth of a small model's update. So a mask is a
stretch of one long table of noise, and only the place where it starts is drawn.

In fp32, torch multiplies with Intel's MKL, which leaves half of an AMD CPU's speed unused. oneDNN,
which torch has too, uses all of it.
"""

from functools import cache
from typing import Any

import torch

_FEWEST_MASKS = 2**20


def has_bf16() -> bool:
    """Return whether bf16 is fast here. oneDNN alone also accepts CPUs on which it emulates it."""
    has_instructions = torch.cpu._is_avx512_bf16_supported()
    return bool(has_instructions and torch.ops.mkldnn._is_mkldnn_bf16_supported())


@cache
def _noise(share: float, dtype: Any, size: int) -> Any:
    kept = torch.rand(size, generator=torch.Generator().manual_seed(0)) >= share
    return kept.to(dtype) / (1 - share)


class _Dropout(torch.nn.Dropout):  # type: ignore[misc]
    def forward(self, values: Any) -> Any:
        if not (self.training and 0 < self.p < 1):
            return super().forward(values)
        size, start = values.numel(), int(torch.randint(_FEWEST_MASKS, ()))
        noise = _noise(self.p, values.dtype, 1 << (size + _FEWEST_MASKS).bit_length())
        return values * noise[start : start + size].view(values.shape)


def _times_transposed(left: Any, right: Any, bias: Any = None) -> Any:
    return torch.ops.mkldnn._linear_pointwise(left, right, bias, "none", [], "")


class _Linear(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, states: Any, weights: Any, bias: Any) -> Any:
        context.save_for_backward(states, weights)
        return _times_transposed(states, weights, bias).detach()  # A view could not be changed.

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, Any, Any]:
        (states, weights), gradient = context.saved_tensors, gradient.contiguous()
        rows, inputs = gradient.flatten(0, -2), states.flatten(0, -2)
        if not context.needs_input_grad[1]:
            of_weights = None
        elif rows.size(1) <= inputs.size(1):  # oneDNN copies a transposed left side.
            of_weights = _times_transposed(rows.T, inputs.T)
        else:
            of_weights = _times_transposed(inputs.T, rows.T).T
        of_bias = rows.sum(0) if context.needs_input_grad[2] else None
        return _times_transposed(gradient, weights.T), of_weights, of_bias


def linear(states: Any, weights: Any, bias: Any) -> Any:
    """Return what `torch.nn.functional.linear` does."""
    in_fp32 = states.device.type == "cpu" and not torch.is_autocast_enabled("cpu")
    if in_fp32 and torch.backends.mkldnn.is_available():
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
