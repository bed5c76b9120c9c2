"""The `preprocess` step: OpenNMT's vocabulary, and the part of its config that names the data."""

from collections import Counter
from pathlib import Path

import numpy as np
import pyarrow.compute as pc
import yaml

from nmtflow import console
from nmtflow.runtime import files
from nmtflow.tokenizers.moses_bpe import store, strings

# OpenNMT counts its special tokens against the vocabulary's size, and options can add to them.
_ROOM_FOR_SPECIALS = 100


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
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    files.write_text(vocab, "".join(f"{subword}\t{count}\n" for subword, count in ranked))
    data = {
        name: {"path_src": str(source), "path_tgt": str(target)}
        for name, (source, target) in {"corpus_1": train, "valid": dev}.items()
    }
    size = len(ranked) + _ROOM_FOR_SPECIALS
    settings = {
        "data": data,
        "src_vocab": str(vocab),
        "share_vocab": True,
        "src_vocab_size": size,
        "tgt_vocab_size": size,
    }
    files.write_text(config, yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))
    console.log(f"{len(ranked):,} distinct subwords, {counts.total():,} in all")
