"""Tells which of a model's languages a line is in, by naive Bayes over the n-grams of its bytes.

It learns from the project's own text, because no published identifier knows the small languages and
the close relatives that are trained together.
"""

from collections.abc import Mapping, Sequence
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nmtflow.runtime.files import read_lines

_LINES, _LONGEST, _FEATURES, _SMOOTHING = 5000, 500, 1 << 17, 0.1
_LENGTHS = (1, 2, 3, 4, 5)
_PRIME = 16_777_619


def _features(line: str) -> NDArray[np.uint32]:
    text = np.frombuffer(f" {line[:_LONGEST].lower()} ".encode(), np.uint8).astype(np.uint32)
    found, hashes = [], np.ones_like(text)
    for length in _LENGTHS:
        last = text[length - 1 :]
        found.append(hashes := (hashes[: len(last)] ^ last) * np.uint32(_PRIME))
    features: NDArray[np.uint32] = (np.concatenate(found) >> 8) % np.uint32(_FEATURES)
    return features


class Classifier:
    def __init__(self, samples: Mapping[str, Sequence[str]]) -> None:
        """`samples` has some files of text in each language, of which the first lines are read."""
        self._languages, columns = list(samples), []
        for paths in samples.values():
            lines = islice(chain.from_iterable(read_lines(Path(each)) for each in paths), _LINES)
            features = np.concatenate([_features(""), *map(_features, lines)])
            counts = np.bincount(features, minlength=_FEATURES)
            columns.append(np.log((counts + _SMOOTHING) / (len(features) + _SMOOTHING * _FEATURES)))
        self._weights = np.array(columns, np.float32).T.copy()

    def language_of(self, line: str) -> str:
        return self._languages[int(self._weights[_features(line)].sum(0).argmax())]

    def share_wrong(self, hypothesis: Path, reference: Path, language: str) -> float:
        """Return the share of lines in another language, where the reference is clearly in its own.

        So a name, a number or a line that two languages write alike does not count.
        """
        wrong = [
            any(map(str.isalpha, line))
            and self.language_of(line) != language == self.language_of(expected)
            for line, expected in zip(read_lines(hypothesis), read_lines(reference), strict=True)
        ]
        return sum(wrong) / max(1, len(wrong))
