"""Records how the similarities of each corpus's pairs are spread, for choosing a threshold."""

import numpy as np

from nmtflow.data.clean import is_short
from nmtflow.data.pairs import Pairs, column
from nmtflow.data.scores import Scores
from nmtflow.data.stats import EXAMPLES, ScoredExample, Spread, Stats, example

BINS = 20
_NEAREST_LOOKED_AT = 200


def _nearest(pairs: Pairs, scores: Scores, threshold: float, below: bool) -> list[ScoredExample]:
    """Return the pairs nearest to the threshold on one side, of those that it fully applies to."""
    rows = np.flatnonzero((scores < threshold) == below)
    rows = rows[np.argsort(abs(scores[rows] - threshold), kind="stable")[:_NEAREST_LOOKED_AT]]
    return [
        ScoredExample(score=float(scores[row]), **dict(example(pairs, row)))
        for row in rows[~is_short(pairs.take(rows))][:EXAMPLES]
    ]


def add(stats: Stats, pairs: Pairs, scores: Scores, threshold: float) -> None:
    """Add a batch, all of whose pairs are of one corpus."""
    if not len(pairs):
        return
    totals = list(stats.corpora.values())[column(pairs, "corpus")[0]]
    spread = totals.similarity = totals.similarity or Spread(threshold=threshold, counts=[0] * BINS)
    spread.counts = (spread.counts + np.histogram(scores.clip(0, 1), BINS, (0, 1))[0]).tolist()
    for known, below in ((spread.below, True), (spread.above, False)):
        known += _nearest(pairs, scores, threshold, below)
        known[:] = sorted(known, key=lambda each: abs(each.score - threshold))[:EXAMPLES]
