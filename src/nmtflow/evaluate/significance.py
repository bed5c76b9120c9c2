"""This module tests whether two systems differ, where a system may have several runs.

A score varies with the choice of test lines and with the seed of the training (Clark et al. 2011).
A bootstrap sees only the first, and so finds two seeds of one system different. Welch's t-test here
takes in both: the variance of the runs' scores, and the bootstrap's variance of the difference.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nmtflow.evaluate.measure import Measurement

_NEARLY_NORMAL = 1000  # Degrees of freedom.


class Runs(NamedTuple):
    """These are the runs of one system, measured by one metric on one set."""

    scores: NDArray[np.float64]
    samples: NDArray[np.float64]
    """This has a row of bootstrap scores for each run."""
    has_seed: bool
    """This is false for a system that was not trained here, and so has only one outcome."""

    @classmethod
    def of(cls, measured: Sequence[Measurement], has_seed: bool) -> Self:
        samples = np.array([each.samples for each in measured], float)
        return cls(np.array([each.score for each in measured]), samples, has_seed)

    @property
    def line_noise(self) -> float:
        """This is the variance between runs that comes of their luck on single lines."""
        if (count := len(self.scores)) == 1:
            return 0
        return float((self.samples - self.samples.mean(0)).var(1).sum() / (count - 1))

    @property
    def seed_variance(self) -> float:
        """A few runs may agree by chance, but their true variance is at least the line noise."""
        return max(float(self.scores.var(ddof=1)), self.line_noise)


def beyond(t: float, freedom: float) -> float:
    """Return the chance that Student's t lies further from 0 than `t`."""
    angles = np.linspace(0, math.pi / 2, 100_001)  # With t = sqrt(freedom) * tan(angle).
    density = np.cos(angles) ** (freedom - 1)
    return float(density[angles >= math.atan(abs(t) / math.sqrt(freedom))].sum() / density.sum())


def p_value(own: Runs, baseline: Runs, paired: bool = False) -> float:
    """Return the chance of so large a difference between two systems that are equally good.

    One of them must have several runs. They are `paired` if they have the same trainings, in the
    same order. Only the spread of their differences then counts.
    """
    if paired:
        own = Runs(own.scores - baseline.scores, own.samples - baseline.samples, has_seed=True)
        baseline = Runs(np.zeros(1), np.zeros_like(own.samples[:1]), has_seed=False)
    repeated = [each for each in (own, baseline) if len(each.scores) > 1]
    difference = float(own.scores.mean() - baseline.scores.mean())
    # A single run is taken to vary as the other system's runs do.
    lone = sum(each.has_seed and len(each.scores) == 1 for each in (own, baseline))
    weights = [1 / len(each.scores) + lone for each in repeated]
    of_seeds = [w * each.seed_variance for w, each in zip(weights, repeated, strict=True)]
    # The line noise is in both variances, and must count only once.
    twice = sum(w * each.line_noise for w, each in zip(weights, repeated, strict=True))
    of_lines = max(0, float((own.samples.mean(0) - baseline.samples.mean(0)).var()) - twice)
    if not (variance := of_lines + sum(of_seeds)):
        return float(not difference)
    doubt = sum(v**2 / (len(e.scores) - 1) for v, e in zip(of_seeds, repeated, strict=True))
    freedom = variance**2 / max(doubt, variance**2 / _NEARLY_NORMAL)
    return beyond(difference / math.sqrt(variance), freedom)
