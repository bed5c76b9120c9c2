"""This module computes sacreBLEU's scores and bootstrap exactly, but in much less memory.

sacreBLEU holds every reference's n-grams at once, and then an array of samples x lines x
statistics, which takes gigabytes for 50,000 lines. Here its own functions get a few lines, or one
sample, at a time. Some of those functions are private, so sacreBLEU is pinned, and the tests
compare our results with its command's.
"""

from collections.abc import Iterable
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sacrebleu.metrics.base import Metric, Score
from sacrebleu.significance import _compute_p_value

from nmtflow.errors import UserError
from nmtflow.evaluate.metrics import metrics
from nmtflow.runtime.files import read_lines

SAMPLES = 1000
SEED = 12345
DIGITS = 4

_LINES_AT_ONCE = 200


def _statistics(metric: Metric, pairs: Iterable[tuple[str, str]]) -> NDArray[np.int64]:
    """Return a row of the metric's counts for each pair of a hypothesis and its reference."""
    remaining, parts = iter(pairs), []
    while chunk := list(islice(remaining, _LINES_AT_ONCE)):
        hypotheses, references = zip(*chunk, strict=True)
        parts.append(np.array(metric._extract_corpus_statistics(hypotheses, [references])))
    return np.concatenate(parts)


def _resampled(metric: Metric, statistics: NDArray[np.int64]) -> NDArray[np.floating]:
    """Return the score of each bootstrap sample of the lines."""
    # In single precision and in this order, so that sums over 2**24 round as sacreBLEU's do.
    rows, chance = statistics.astype(np.float32), np.random.default_rng(SEED)
    draws = (chance.choice(len(rows), size=len(rows)) for _ in range(SAMPLES))
    sums = (rows.take(draw, 0).sum(0) for draw in draws)
    # All of one type: sacreBLEU fails to average a score of 0, a float, with its float32 others.
    return np.array([metric._compute_score_from_stats(each).score for each in sums])


class Measurement:
    """A measurement is one metric's score of one file of translations, with its bootstrap."""

    def __init__(self, metric: Metric, hypothesis: Path, reference: Path) -> None:
        pairs = zip(read_lines(hypothesis), read_lines(reference), strict=True)
        statistics = _statistics(metric, pairs)
        self.lines = len(statistics)
        self.samples = _resampled(metric, statistics)
        """These are the scores of the resampled sets. Files of one length are resampled alike."""
        whole = metric._compute_score_from_stats(statistics.sum(0).tolist())
        whole.estimate_ci([Score("sample", sample) for sample in self.samples])
        self.score: float = whole.score
        self.mean = float(whole._mean)
        self.half_interval = float(whole._ci)
        """This is half the width of the interval that holds 95% of the samples."""
        self.signature = metric.get_signature()
        self.signature.update("bs", SAMPLES)
        self.signature.update("seed", SEED)

    def p_value(self, baseline: "Measurement") -> float:
        """Return the p-value of a paired bootstrap test against the baseline."""
        differences = np.abs(self.samples - baseline.samples)
        return _compute_p_value(differences - differences.mean(), abs(baseline.score - self.score))


def measure(hypothesis: Path, reference: Path, language: str) -> dict[str, Measurement]:
    """Score a file of translations by every metric, and return the results by metric name."""
    counts = [sum(1 for _ in read_lines(path)) for path in (hypothesis, reference)]
    if counts[0] != counts[1]:
        raise UserError(
            f"{hypothesis} has {counts[0]:,} lines but {reference} has {counts[1]:,}.\n"
            "If either was edited, delete it and run again."
        )
    scorers = metrics(language)
    return {name: Measurement(scorer, hypothesis, reference) for name, scorer in scorers.items()}
