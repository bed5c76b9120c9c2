"""This module finds the words that Moses' truecaser takes for the start of a sentence."""

import numpy as np

from nmtflow.tokenizers.moses_bpe.ids import IdLines
from nmtflow.tokenizers.moses_bpe.store import Array

SENTENCE_ENDS = frozenset(".:?!")
# A sentence that opens with these starts at the token after them.
OPENERS = frozenset(["(", "[", '"', "'", "&apos;", "&quot;", "&#91;", "&#93;"])

WORD, END, OPENER = range(3)


def starts(lines: IdLines, kinds: Array) -> tuple[Array, Array]:
    """Return the positions of the words that start a sentence, and how many signs say so for each.

    `kinds` has WORD, END or OPENER for each id. A sign is an END or the start of a line.
    """
    kind = kinds.take(lines.ids)
    line_ends = lines.lengths.cumsum()
    line_starts = (line_ends - lines.lengths)[lines.lengths > 0]
    signs = np.sort(np.concatenate((line_starts, np.flatnonzero(kind == END))), kind="stable")
    # A sign's word is the first at or after it: the end of the run of marks that it stands in.
    is_mark = np.append(kind != WORD, False)
    run_ends = np.flatnonzero(is_mark[:-1] & ~is_mark[1:]) + 1
    words = signs.copy()
    in_run = is_mark.take(signs)
    words[in_run] = run_ends.take(run_ends.searchsorted(signs[in_run], "right"))
    same_line = words < line_ends.take(line_ends.searchsorted(signs, "right"))
    return np.unique(words[same_line], return_counts=True)
