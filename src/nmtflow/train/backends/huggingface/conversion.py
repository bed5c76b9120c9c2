"""Converts a saved model to CTranslate2, and makes sure that it is still the same model.

The converter goes wrong silently on some models and versions. The two are compared by the
probabilities that they give to reference translations, which show any such fault.
"""

from pathlib import Path
from typing import Any

import ctranslate2
import torch

from nmtflow.model import layout
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, write_json
from nmtflow.train.backend import Pairs
from nmtflow.train.backends.huggingface.batches import Numberer
from nmtflow.train.backends.huggingface.tokenizer import load_tokenizer, numbers_of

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


def sample(dev: Pairs) -> Pairs:
    whole = [(s[:_MOST_SUBWORDS], t[:_MOST_SUBWORDS]) for s, t in dev if all(s) and all(t)]
    return whole[:: max(1, len(whole) // _LINES)][:_LINES]


def log_probabilities(network: Any, numberer: Numberer, pairs: Pairs) -> list[float]:
    """Return the logarithm of the probability that the original gives to each target token."""
    found = []
    for pair in pairs:
        batch = {name: torch.from_numpy(rows) for name, rows in numberer.batch([pair]).items()}
        labels = batch.pop("labels")[0]
        with torch.no_grad():
            logits = network.eval()(**batch, use_cache=False).logits[0]
        if network.config.model_type == "marian":  # The converter cuts its padding off.
            logits[:, network.config.pad_token_id] = -torch.inf
        found += logits.log_softmax(1).gather(1, labels[:, None])[:, 0].tolist()
    return found


def convert(folder: Path, template: layout.Template, kind: str) -> None:
    """Write the CTranslate2 model of a model folder from its `huggingface/`."""
    try:
        _Converter(str(folder / layout.HUGGINGFACE)).convert(str(folder / layout.CTRANSLATE2))
    except (AttributeError, KeyError, NotImplementedError, ValueError) as error:
        raise UserError(f"CTranslate2's converter failed: {error!r}.\n{_ADVICE}") from None
    if kind == "mbart":
        # The converter guesses the decoder's first token, and leaves mBART-50 with no `bos_token`.
        tokens = {"decoder_start_token": template.before_target[0], "bos_token": "<s>"}
        path = folder / layout.CTRANSLATE2 / "config.json"
        write_json(path, read_json(path) | tokens)


def compare(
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
