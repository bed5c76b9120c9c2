"""Dropout for CPUs, where torch's own takes an eighth of a small model's update.

torch draws a number of 64 bits for each value. This gets four values' worth from each one.
"""

from typing import Any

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


def speed_up(module: Any) -> None:
    """Change the dropout layers of a module that is on a CPU."""
    for layer in module.modules():
        if type(layer) is torch.nn.Dropout:
            layer.__class__ = _Dropout
