"""Trains a decoder-only model on the answers to its prompts.

A batch goes through the layers as one row without padding, in which the start that all its prompts
share stands once. That is about half of the tokens. Only attention sees the pairs apart.
"""

import sys
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
import torch
from transformers import AttentionInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward

from nmtflow.model.prompt import Prompter
from nmtflow.tokenizers.published import Published
from nmtflow.train.backend import Arrays, Pairs, Tensors
from nmtflow.train.backends.huggingface.model import (
    IGNORED,
    Numberer,
    PublishedModel,
    attend_with,
    padded,
)

_PACKED = "nmtflow"
_SHAPES_IN_STEPS_OF = 16  # A CPU compiles its products anew for each shape.
_PROMPTS_AT_ONCE = 20  # More would take more memory than an update does.


@dataclass(frozen=True)
class PromptNumberer(Numberer):
    """Its `padding` is no token's number."""

    prompter: Prompter

    def example(self, source: list[str], target: list[str]) -> tuple[list[str], list[str]]:
        """Return the tokens of a pair's prompt, and those of its answer."""
        own, source = self.of(source)
        return own.prompter.example(Published.join(source), Published.join(target))

    def batch(self, pairs: Pairs) -> Arrays:
        examples = [self.example(*pair) for pair in pairs]
        rows = [[self.numbers[token] for token in (*p, *a)] for p, a in examples]
        labels = (
            [IGNORED] * (len(prompt) - 1) + row[len(prompt) :]
            for (prompt, _), row in zip(examples, rows, strict=True)
        )
        return {
            "input_ids": padded([row[:-1] for row in rows], self.padding),
            "labels": padded(list(labels), IGNORED),
        }


def _packed(batch: Arrays) -> dict[str, Any]:
    """Return the one row. `apart` leads from that to the batch's own rows, and `together` back."""
    longest = (batch["input_ids"] >= 0).sum(1).max()
    numbers, labels = batch["input_ids"][:, :longest], batch["labels"][:, :longest]
    shared = np.argmin(((numbers == numbers[0]) & (labels == IGNORED)).all(0))
    is_own, apart = numbers >= 0, np.zeros(numbers.shape, np.int64)
    is_own[1:, :shared] = False
    apart[is_own], apart[:, :shared] = np.arange(is_own.sum()), np.arange(shared)
    together = np.pad(np.flatnonzero(is_own), (0, -is_own.sum() % _SHAPES_IN_STEPS_OF))
    return {
        "input_ids": numbers.ravel()[together][None],
        "position_ids": together[None] % longest,
        "logits_to_keep": apart[labels != IGNORED],
        "labels": labels[labels != IGNORED],
        "apart": apart,
        "together": together,
    }


def _attention(layer: Any, *given: Any, apart: Any, together: Any, **more: Any) -> tuple[Any, None]:
    """Give the pairs their own rows, and let the family's own attention work on those."""
    rows = (each[0].transpose(0, 1).index_select(0, apart.flatten()) for each in given[:3])
    query, key, value = (each.unflatten(0, apart.shape).transpose(1, 2) for each in rows)
    length = apart.size(1)
    seen = query.new_ones(length, length, dtype=torch.bool).tril_()
    seen.triu_(1 - (more.get("sliding_window") or length))
    mask = query.new_zeros(1, 1, length, length).masked_fill_(~seen, -torch.inf)
    attend = sdpa_attention_forward
    if query.device.type == "cpu" or more.get("softcap"):  # That one cannot cap the scores.
        attend = sys.modules[type(layer).__module__].eager_attention_forward
    result, _ = attend(layer, query, key, value, mask, **more)
    return result.flatten(0, 1).index_select(0, together)[None], None


AttentionInterface.register(_PACKED, _attention)


class LanguageModel(PublishedModel):
    _numberer: PromptNumberer

    def _prepare(self, network: Any, device: Any) -> None:
        attend_with(network, _PACKED)

    def inputs(self, batch: Arrays) -> dict[str, Any]:
        return _packed(batch)

    def _predictions(self, inputs: Tensors, times: int) -> tuple[Any, Any]:
        given = {name: each for name, each in inputs.items() if name != "labels"}
        return self.module(**given, use_cache=False).logits.squeeze(0), inputs["labels"]

    def translate(self, sources: list[list[str]]) -> list[list[str]]:
        ordered, found = sorted(sources, key=len), dict[tuple[str, ...], list[str]]()
        attend_with(self.module, "eager")
        for start in range(0, len(ordered), _PROMPTS_AT_ONCE):
            batch = ordered[start : start + _PROMPTS_AT_ONCE]
            found.update(zip(map(tuple, batch), self._answers(batch), strict=True))
        attend_with(self.module, _PACKED)
        return [found[tuple(each)] for each in sources]

    def _answers(self, sources: list[list[str]]) -> list[list[str]]:
        owners, sources = map(list, zip(*map(self._numberer.of, sources), strict=True))
        prompter, numbers = owners[0].prompter, self._numberer.numbers
        prompts = [[numbers[t] for t in prompter.prompt(Published.join(s))] for s in sources]
        # Padded on the left, so that all the answers start in one column.
        rows = torch.from_numpy(padded([each[::-1] for each in prompts], -1)).flip(1)
        rows = rows.to(self.module.device)
        written = self.module.generate(
            rows.clamp_min(0), attention_mask=rows >= 0, max_new_tokens=2 * max(map(len, sources))
        )
        named = ([self._subwords.get(n, "") for n in row] for row in written.tolist())
        answers = (takewhile(prompter.end.__ne__, row[rows.size(1) :]) for row in named)
        return [list(map(prompter.splitter.spelt, each)) for each in answers]
