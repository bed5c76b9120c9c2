"""Gives the trainer pretrained models, and converts them to CTranslate2.

The converter goes wrong silently on some models and versions. So the two models are compared by the
probabilities that they give to reference translations, which show any such fault.
"""

import gc
import shutil
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import ctranslate2
import torch

from nmtflow.model import layout, pretrained
from nmtflow.model.prompt import Prompter
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, write_json
from nmtflow.tokenizers.published import ARCHIVE
from nmtflow.train.backend import Backend, Model, Pairs, Precision
from nmtflow.train.backends.huggingface import PACKAGE, licence, lora
from nmtflow.train.backends.huggingface.families import Family, family_of
from nmtflow.train.backends.huggingface.language_model import LanguageModel, PromptNumberer
from nmtflow.train.backends.huggingface.model import IGNORED, Numberer, PublishedModel, parse
from nmtflow.train.backends.huggingface.tokenizer import (
    load_config,
    load_tokenizer,
    numbers_of,
    unpacked,
)
from nmtflow.train.backends.huggingface.weights import load_snapshot, network_for
from nmtflow.train.settings import TrainingSettings

_LINES, _LINES_WITH_PROMPTS, _MOST_SUBWORDS = 16, 4, 60
# Rounding gives a thousandth of this, and a wrong scale or a shifted vocabulary a hundred times it.
_MOST_DIFFERENCE = 0.02
_ADVICE = (
    "It cannot convert this variant of its family. Choose another model. If this is a Marian model "
    "whose padding has been trained elsewhere, fine-tune it here, which mends that."
)


class _Converter(ctranslate2.converters.TransformersConverter):  # type: ignore[misc]
    def load_tokenizer(self, _: object, folder: str, **__: object) -> Any:
        """Return a tokenizer that lists all its tokens, which M2M-100's does not by itself."""
        tokenizer = load_tokenizer(Path(folder))
        tokenizer.get_vocab = numbers_of(tokenizer).copy
        return tokenizer


