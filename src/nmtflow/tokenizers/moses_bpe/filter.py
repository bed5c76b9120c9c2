"""The `filter` step marks the pairs that Moses' clean-corpus-n.perl would keep."""

from collections import Counter
from itertools import pairwise
from pathlib import Path

import numpy as np

from nmtflow import console
from nmtflow.errors import UserError
from nmtflow.runtime import files
from nmtflow.tokenizers.moses_bpe import store
from nmtflow.tokenizers.moses_bpe.ids import PARTS, IdText
from nmtflow.tokenizers.moses_bpe.store import Array

_LONGEST_WORD = 1000


def filter_pairs(
    texts: list[Path], keep: Path, stats: Path, min_tokens: int, max_tokens: int, max_ratio: float
) -> None:
    """Write to `keep` whether each pair of train and dev is kept, and to `stats` the counts."""
    source, target = sides = list(map(IdText, texts))
    _check_aligned(source, target)
    why = {
        "empty": "with an empty side",
        "too_long": f"over filter.max_tokens ({max_tokens})",
        "too_short": f"under filter.min_tokens ({min_tokens})",
        "ratio": f"over filter.max_ratio ({max_ratio:g})",
        "long_word": f"with a word of over {_LONGEST_WORD:,} characters",
    }
    report: dict[str, object] = {"format": 1}
    long_words = [side.long_words(_LONGEST_WORD) for side in sides]
    with store.create(keep) as writer:
        for part in ("train", "dev"):
            marked = np.union1d(*map(_lines_with, sides, [part, part], long_words))
            dropped = Counter(dict.fromkeys(why, 0))
            for start, stop in pairwise(source.line_bounds(part)):
                lengths = [side.lengths(part, start, stop) for side in sides]
                shorter, longer = np.minimum(*lengths), np.maximum(*lengths)
                faults = {
                    "empty": shorter == 0,
                    "too_long": longer > max_tokens,
                    "too_short": shorter < min_tokens,
                    "ratio": longer / np.maximum(shorter, 1) > max_ratio,
                    "long_word": np.isin(np.arange(start, stop), marked),
                }
                kept = np.ones(stop - start, bool)
                for reason, fault in faults.items():
                    dropped[reason] += int(np.count_nonzero(kept & fault))
                    kept &= ~fault
                writer.append(part, kept)
            read = source.line_count(part)
            left = read - dropped.total()
            reasons = "; ".join(f"{n:,} {why[reason]}" for reason, n in dropped.items() if n)
            if not left:
                raise UserError(
                    f"the filter left none of the {read:,} pairs of {part}: "
                    f"{reasons or 'there were none'}.\n"
                    "Widen the limits under `filter`, or check that each line is one sentence."
                )
            console.log(f"{part}: kept {left:,} of {read:,} pairs; dropped {reasons or 'none'}")
            report[part] = {"read": read, "kept": left, "dropped": dict(dropped)}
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
