"""sacreBLEU's scores and bootstrap, to the last digit, in a small part of its memory.

sacreBLEU holds every reference's n-grams at once, and then an array of samples x lines x
statistics: gigabytes for 50,000 lines. Here its own functions get a few lines, or one sample, at a
time. Some of them are private, so sacreBLEU is pinned, and the tests compare with its command.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from sacrebleu import BLEU, CHRF
from sacrebleu.metrics.base import Metric, Score
from sacrebleu.significance import _compute_p_value

from nmtflow.errors import UserError
from nmtflow.languages import base_language
from nmtflow.runtime.files import read_lines

SAMPLES = 1000
SEED = 12345
DIGITS = 4

_LINES_AT_ONCE = 200
# sacreBLEU's own choices for Japanese and Korean need MeCab, which it does not install.
_TOKENIZERS = {"zh": "zh", "ja": "char", "ko": "13a"}


def metrics(language: str) -> dict[str, Metric]:
    """By their names in scores.json."""
    # `force` only silences advice to detokenize, which would be repeated for every few lines.
    bleu = BLEU(tokenize=_TOKENIZERS.get(base_language(language)), force=True)
    return {"bleu": bleu, "chrf": CHRF()}


@dataclass(frozen=True)
class Measure:
    """One metric's view of one file of translations."""

    lines: int
    score: float
    mean: float
    half_interval: float
    """95% of the samples lie within twice this."""
    signature: str
    samples: NDArray[np.floating]
    """The score of each resampled set. Every file of this length is resampled alike."""

    def p_value(self, baseline: "Measure") -> float:
        differences = np.abs(self.samples - baseline.samples)
        return _compute_p_value(differences - differences.mean(), abs(baseline.score - self.score))


def _statistics(metric: Metric, pairs: Iterable[tuple[str, str]]) -> NDArray[np.int64]:
    remaining, parts = iter(pairs), []
    while chunk := list(islice(remaining, _LINES_AT_ONCE)):
        hypotheses, references = zip(*chunk, strict=True)
        parts.append(np.array(metric._extract_corpus_statistics(hypotheses, [references])))
    return np.concatenate(parts)


def _resampled(metric: Metric, statistics: NDArray[np.int64]) -> NDArray[np.floating]:
    # In single precision and in this order, so that sums over 2**24 round as sacreBLEU's do.
    rows, chance = statistics.astype(np.float32), np.random.default_rng(SEED)
    draws = (chance.choice(len(rows), size=len(rows)) for _ in range(SAMPLES))
    sums = (rows.take(draw, 0).sum(0) for draw in draws)
    # All of one type: sacreBLEU fails to average a score of 0, a float, with its float32 others.
    return np.array([metric._compute_score_from_stats(each).score for each in sums])


def measure(hypothesis: Path, reference: Path, language: str) -> dict[str, Measure]:
    counts = [sum(1 for _ in read_lines(path)) for path in (hypothesis, reference)]
    if counts[0] != counts[1]:
        raise UserError(
            f"{hypothesis} has {counts[0]:,} lines but {reference} has {counts[1]:,}.\n"
            "If either was edited, delete it and run again."
        )
    found = {}
    for name, metric in metrics(language).items():
        pairs = zip(read_lines(hypothesis), read_lines(reference), strict=True)
        statistics = _statistics(metric, pairs)
        whole = metric._compute_score_from_stats(statistics.sum(0).tolist())
        samples = _resampled(metric, statistics)
        whole.estimate_ci([Score(name, sample) for sample in samples])
        signature = metric.get_signature()
        signature.update("bs", SAMPLES)
        signature.update("seed", SEED)
        found[name] = Measure(
            lines=len(statistics),
            score=whole.score,
            mean=float(whole._mean),
            half_interval=float(whole._ci),
            signature=signature.format(),
            samples=samples,
        )
    return found
