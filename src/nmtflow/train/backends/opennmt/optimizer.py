"""OpenNMT-py's optimizer, with Adam's update of all the weights fused into one kernel."""

from argparse import Namespace
from typing import Any

import torch
from onmt.utils.optimizers import Optimizer


def _with_fused(state: dict[str, Any], fused: bool | None) -> dict[str, Any]:
    groups = [group | {"fused": fused} for group in state["optimizer"]["param_groups"]]
    return state | {"optimizer": state["optimizer"] | {"param_groups": groups}}


class _FusedAdam(Optimizer):  # type: ignore[misc]
    """Its checkpoints do not say that it is fused, so they are those of stock OpenNMT-py."""

    def state_dict(self) -> dict[str, Any]:
        return _with_fused(super().state_dict(), None)

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(_with_fused(state, True))


def optimizer_for(module: Any, options: Namespace, scaler: Any) -> Any:
    """Return what `Model.optimizer` asks for."""
    is_adam = options.optim == "adam"
    optimizer = (_FusedAdam if is_adam else Optimizer).from_opt(module, options)
    if is_adam:
        plain = optimizer._optimizer
        settings = plain.defaults | {"fused": True}
        optimizer._optimizer = torch.optim.Adam(plain.param_groups[0]["params"], **settings)
    if scaler.is_enabled():
        optimizer._fp16, optimizer._scaler = "amp", scaler
    return optimizer
