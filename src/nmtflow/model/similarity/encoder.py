"""Gives each sentence a vector, as sentence-transformers does with the same model."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file
from tokenizers import Tokenizer

from nmtflow.model.batching import of_equal_length
from nmtflow.model.similarity import conversion
from nmtflow.model.similarity.card import TOKENIZER, WEIGHTS, EncoderCard
from nmtflow.runtime.errors import UserError

Vectors = NDArray[np.float32]
_BATCH_TOKENS = 512


class SentenceEncoder:
    def __init__(self, folder: Path, scratch: Path) -> None:
        self._card = card = EncoderCard.in_folder(folder, str(folder))
        try:
            self._model = conversion.load(folder, scratch)
            self._dense = [(load_file(folder / path / WEIGHTS), tanh) for path, tanh in card.dense]
            self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        except (OSError, MemoryError):
            raise
        except Exception as error:  # Those libraries raise no narrower class.
            raise UserError(f"{folder} is damaged: {error}.\nCopy or fetch it again.") from None
        self._tokenizer.no_padding()
        self._tokenizer.enable_truncation(card.most_tokens)

    def _pooled(self, batch: list[list[int]]) -> Vectors:
        states = np.asarray(self._model.forward_batch(batch).last_hidden_state)
        vectors: Vectors = states[:, 0] if self._card.takes_the_first else states.mean(1)
        for weights, tanh in self._dense:
            # Unlike BLAS, einsum sums each row in one order, whatever the size of the batch.
            vectors = np.einsum("si,oi->so", vectors, weights["linear.weight"])
            vectors += weights.get("linear.bias", 0)
            vectors = np.tanh(vectors) if tanh else vectors
        return np.asarray(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9))

    def vectors(self, sentences: list[str]) -> Vectors:
        """Return a vector of length 1 for each sentence. It does not depend on the others."""
        ids = {each: tuple(self._tokenizer.encode(each).ids) for each in dict.fromkeys(sentences)}
        found: dict[tuple[int, ...], Vectors] = {}
        for batch in of_equal_length(dict.fromkeys(ids.values()), _BATCH_TOKENS):
            found.update(zip(batch, self._pooled(list(map(list, batch))), strict=True))
        return np.stack([found[ids[sentence]] for sentence in sentences])
