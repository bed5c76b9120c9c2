"""LoRA (Hu et al. 2022): each layer's matrices stay as they are, and get a trained low-rank sum."""

from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from peft.tuners.lora import Linear
from peft.tuners.trainable_tokens import TrainableTokensLayer
from torch.nn.functional import linear

from nmtflow.model import pretrained

_ADAPTER = "default"


class _Layer(Linear):  # type: ignore[misc]
    """peft's own layer goes over its result three more times, and keeps its input in fp32."""

    def forward(self, states: Any) -> Any:
        rows = states.flatten(0, -2)
        result = self.base_layer(rows)
        down, up = (each[_ADAPTER].weight.to(result.dtype) for each in (self.lora_A, self.lora_B))
        low = linear(self.lora_dropout[_ADAPTER](rows), down)
        result.addmm_(low, up.T, alpha=self.scaling[_ADAPTER])
        return result.unflatten(0, states.shape[:-1])


class _Table(TrainableTokensLayer):  # type: ignore[misc]
    """peft's own layer sends some numbers to the GPU in each pass, and waits for that."""

    def _get_embed_scale(self) -> Any:
        return torch.tensor(getattr(self.base_layer, "embed_scale", 1.0))

    def get_merged_weights(self, _: object) -> Any:
        table = self.base_layer.weight
        return table.index_copy(0, self.rows, self.trainable_tokens_delta[_ADAPTER].to(table.dtype))


def adapted(network: Any, given: dict[str, Any], new_tokens: list[int]) -> Any:
    """Freeze a network, and put an adapter into it. Return peft's model around the network.

    The embeddings of `new_tokens` are trained too, since the parent has not learnt them.
    """
    tables = (network.get_input_embeddings(), network.get_output_embeddings())
    distinct = {id(each.weight): each for each in tables[::-1]}.values()
    names = [name for name, layer in network.named_modules() if layer in distinct]
    config = LoraConfig(
        task_type="SEQ_2_SEQ_LM" if network.config.is_encoder_decoder else "CAUSAL_LM",
        r=given["rank"],
        lora_alpha=given["alpha"],
        lora_dropout=given["dropout"],
        target_modules="all-linear",
        exclude_modules=".*vision_tower.*" if hasattr(network.config, "vision_config") else None,
        trainable_token_indices=dict.fromkeys(names, new_tokens) if new_tokens else None,
    )
    model = get_peft_model(network, config)
    for layer in network.modules():
        if type(layer) is Linear:
            layer.__class__ = _Layer
        elif type(layer) is TrainableTokensLayer:
            layer.__class__ = _Table
            layer.register_buffer("rows", torch.tensor(new_tokens), persistent=False)
    return model


def save(model: Any, parent: str, folder: Path) -> None:
    """Write the adapter. With new tokens it has all the embeddings, whose order may differ."""
    config = model.peft_config[_ADAPTER]
    name, _, revision = parent.removeprefix(pretrained.SCHEME).partition("@")
    config.base_model_name_or_path, config.revision = name, revision or None
    config.target_modules = sorted(config.target_modules)
    model.save_pretrained(folder, save_embedding_layers=bool(config.trainable_token_indices))
