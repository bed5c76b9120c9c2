"""The optimizer of both backends: AdamW, with Muon for the layers' matrices if it is asked for.

Muon (Jordan et al. 2024) makes each matrix's update nearly orthogonal, so that its rare directions
are learnt as fast as its common ones. The update is scaled to the size of AdamW's (Liu et al.
2025), so one learning rate serves both. torch's own Muon treats one matrix at a time, and always in
bf16, which most CPUs only emulate.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

import torch

from nmtflow.config import migrations
from nmtflow.train.backend import Precision

_MOMENTUM = 0.9
_SIZE_OF_ADAMS_UPDATE = 0.2
_NEWTON_SCHULZ_STEPS = 3
_FIRST_POWER, _THIRD_POWER, _FIFTH_POWER = 3.4445, -4.775, 2.0315


def orthogonal(matrices: Any, dtype: Any) -> Any:
    """Return a stack of wide matrices with their singular values moved towards 1."""
    result = (matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-20)).to(dtype)
    for step in range(_NEWTON_SCHULZ_STEPS):
        gram = result @ result.mT
        if step == 0:
            # The sums bound the singular values more tightly than the norm, which saves steps.
            scale = (gram.abs().sum(2, True).float() + 1e-8).rsqrt().to(dtype)
            result, gram = result * scale, gram * scale * scale.mT
        factor = torch.baddbmm(gram, gram, gram, beta=_THIRD_POWER, alpha=_FIFTH_POWER)
        result = torch.baddbmm(result, factor, result, beta=_FIRST_POWER)
    return result


def _wide(matrix: Any) -> Any:
    return matrix.detach().T if matrix.size(0) > matrix.size(1) else matrix.detach()


class _Muon:
    """Updates matrices of one size together."""

    def __init__(self, matrices: list[Any], dtype: Any) -> None:
        self._matrices, self._dtype = matrices, dtype
        self.momentum = matrices[0].new_zeros(len(matrices), *sorted(matrices[0].shape))

    def step(self, rate: float, weight_decay: float, overflowed: Any) -> None:
        gradients = torch.stack([_wide(each.grad) for each in self._matrices])
        if overflowed is not None:  # It goes on by its momentum, since asking would mean waiting.
            gradients = torch.where(overflowed.bool(), self.momentum, gradients)
        self.momentum.lerp_(gradients, 1 - _MOMENTUM)
        updates = orthogonal(gradients.lerp_(self.momentum, _MOMENTUM), self._dtype).float()
        updates *= -rate * _SIZE_OF_ADAMS_UPDATE * math.sqrt(updates.size(2))
        own = (
            u if u.shape == m.shape else u.T for u, m in zip(updates, self._matrices, strict=True)
        )
        with torch.no_grad():
            torch._foreach_mul_(self._matrices, 1 - rate * weight_decay)
            torch._foreach_add_(self._matrices, [each.contiguous() for each in own])


@dataclass(frozen=True)
class Hyperparameters:
    rate_at: Callable[[int], float]
    """Gives the rate of an update. It does not depend on `steps`, so those can be raised."""
    betas: tuple[float, float]
    weight_decay: float
    max_grad_norm: float


class Optimizer:
    """Follows the `optimizer` of a backend's `Model`. It never waits for the GPU."""

    def __init__(
        self,
        module: Any,
        given: Hyperparameters,
        precision: Precision,
        for_muon: Sequence[Any] = (),
    ) -> None:
        self._given, self._scaler, self._done = given, precision.scaler, 0
        self._weights = [each for each in module.parameters() if each.requires_grad]
        chosen, by_size = set(for_muon), defaultdict(list)
        for matrix in (each for each in self._weights if each in chosen):
            by_size[tuple(sorted(matrix.shape))].append(matrix)
        self._muons = [_Muon(matrices, precision.dtype) for matrices in by_size.values()]
        self._adam = torch.optim.AdamW(
            [each for each in self._weights if each not in chosen],
            betas=given.betas,
            weight_decay=0 if for_muon else given.weight_decay,
            fused=True,
        )

    def learning_rate(self) -> float:
        return self._given.rate_at(self._done + 1)

    def step(self) -> None:
        given, rate = self._given, self.learning_rate()
        self._scaler.unscale_(SimpleNamespace(param_groups=[{"params": self._weights}]))
        norm = torch.nn.utils.clip_grad_norm_(self._weights, given.max_grad_norm or math.inf)
        overflowed = (~norm.isfinite()).float() if self._scaler.is_enabled() else None
        # A fused optimizer skips its step by this attribute, which the scaler would set too.
        self._adam.param_groups[0]["lr"], self._adam.found_inf = rate, overflowed
        self._adam.step()
        for muon in self._muons:
            muon.step(rate, given.weight_decay, overflowed)
        self._scaler.update()
        self._done += 1

    def state_dict(self) -> dict[str, Any]:
        momenta = [muon.momentum for muon in self._muons]
        return {"done": self._done, "adam": self._adam.state_dict(), "muon": momenta}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._done = state["done"]
        self._adam.load_state_dict(migrations.adam_state(state["adam"]))
        for number, muon in enumerate(self._muons):
            muon.momentum.copy_(state["muon"][number])
