"""Turns pairs of subwords into what a transformers model reads, and runs it on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from nmtflow.model.layout import Template
from nmtflow.trainer.backend import Arrays, Pairs

IGNORED = -100
"""The label of a place that counts for nothing."""


def _padded(rows: list[list[int]], padding: int) -> Any:
    array = np.full((len(rows), max(map(len, rows))), padding, np.int64)
    for place, row in zip(array, rows, strict=True):
        place[: len(row)] = row
    return array


@dataclass(frozen=True)
class Numberer:
    """Follows `Collator`."""

    numbers: dict[str, int]
    template: Template
    padding: int

    def _numbered(self, subwords: list[str]) -> list[int]:
        unknown = self.numbers["<unk>"]
        return [self.numbers.get(subword, unknown) for subword in subwords]

    def batch(self, pairs: Pairs) -> Arrays:
        template, padding = self.template, self.padding
        sources = [self._numbered(template.source(source)) for source, _ in pairs]
        targets = [self._numbered([*template.before_target, *each, "</s>"]) for _, each in pairs]
        return {
            "input_ids": _padded(sources, padding),
            "attention_mask": _padded([[1] * len(each) for each in sources], 0),
            "decoder_input_ids": _padded([each[:-1] for each in targets], padding),
            "labels": _padded([each[1:] for each in targets], IGNORED),
        }

    def __call__(self, pairs: list[tuple[bytes, bytes]]) -> Arrays:
        return self.batch([(s.decode().split(" "), t.decode().split(" ")) for s, t in pairs])


def predictions(network: Any, batch: Arrays, times: int = 1) -> tuple[Any, Any]:
    """Return the logits and the label of each target token, of the batch repeated `times` times."""
    tensors = {k: torch.from_numpy(v).to(network.device).repeat(times, 1) for k, v in batch.items()}
    labels = tensors.pop("labels")
    real = labels != IGNORED
    # The output layer is the largest, so it is given no padding.
    output_layer = network.get_output_embeddings()
    with output_layer.register_forward_pre_hook(lambda _, states: (states[0][real][None],)):
        return network(**tensors, use_cache=False).logits[0], labels[real]
