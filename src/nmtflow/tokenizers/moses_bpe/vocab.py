"""The `preprocess` step counts the subwords of train, and writes the vocabulary."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.compute as pc

from nmtflow.tokenizers.moses_bpe import store, strings
from nmtflow.tokenizers.vocabulary import write_for_trainer


def subword_counts(segments: list[Path], with_characters: bool) -> Counter[str]:
    """Count the subwords of train. `with_characters` adds each character in both its forms."""
    counts: Counter[str] = Counter()
    for path in segments:
        reader = store.Reader(path)
        words, weights = strings.read_words(reader), reader.block("counts")
        for rows in strings.slices(len(words), 500_000):
            pieces = pc.split_pattern(words[rows], " ")
            subwords, [ids] = strings.number([pieces.values])
            sums = np.bincount(ids, weights[rows].repeat(pieces.value_lengths().to_numpy()))
            counts.update(dict(zip(subwords.to_pylist(), map(int, sums), strict=True)))
    if with_characters:
        characters = {each for subword in counts for each in subword.removesuffix("@@")}
        # The truecaser and `train.augment` may change the case of any letter.
        characters |= {other for c in characters for other in c.swapcase() if other.isalpha()}
        counts.update({each + mark: 0 for each in characters for mark in ("", "@@")})
    return counts


def preprocess(
    segments: list[Path],
    train: list[Path],
    dev: list[Path],
    vocab: Path,
    config: Path,
    split_unknown: bool = False,
) -> None:
    write_for_trainer(subword_counts(segments, split_unknown), train, dev, vocab, config)
