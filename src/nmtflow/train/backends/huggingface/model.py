"""Adapts a transformers model to the trainer's `Model`."""

from itertools import takewhile
from typing import Any

import torch

from nmtflow.model.architecture import Architecture
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.train.backend import Arrays, Collator, Model, Tensors
from nmtflow.train.backends.huggingface.batches import Numberer, predictions, with_places
from nmtflow.train.backends.huggingface.optimizer import Optimizer
from nmtflow.train.backends.huggingface.options import Options
from nmtflow.train.loss import Objective
from nmtflow.train.passes import PassLimit

_TOKENS_PER_SENTENCE = 60


def needs_checkpointing(shape: Architecture, options: Options, gigabytes: float) -> bool:
    """Return whether only gradient checkpointing fits the model on a GPU. Fail if nothing does."""
    tokens = options.batch_size * (_TOKENS_PER_SENTENCE if options.batch_type == "sents" else 1)
    tokens *= 2 if options.r_drop else 1
    # The trainer takes a batch in halves if it has to.
    if (least := shape.gpu_gigabytes(tokens / 2, checkpointing=True)) > gigabytes:
        raise UserError(
            f"this model needs over {least:.0f} GB on each GPU, and this one has {gigabytes:.0f}.\n"
            "Choose a larger GPU with `cluster.gpu_type`, a smaller model, or a lower `batch_size`."
        )
    return shape.gpu_gigabytes(tokens, checkpointing=False) > gigabytes


def set_dropout(network: Any, share: float) -> None:
    """Change it in the layers alone, so that the saved config keeps the parent's."""
    for layer in network.modules():
        if isinstance(layer, torch.nn.Dropout):
            layer.p = share
        for name in ("dropout", "activation_dropout"):
            if isinstance(getattr(layer, name, None), float):
                setattr(layer, name, getattr(layer, name) and share)


def _keep_convertible(marian: Any) -> None:
    """Keep fixed what CTranslate2 takes as fixed: the positions, and a zero to start from."""
    table, start = marian.get_input_embeddings().weight, marian.config.decoder_start_token_id
    table.data[start] = 0
    row = torch.tensor([start], device=table.device)
    table.register_hook(lambda grad: grad.index_fill(0, row, 0))
    for stack in (marian.get_encoder(), marian.get_decoder()):
        stack.embed_positions.requires_grad_(False)


class PublishedModel(Model):
    def __init__(
        self, network: Any, numberer: Numberer, options: Options, device: Any, scaler: Any
    ) -> None:
        self._numberer = numberer
        self._subwords = {number: subword for subword, number in numberer.numbers.items()}
        size = network.get_output_embeddings().out_features
        self.objective = Objective(size, options.label_smoothing, options.r_drop)
        checkpointing, self.pass_limit = options.gradient_checkpointing, PassLimit()
        if device.type == "cuda":
            shape = Architecture.from_config(network.config.to_dict())
            gigabytes = torch.cuda.get_device_properties(device).total_memory / 2**30
            if checkpointing is None:
                checkpointing = needs_checkpointing(shape, options, gigabytes)
            tokens = shape.tokens_in_a_pass(gigabytes, checkpointing)
            self.pass_limit = PassLimit(tokens / self.objective.repeats)
        if checkpointing:
            console.log("Using gradient checkpointing, which saves memory and costs time")
            network.gradient_checkpointing_enable({"use_reentrant": False})
        for share in options.dropout:
            set_dropout(network, share)
        for stack in (network.get_encoder(), network.get_decoder()):
            stack.layerdrop = 0  # M2M-100 would skip layers, which suits only a long training.
        self.module = network.to(device).train()
        if network.config.model_type == "marian":
            _keep_convertible(network)
        self.optimizer = Optimizer(network, options, scaler)

    def collator(self, training: bool) -> Collator:
        return self._numberer

    def inputs(self, batch: Arrays) -> dict[str, Any]:
        return with_places(batch)

    def loss(self, inputs: Tensors, update: int | None) -> tuple[Any, Any]:
        objective = self.objective if update else Objective(self.objective.vocabulary)
        logits, labels = predictions(self.module, inputs, objective.repeats)
        return objective(logits, labels, torch.ones_like(labels))

    def translate(self, sources: list[list[str]]) -> list[list[str]]:
        batch, device = self._numberer.batch([(each, []) for each in sources]), self.module.device
        tensors = {
            k: torch.from_numpy(batch[k]).to(device) for k in ("input_ids", "attention_mask")
        }
        longest = 3 * max(map(len, sources)) // 2 + 10
        written = self.module.generate(**tensors, num_beams=1, max_length=longest)
        rows = written[:, len(self._numberer.template.before_target) :].tolist()
        named = ((self._subwords.get(number, "") for number in row) for row in rows)
        return [list(takewhile("</s>".__ne__, subwords)) for subwords in named]

    def snapshot(self) -> dict[str, Any]:
        return {"model": dict(self.module.state_dict())}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.module.load_state_dict(snapshot["model"])
