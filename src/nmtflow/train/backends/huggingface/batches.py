"""Turns pairs of subwords into what a transformers model reads, and runs it on them."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from nmtflow.model.layout import Template
from nmtflow.train.backend import Arrays, Pairs, Tensors

IGNORED = -100
"""The label of a place that counts for nothing."""
_EXCLUDED = -1e30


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


def with_places(batch: Arrays) -> dict[str, Any]:
    """Return a batch with only the labels that count, and with their places among all the tokens.

    Finding those on a GPU would mean waiting for it.
    """
    places = np.flatnonzero(batch["labels"] != IGNORED)
    return batch | {"labels": batch["labels"].ravel()[places], "places": places}


def _added_to_scores(seen: Any) -> Any:
    """Return a finished mask. transformers would wait for the GPU to see if one is needed."""
    return torch.zeros(seen.shape, device=seen.device).masked_fill_(~seen, _EXCLUDED)


def predictions(network: Any, inputs: Tensors, times: int = 1) -> tuple[Any, Any]:
    """Return the logits and the label of each target token, of the batch repeated `times` times."""
    source, target = (inputs[name].repeat(times, 1) for name in ("input_ids", "decoder_input_ids"))
    real = inputs["attention_mask"].repeat(times, 1).bool()[:, None, None]
    earlier = real.new_ones(1, 1, target.size(1), target.size(1)).tril()

    def without_padding(_: Any, states: tuple[Any]) -> tuple[Any]:
        each_time = states[0].reshape(times, -1, states[0].size(-1))
        return (each_time.index_select(1, inputs["places"]).flatten(0, 1)[None],)

    # The output layer is the largest, so it is given no padding.
    with network.get_output_embeddings().register_forward_pre_hook(without_padding):
        logits = network(
            input_ids=source,
            attention_mask=_added_to_scores(real),
            decoder_input_ids=target,
            decoder_attention_mask=_added_to_scores(earlier),
            use_cache=False,
        ).logits
    return logits.squeeze(0), inputs["labels"].repeat(times)
