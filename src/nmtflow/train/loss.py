"""The cross-entropy with label smoothing, and R-Drop, with their gradients worked out by hand.

The logits are the largest tensor of an update. Autograd would keep several copies of them in full
precision, and go over them a dozen times. This keeps one, and never waits for the GPU.

Under R-Drop (Liang et al. 2021), each pair goes through the model twice, with different dropout,
and the two predictions are drawn towards each other. That regularises a model with little data.
"""

from dataclasses import dataclass
from typing import Any

import torch

_LEAST_PROBABILITY = 1e-37


@dataclass(frozen=True)
class Objective:
    """What a model is trained for."""

    vocabulary: int
    """Any further logits only pad the rows, and must be so low that they have no probability."""
    smoothing: float = 0
    r_drop: float = 0
    """The weight of R-Drop. If it is not 0, the second half of the tokens repeats the first."""

    @property
    def repeats(self) -> int:
        """How often each pair goes through the model."""
        return 2 if self.r_drop else 1

    def __call__(self, logits: Any, labels: Any, counted: Any) -> tuple[Any, Any]:
        """Return what `Model.loss` does, for the tokens that are True in `counted`."""
        if logits.dtype == torch.float16:  # It cannot hold a small probability.
            logits = logits.float()
        with torch.autocast(logits.device.type, enabled=False):
            loss, figures = _Loss.apply(logits, labels[:, None], counted[:, None].float(), self)
        return loss, figures


class _Loss(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(
        context: Any, logits: Any, labels: Any, counted: Any, objective: Objective
    ) -> tuple[Any, Any]:
        size, smoothing = objective.vocabulary, objective.smoothing
        probabilities, right = logits.softmax(1), logits.gather(1, labels).float()
        entropy = -probabilities.gather(1, labels).float().clamp_min_(_LEAST_PROBABILITY).log()
        if smoothing:
            entropy += smoothing * (right - logits[:, :size].sum(1, True).float() / size)
        weights, is_best = counted / objective.repeats, right >= logits.amax(1, True)
        figures = (torch.cat([entropy, counted, is_best], 1) * weights).sum(0)
        loss, gaps = figures[0].clone(), None
        if objective.r_drop:
            gaps = torch.empty_like(logits)
            torch.neg(torch.sub(*logits.chunk(2), out=gaps.chunk(2)[0]), out=gaps.chunk(2)[1])
            gaps *= probabilities
            # Over both halves, this sum is the divergence in both directions.
            loss += objective.r_drop / 2 * (gaps.sum(1, True) * weights).sum()
        context.kept = probabilities, gaps, labels, weights, objective
        context.mark_non_differentiable(figures)
        return loss, figures

    @staticmethod
    def backward(context: Any, of_loss: Any, _: Any) -> tuple[Any, None, None, None]:
        gradient, gaps, labels, weights, objective = context.kept
        del context.kept
        if objective.r_drop:
            gaps.addcmul_(gradient, 1 - gaps.sum(1, True))
            for own, other in zip(gaps.chunk(2), gradient.chunk(2)[::-1], strict=True):
                own.sub_(other)
            gradient.add_(gaps, alpha=objective.r_drop / 2)
        scale = (of_loss * weights).to(gradient.dtype)
        gradient.sub_(objective.smoothing / objective.vocabulary)
        places = torch.arange(len(labels), device=labels.device), labels[:, 0]
        gradient[places] = (gradient[places].float() - (1 - objective.smoothing)).to(gradient.dtype)
        return gradient.mul_(scale), None, None, None
