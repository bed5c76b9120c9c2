"""The `filter` step marks the pairs that Moses' clean-corpus-n.perl would keep."""

from itertools import pairwise
from pathlib import Path

import numpy as np

from nmtflow.runtime import files
from nmtflow.runtime.errors import UserError
from nmtflow.tokenizers.length_filter import FORMAT, LONGEST_WORD, LengthFilter
from nmtflow.tokenizers.moses_bpe import store
from nmtflow.tokenizers.moses_bpe.store import PARTS, IdText
from nmtflow.tokenizers.moses_bpe.strings import Array


def filter_pairs(
    texts: list[Path],
    keep: Path,
    stats: Path,
    min_tokens: int,
    max_tokens: int,
    max_ratio: float,
    max_loss: float = 1,
    split_stats: Path | None = None,
) -> None:
    """Write to `keep` whether each pair of train and dev is kept, and to `stats` the counts."""
    source, target = sides = list(map(IdText, texts))
    _check_aligned(source, target)
    report: dict[str, object] = {"format": FORMAT}
    long_words = [side.long_words(LONGEST_WORD) for side in sides]
    with store.create(keep) as writer:
        for part in ("train", "dev"):
            marked = np.union1d(*map(_lines_with, sides, [part, part], long_words))
            limits = LengthFilter(part, min_tokens, max_tokens, max_ratio, max_loss, split_stats)
            for start, stop in pairwise(source.line_bounds(part)):
                lengths = [side.lengths(part, start, stop) for side in sides]
                writer.append(part, limits.keeps(lengths, np.isin(np.arange(start, stop), marked)))
            report[part] = limits.finish()
        files.write_json(stats, report)


def _check_aligned(source: IdText, target: IdText) -> None:
    for part in PARTS:
        if source.line_count(part) != target.line_count(part):
            raise UserError(
                f"{part} has {source.line_count(part):,} source lines but "
                f"{target.line_count(part):,} target lines.\n"
                "If the files in data/split were edited, delete them and run again."
            )


def _lines_with(text: IdText, part: str, words: list[int]) -> Array:
    """Return the indices of the lines that hold one of the ids in `words`."""
    found = [np.zeros(0, np.int64)]
    for block in text.blocks(part) if words else ():
        lines = text.lines(part, block)
        places = np.flatnonzero(np.isin(lines.ids, words))
        start = text.line_bounds(part)[block]
        found.append(start + lines.lengths.cumsum().searchsorted(places, "right"))
    return np.concatenate(found)
