"""The loss of R-Drop (Liang et al. 2021), which regularises a model that has little data.

Each pair goes through the model twice, with different dropout, and the two predictions are drawn
towards each other.
"""

from typing import Any


def loss(logits: Any, targets: Any, smoothing: float, weight: float) -> tuple[Any, list[float]]:
    """Return what `Model.loss` does. The second half of the tokens repeats the first."""
    logs = logits.float().log_softmax(-1)
    right = logs.gather(1, targets[:, None]).sum()
    entropy = -((1 - smoothing) * right + smoothing * logs.sum() / logs.size(1)) / 2
    first, second = logs.chunk(2)
    divergence = ((first.exp() - second.exp()) * (first - second)).sum() / 2
    correct = (first.max(1).indices == targets[: len(first)]).sum().item()
    return entropy + weight * divergence / 2, [entropy.item(), len(targets) / 2, correct]
