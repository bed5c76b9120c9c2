"""AdamW with a rate that rises, falls in a line to a tenth, and then stays."""

from typing import Any

import torch

from nmtflow.config import migrations
from nmtflow.train.backends.huggingface.options import Options

# The rate never reaches zero, so a training can go on when `steps` is raised.
_LAST_SHARE = 0.1


class Optimizer:
    """What `Model.optimizer` asks for."""

    def __init__(self, module: Any, options: Options, scaler: Any) -> None:
        self._options, self._scaler, self._done = options, scaler, 0
        self._weights = [weights for weights in module.parameters() if weights.requires_grad]
        self._adam = torch.optim.AdamW(
            self._weights,
            betas=(options.adam_beta1, options.adam_beta2),
            weight_decay=options.weight_decay,
            fused=True,
        )

    def learning_rate(self) -> float:
        options, update = self._options, self._done + 1
        rising = update / max(1, options.warmup_steps)
        over = (update - options.warmup_steps) / max(1, options.decay_steps - options.warmup_steps)
        return options.learning_rate * min(rising, 1 - (1 - _LAST_SHARE) * min(max(over, 0), 1))

    def step(self) -> None:
        self._adam.param_groups[0]["lr"] = self.learning_rate()
        self._scaler.unscale_(self._adam)
        if self._options.max_grad_norm:
            torch.nn.utils.clip_grad_norm_(self._weights, self._options.max_grad_norm)
        self._scaler.step(self._adam)
        self._scaler.update()
        self._done += 1

    def state_dict(self) -> dict[str, Any]:
        return {"done": self._done, "adam": self._adam.state_dict()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._done = state["done"]
        self._adam.load_state_dict(migrations.adam_state(state["adam"]))