def _sample(dev: Pairs, lines: int) -> Pairs:
    whole = [(s[:_MOST_SUBWORDS], t[:_MOST_SUBWORDS]) for s, t in dev if all(s) and all(t)]
    return whole[:: max(1, len(whole) // lines)][:lines]


def _log_probabilities(network: Any, numberer: Numberer, pairs: Pairs) -> list[float]:
    """Return the logarithm of the probability that the original gives to each target token."""
    found, dropped = [], family_of(network.config.model_type).dropped_tokens(network.config)
    for pair in pairs:
        batch = {name: torch.from_numpy(rows) for name, rows in numberer.batch([pair]).items()}
        labels = batch.pop("labels")[0]
        with torch.no_grad():
            logits = network.eval()(**batch, use_cache=False).logits[0]
        logits[:, dropped] = -torch.inf
        logits, labels = logits[labels != IGNORED], labels[labels != IGNORED]
        found += logits.log_softmax(1).gather(1, labels[:, None])[:, 0].tolist()
    return found


def _convert(folder: Path, template: layout.Template, family: Family) -> None:
    """Write the CTranslate2 model of a model folder from its `huggingface/`."""
    try:
        _Converter(str(folder / layout.HUGGINGFACE)).convert(str(folder / layout.CTRANSLATE2))
    except (AttributeError, KeyError, NotImplementedError, ValueError) as error:
        raise UserError(f"CTranslate2's converter failed: {error!r}.\n{_ADVICE}") from None
    if template.prompt:
        shutil.copyfile(folder / layout.GENERATORS_VOCABULARY, folder / layout.VOCABULARY)
    if changes := family.converted_changes(template):
        path = folder / layout.CTRANSLATE2 / "config.json"
        write_json(path, read_json(path) | changes)


def _converted_log_probabilities(folder: Path, numberer: Numberer, pairs: Pairs) -> list[float]:
    path = str(folder / layout.CTRANSLATE2)
    how = {"compute_type": "float32", "intra_threads": torch.get_num_threads()}
    if isinstance(numberer, PromptNumberer):
        model = ctranslate2.Generator(path, **how)
        examples = (numberer.example(*pair) for pair in pairs)
        scored = ((model.score_batch([p + a], max_input_length=0)[0], a) for p, a in examples)
        return [score for result, answer in scored for score in result.log_probs[-len(answer) :]]
    rows = [(*numberer.of(source), target) for source, target in pairs]
    sources = [own.template.source(source) for own, source, _ in rows]
    targets = [[*own.template.forced, *target] for own, _, target in rows]
    results = ctranslate2.Translator(path, **how).score_batch(sources, targets)
    return [score for result in results for score in result.log_probs]


def _compare(
    folder: Path, numberer: Numberer, pairs: Pairs, original: list[float]
) -> dict[str, Any]:
    """Return how far the converted model is from the original. Fail if it is another model."""
    scores = _converted_log_probabilities(folder, numberer, pairs)
    differences = [abs(ours - theirs) for ours, theirs in zip(scores, original, strict=True)]
    mean = sum(differences) / max(1, len(differences))
    console.log(f"On {len(pairs)} lines of dev, CTranslate2 differs by {mean:.2g} for each token")
    if not mean <= _MOST_DIFFERENCE:
        raise UserError(
            f"the model that CTranslate2 made differs from the original: on {len(pairs)} lines of "
            f"dev, a token's log-probability is off by {mean:.2f}.\n{_ADVICE}"
        )
    return {"lines": len(pairs), "mean_difference": float(f"{mean:.2g}")}


def _parent(options: dict[str, Any]) -> Path:
    return pretrained.published_in(Path(options["parent"]["folder"]))


class Start(NamedTuple):
    network: Any
    numberer: Numberer
    adapted: Any
    """With LoRA: peft's model around the network."""


def start(options: dict[str, Any], folder: Path, dtype: Any, trains: bool = True) -> Start:
    """Return what a child starts as, and put its tokenizer's files in `folder`."""
    tokenizer = unpacked(archive := Path(options["src_vocab"]).with_name(ARCHIVE), folder)
    template = layout.Template(**options["parent"]["about"]["template"])
    network, new_tokens = network_for(_parent(options), tokenizer, template, dtype)
    numbers = numbers_of(tokenizer)

    def numberer_for(own: layout.Template) -> Numberer:
        if own.prompt:
            return PromptNumberer(numbers, own, -1, Prompter(archive, own))
        return Numberer(numbers, own, tokenizer.pad_token_id)

    stored = options["parent"]["about"].get("templates", {})
    by_tag = {tag: numberer_for(layout.Template(**each)) for tag, each in stored.items()}
    numberer = replace(numberer_for(template), by_tag=by_tag)
    for row in family_of(network.config.model_type).frozen_rows(network.config) * trains:
        network.get_input_embeddings().weight.data[row] = 0
    adapted = lora.adapted(network, options["lora"], new_tokens) if options.get("lora") else None
    return Start(network, numberer, adapted)


def _cast(network: Any, dtype: Any) -> None:
    """Change the type of the weights alone. The frequencies of positions need their precision."""
    for weights in network.parameters():
        weights.data = weights.data.to(dtype)


class HuggingFace(Backend):
    """The backend that fine-tunes the families of `families.py` with transformers."""

    package = PACKAGE

    def settings(self, options: dict[str, Any]) -> TrainingSettings:
        family = options.get("parent", {}).get("about", {}).get("family")
        return parse(options).for_the_loop(bool(family) and family_of(family).overflows_in_fp16)

    def build(
        self, options: dict[str, Any], device: Any, precision: Precision, added: list[str]
    ) -> Model:
        dtype = precision.dtype if options.get("lora") else torch.float32
        with TemporaryDirectory() as scratch:  # Its tokenizer has been given `added` already.
            network, numberer, _ = start(options, Path(scratch), dtype)
        kind = LanguageModel if numberer.template.prompt else PublishedModel
        return kind(network, numberer, parse(options), device, precision)

    def convert(
        self, snapshot: dict[str, Any] | None, options: dict[str, Any], dev: Pairs, folder: Path
    ) -> dict[str, Any]:
        parent, name = _parent(options), options["parent"]["about"]["name"]
        options = options | {"lora": snapshot and snapshot.get("lora")}
        saved = folder / layout.HUGGINGFACE
        network, numberer, adapted = start(options, saved, torch.float32, bool(snapshot))
        if snapshot:
            load_snapshot(network, snapshot.pop("model"))
        if adapted:
            lora.save(adapted, name, folder / layout.ADAPTER)
            licence.write(parent, name, folder / layout.ADAPTER)
            network = adapted.merge_and_unload()
        template, family = numberer.template, family_of(network.config.model_type)
        # A language model is published in half precision, and would take twice the disk in full.
        _cast(network, (template.prompt and load_config(parent).dtype) or torch.float32)
        network.save_pretrained(saved)
        _cast(network, torch.float32)
        pairs = _sample(dev, _LINES_WITH_PROMPTS if template.prompt else _LINES)
        original = _log_probabilities(network, numberer, pairs)
        del network, adapted  # The converter loads another copy.
        gc.collect()
        licence.write(parent, name, saved)
        for weights in folder.glob("*/*.safetensors"):  # They are written for their owner alone.
            shutil.copymode(saved / pretrained.CONFIG, weights)
        _convert(folder, template, family)
        return {"conversion": _compare(folder, numberer, pairs, original)}
