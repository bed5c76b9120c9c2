"""Gives the trainer published models, and their conversion to CTranslate2."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from nmtflow.model import layout, pretrained
from nmtflow.tokenizers.published import ARCHIVE
from nmtflow.train.backend import Backend, Model, Pairs
from nmtflow.train.backends.huggingface import PACKAGE, conversion, credit
from nmtflow.train.backends.huggingface.batches import Numberer
from nmtflow.train.backends.huggingface.model import PublishedModel
from nmtflow.train.backends.huggingface.options import parse
from nmtflow.train.backends.huggingface.tokenizer import numbers_of, unpacked
from nmtflow.train.backends.huggingface.weights import network_for
from nmtflow.train.settings import TrainingSettings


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
        return parse(options).for_the_loop(overflows_in_fp16=family == "t5")

    def build(self, options: dict[str, Any], device: Any, scaler: Any, added: list[str]) -> Model:
        with TemporaryDirectory() as scratch:  # Its tokenizer has been given `added` already.
            network, numberer = start(options, Path(scratch))
        return PublishedModel(network, numberer, parse(options), device, scaler)

    def convert(
        self, snapshot: dict[str, Any] | None, options: dict[str, Any], dev: Pairs, folder: Path
    ) -> dict[str, Any]:
        network, numberer = start(options, saved := folder / layout.HUGGINGFACE)
        if snapshot:
            network.load_state_dict(snapshot.pop("model"))
        pairs, kind = conversion.sample(dev), network.config.model_type
        original = conversion.log_probabilities(network, numberer, pairs)
        network.save_pretrained(saved)
        del network  # The converter loads another copy.
        credit.write(_parent(options), options["parent"]["about"]["name"], saved)
        conversion.convert(folder, numberer.template, kind)
        return {"conversion": conversion.compare(folder, numberer.template, pairs, original)}
