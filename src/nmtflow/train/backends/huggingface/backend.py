"""Gives the trainer pretrained models, and converts them to CTranslate2.

The converter goes wrong silently on some models and versions. So the two models are compared by the
probabilities that they give to reference translations, which show any such fault.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ctranslate2
import torch

from nmtflow.model import layout, pretrained
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, write_json
from nmtflow.tokenizers.published import ARCHIVE
from nmtflow.train.backend import Backend, Model, Pairs, Precision
from nmtflow.train.backends.huggingface import PACKAGE, licence
from nmtflow.train.backends.huggingface.families import Family, family_of
from nmtflow.train.backends.huggingface.model import Numberer, PublishedModel, parse
from nmtflow.train.backends.huggingface.tokenizer import load_tokenizer, numbers_of, unpacked
from nmtflow.train.backends.huggingface.weights import load_snapshot, network_for
from nmtflow.train.settings import TrainingSettings

_LINES, _MOST_SUBWORDS = 16, 60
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


def _sample(dev: Pairs) -> Pairs:
    whole = [(s[:_MOST_SUBWORDS], t[:_MOST_SUBWORDS]) for s, t in dev if all(s) and all(t)]
    return whole[:: max(1, len(whole) // _LINES)][:_LINES]


def _log_probabilities(network: Any, numberer: Numberer, pairs: Pairs) -> list[float]:
    """Return the logarithm of the probability that the original gives to each target token."""
    found, dropped = [], family_of(network.config.model_type).dropped_tokens(network.config)
    for pair in pairs:
        batch = {name: torch.from_numpy(rows) for name, rows in numberer.batch([pair]).items()}
        labels = batch.pop("labels")[0]
        with torch.no_grad():
            logits = network.eval()(**batch, use_cache=False).logits[0]
        logits[:, dropped] = -torch.inf
        found += logits.log_softmax(1).gather(1, labels[:, None])[:, 0].tolist()
    return found


def _convert(folder: Path, template: layout.Template, family: Family) -> None:
    """Write the CTranslate2 model of a model folder from its `huggingface/`."""
    try:
        _Converter(str(folder / layout.HUGGINGFACE)).convert(str(folder / layout.CTRANSLATE2))
    except (AttributeError, KeyError, NotImplementedError, ValueError) as error:
        raise UserError(f"CTranslate2's converter failed: {error!r}.\n{_ADVICE}") from None
    if changes := family.converted_changes(template):
        path = folder / layout.CTRANSLATE2 / "config.json"
        write_json(path, read_json(path) | changes)


def _compare(
    folder: Path, template: layout.Template, pairs: Pairs, original: list[float]
) -> dict[str, Any]:
    """Return how far the converted model is from the original. Fail if it is another model."""
    converted = ctranslate2.Translator(
        str(folder / layout.CTRANSLATE2),
        compute_type="float32",
        intra_threads=torch.get_num_threads(),
    )
    sources = [template.source(source) for source, _ in pairs]
    results = converted.score_batch(sources, [[*template.forced, *target] for _, target in pairs])
    scores = [score for result in results for score in result.log_probs]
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


def start(options: dict[str, Any], folder: Path) -> tuple[Any, Numberer]:
    """Return the network that a child starts as, and put its tokenizer's files in `folder`."""
    tokenizer = unpacked(Path(options["src_vocab"]).with_name(ARCHIVE), folder)
    template = layout.Template(**options["parent"]["about"]["template"])
    network = network_for(_parent(options), tokenizer, template)
    return network, Numberer(numbers_of(tokenizer), template, tokenizer.pad_token_id)


class HuggingFace(Backend):
    """The backend that fine-tunes Marian, NLLB, M2M-100, mBART and T5 with transformers."""

    package = PACKAGE

    def settings(self, options: dict[str, Any]) -> TrainingSettings:
        family = options.get("parent", {}).get("about", {}).get("family")
        return parse(options).for_the_loop(bool(family) and family_of(family).overflows_in_fp16)

    def build(
        self, options: dict[str, Any], device: Any, precision: Precision, added: list[str]
    ) -> Model:
        with TemporaryDirectory() as scratch:  # Its tokenizer has been given `added` already.
            network, numberer = start(options, Path(scratch))
        return PublishedModel(network, numberer, parse(options), device, precision)

    def convert(
        self, snapshot: dict[str, Any] | None, options: dict[str, Any], dev: Pairs, folder: Path
    ) -> dict[str, Any]:
        network, numberer = start(options, saved := folder / layout.HUGGINGFACE)
        if snapshot:
            load_snapshot(network, snapshot.pop("model"))
        pairs, family = _sample(dev), family_of(network.config.model_type)
        original = _log_probabilities(network, numberer, pairs)
        network.save_pretrained(saved)
        del network  # The converter loads another copy.
        licence.write(_parent(options), options["parent"]["about"]["name"], saved)
        _convert(folder, numberer.template, family)
        return {"conversion": _compare(folder, numberer.template, pairs, original)}
