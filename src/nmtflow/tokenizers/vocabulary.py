"""Writes the two files from which the trainer learns of a tokenizer's subwords and text."""

from collections import Counter
from pathlib import Path
from typing import Any

import yaml

from nmtflow.runtime import console
from nmtflow.runtime.files import read_lines, write_text

# OpenNMT counts its special tokens against the vocabulary's size, and options can add to them.
_ROOM_FOR_SPECIALS = 100
ABOUT_DATA = (
    *("data", "src_vocab", "share_vocab", "src_vocab_size", "tgt_vocab_size"),
    *("parent", "mixture"),
)
"""The options that name files and their sizes. All but the last are written here."""


def write_for_trainer(
    counts: Counter[str],
    train: list[Path],
    dev: list[Path],
    vocab: Path,
    config: Path,
    parent: dict[str, Any] | None = None,
) -> None:
    """Write the vocabulary, and the part of OpenNMT's config that names the data and the parent."""
    ranked = sorted(counts.items(), key=lambda item: (-item[1], item[0]))
    write_text(vocab, "".join(f"{subword}\t{count}\n" for subword, count in ranked))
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
    } | ({"parent": parent} if parent else {})
    write_text(config, yaml.safe_dump(settings, sort_keys=False, allow_unicode=True))
    console.log(f"{len(ranked):,} distinct subwords, {counts.total():,} in all")


def read_vocabulary(vocab: Path) -> list[str]:
    """Return the subwords in the file that `write_for_trainer` wrote."""
    return [line.rpartition("\t")[0] for line in read_lines(vocab)]
