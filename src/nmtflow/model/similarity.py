"""The `score_pairs` step finds how alike in meaning the sides of each pair are.

It loads a BERT or XLM-R encoder into CTranslate2, in 8 bits. CTranslate2's own converter needs
torch, which a project would have to install just to prepare its data. It also holds the model in
memory several times over, and refuses XLM-R without a classifier.
"""

from collections.abc import Callable, Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

import ctranslate2
import numpy as np
from ctranslate2 import specs
from numpy.typing import NDArray
from safetensors import safe_open
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from nmtflow.data.clean import scores
from nmtflow.data.clean.scores import batches
from nmtflow.data.corpora import Corpus
from nmtflow.data.lines import Hashes
from nmtflow.model.decoder import of_equal_length
from nmtflow.model.sentence_encoder import CONFIG, TOKENIZER, WEIGHTS, EncoderCard
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json

_ROWS_AT_ONCE = 8192
# With the usual 127, the sums overflow on CPUs that lack VNNI, and the vectors come out wrong.
_LARGEST_WEIGHT = 63

Vectors = NDArray[np.float32]
_Kept = TypeVar("_Kept")
_BATCH_TOKENS = 512


class _Weights:
    """Fills the parts of a specification with a model's tensors."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with safe_open(path, "np") as stored:
            names = stored.keys()
        self._names = {name.removeprefix("bert.").removeprefix("roberta."): name for name in names}

    def tensor(self, name: str, first: int = 0, rows: int = 2**31) -> Any:
        # Opened anew each time, since Slurm counts the mapped pages as memory.
        with safe_open(self._path, "np") as stored:
            whole = stored.get_slice(self._names[name])
            return whole[first : min(first + rows, whole.get_shape()[0])].astype(np.float32)

    def matrix(self, part: Any, heights: dict[str, int]) -> None:
        """Stack the matrices that have these names and heights, with a scale for each row."""
        blocks, scales = [], []
        for name, height in heights.items():
            for first in range(0, height, _ROWS_AT_ONCE):
                rows = self.tensor(f"{name}.weight", first, _ROWS_AT_ONCE)
                scales.append(_LARGEST_WEIGHT / np.maximum(abs(rows).max(1), 1e-9))
                blocks.append(np.rint(rows * scales[-1][:, None]).astype(np.int8))
        part.weight, part.weight_scale = np.concatenate(blocks), np.concatenate(scales)

    def linear(self, part: Any, *names: str) -> None:
        biases = {name: self.tensor(f"{name}.bias") for name in names}
        self.matrix(part, {name: len(bias) for name, bias in biases.items()})
        part.bias = np.concatenate(list(biases.values()))

    def norm(self, part: Any, name: str) -> None:
        part.gamma, part.beta = (self.tensor(f"{name}.LayerNorm.{n}") for n in ("weight", "bias"))


def _specification(config: dict[str, Any], weights: _Weights) -> Any:
    encoder = specs.TransformerEncoderSpec(
        config["num_hidden_layers"],
        config["num_attention_heads"],
        pre_norm=False,
        activation=specs.Activation.GELU,
        layernorm_embedding=True,
    )
    encoder.scale_embeddings = False
    weights.matrix(encoder.embeddings[0], {"embeddings.word_embeddings": config["vocab_size"]})
    first = config["pad_token_id"] + 1 if config["model_type"] == "xlm-roberta" else 0
    # A single sentence has only the first token type, so that is added to every position.
    positions = weights.tensor("embeddings.position_embeddings.weight", first)
    kind = weights.tensor("embeddings.token_type_embeddings.weight", rows=1)
    encoder.position_encodings.encodings = positions + kind
    weights.norm(encoder.layernorm_embedding, "embeddings")
    for number, layer in enumerate(encoder.layer):
        own, attention = f"encoder.layer.{number}", layer.self_attention
        projections = (f"{own}.attention.self.{each}" for each in ("query", "key", "value"))
        weights.linear(attention.linear[0], *projections)
        weights.linear(attention.linear[1], f"{own}.attention.output.dense")
        weights.norm(attention.layer_norm, f"{own}.attention.output")
        weights.linear(layer.ffn.linear_0, f"{own}.intermediate.dense")
        weights.linear(layer.ffn.linear_1, f"{own}.output.dense")
        weights.norm(layer.ffn.layer_norm, f"{own}.output")
    whole = specs.TransformerEncoderModelSpec(encoder)
    whole.register_vocabulary(list(map(str, range(config["vocab_size"]))))  # It is given numbers.
    whole.config.layer_norm_epsilon = config["layer_norm_eps"]
    whole.validate()
    return whole


def _load(folder: Path, scratch: Path) -> Any:
    """Return the model in `folder` as a `ctranslate2.Encoder`. It passes through `scratch`."""
    with TemporaryDirectory(dir=scratch, prefix=".encoder-") as converted:
        _specification(read_json(folder / CONFIG), _Weights(folder / WEIGHTS)).save(converted)
        return ctranslate2.Encoder(converted, compute_type="int8", intra_threads=1)


class SentenceEncoder:
    """Gives each sentence a vector, as sentence-transformers does with the same model."""

    def __init__(self, folder: Path, scratch: Path) -> None:
        self._card = card = EncoderCard.in_folder(folder, str(folder))
        try:
            self._model = _load(folder, scratch)
            self._dense = [(load_file(folder / path / WEIGHTS), tanh) for path, tanh in card.dense]
            self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        except (OSError, MemoryError):
            raise
        except Exception as error:  # Those libraries raise no narrower class.
            raise UserError(f"{folder} is damaged: {error}.\nCopy or fetch it again.") from None
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(card.most_tokens)

    def _pooled(self, states: Vectors) -> Vectors:
        vectors: Vectors = states[:, 0] if self._card.takes_the_first else states.mean(1)
        for weights, tanh in self._dense:
            # Unlike BLAS, einsum sums each row in one order, whatever the size of the batch.
            vectors = np.einsum("si,oi->so", vectors, weights["linear.weight"])
            vectors += weights.get("linear.bias", 0)
            vectors = np.tanh(vectors) if tanh else vectors
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9))

    def encode(
        self, sentences: list[str], kept: Callable[[Vectors], _Kept]
    ) -> list[tuple[Vectors, _Kept]]:
        """Return each sentence's vector, and what is `kept` of the vectors of its tokens."""
        ids = {each: tuple(self._tokenizer.encode(each).ids) for each in dict.fromkeys(sentences)}
        found: dict[tuple[int, ...], tuple[Vectors, _Kept]] = {}
        for batch in of_equal_length(dict.fromkeys(ids.values()), _BATCH_TOKENS):
            states = np.asarray(self._model.forward_batch(list(map(list, batch))).last_hidden_state)
            both = zip(self._pooled(states), map(kept, states), strict=True)
            found.update(zip(batch, both, strict=True))
        return [found[ids[sentence]] for sentence in sentences]

    def vectors(self, sentences: list[str]) -> Vectors:
        """Return a vector of length 1 for each sentence. It does not depend on the others."""
        return np.stack([vector for vector, _ in self.encode(sentences, len)])


def similarities(encoder: SentenceEncoder, sources: list[str], targets: list[str]) -> scores.Scores:
    """Return the cosine between the vectors of each pair's sides."""
    vectors = encoder.vectors(sources + targets)
    found: scores.Scores = (vectors[: len(sources)] * vectors[len(sources) :]).sum(1)
    return found


def score(
    corpora: list[Corpus], languages: list[str], model: Path, shard: int, shards: int, output: Path
) -> None:
    output.parent.mkdir(parents=True, exist_ok=True)
    encoder = SentenceEncoder(model, output.parent)

    def scored() -> Iterator[tuple[Hashes, scores.Scores]]:
        with console.progress("score", None, "pairs") as advance:
            for batch in batches(corpora, languages, shard, shards):
                yield batch.keys, similarities(encoder, batch.sources, batch.targets)
                advance(len(batch.keys))

    console.log(f"Scored {scores.write(output, scored()):,} pairs")
