"""The `preprocess` step counts the subwords of train, and writes the vocabulary."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from nmtflow.tokenizers.moses_bpe import store, strings
from nmtflow.tokenizers.vocabulary import write_for_trainer


def preprocess(
    segments: list[Path], train: list[Path], dev: list[Path], vocab: Path, config: Path
) -> None:
    counts: Counter[str] = Counter()
    for path in segments:
        reader = store.Reader(path)
        words, weights = strings.read_words(reader), reader.block("counts")
        for rows in strings.slices(len(words), 500_000):
            pieces = pc.split_pattern(words[rows], " ")
            subwords, [ids] = strings.number([pieces.values])
            sums = np.bincount(ids, weights[rows].repeat(pieces.value_lengths().to_numpy()))
            counts.update(dict(zip(subwords.to_pylist(), map(int, sums), strict=True)))
    write_for_trainer(counts, train, dev, vocab, config)
