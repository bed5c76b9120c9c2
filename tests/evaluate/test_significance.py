"""The test between systems of several seeds, on simulated systems."""

import numpy as np
import pytest
from sacrebleu.metrics.base import Score

from nmtflow.evaluate import scoring
from nmtflow.evaluate.compare import Runs, beyond, p_value

LINES, COMPARISONS = 100, 150


class Simulated(scoring.Measurement):
    """A mean of line scores. One matrix resamples all lines at once, which is far quicker."""

    DRAWS = np.random.default_rng(0).multinomial(LINES, [1 / LINES] * LINES, 1000) / LINES

    def __init__(self, lines):
        super().__init__(np.c_[lines, np.ones(LINES)], lambda s: Score("", s[0] / s[1]), "")
        self.samples = self.DRAWS @ lines


def by_welch(one, other):
    return p_value(Runs.of(one, True), Runs.of(other, True))


def share_significant(runs, seed_spread, gain=0, own_taste=0, test=by_welch):
    """A line's score has its difficulty, the run's luck on it, and the luck of the whole run."""
    chance, found = np.random.default_rng(1), 0
    for _ in range(COMPARISONS):
        difficulty = chance.normal(30, 15, LINES)
        systems = []
        for count, better in zip(runs, (gain, 0), strict=True):
            usual = difficulty + better + chance.normal(0, own_taste, LINES)
            lines = (
                usual + chance.normal(chance.normal(0, seed_spread), 5, LINES) for _ in range(count)
            )
            systems.append(list(map(Simulated, lines)))
        found += test(*systems) < 0.05
    return found / COMPARISONS


@pytest.mark.parametrize("runs", [(3, 3), (2, 2), (1, 3), (5, 2)])
@pytest.mark.parametrize("seed_spread", [0, 0.5, 2])
def test_equal_systems_are_seldom_called_different(runs, seed_spread):
    assert share_significant(runs, seed_spread) <= 0.1


def test_nor_are_systems_that_are_each_better_on_other_lines():
    assert share_significant((3, 3), seed_spread=0, own_taste=8) <= 0.1


def test_a_bootstrap_alone_is_fooled_by_the_same_seeds():
    def of_first_runs(one, other):
        return one[0].p_value(other[0])

    assert share_significant((3, 3), seed_spread=2, test=of_first_runs) > 0.5


def test_a_steady_gain_of_the_same_trainings_is_not_hidden_by_their_spread():
    chance = np.random.default_rng(1)
    before = [chance.normal(30 + luck, 15, LINES) for luck in (-2, 0, 2)]
    after = [lines + chance.normal(0.5, 1, LINES) for lines in before]
    runs = [Runs.of(list(map(Simulated, each)), True) for each in (after, before)]
    assert p_value(*runs, paired=True) < 0.05 < p_value(*runs)


def test_a_true_gain_is_found():
    assert share_significant((3, 3), seed_spread=0.5, gain=3) > 0.85


@pytest.mark.parametrize(("t", "freedom"), [(12.706, 1), (4.303, 2), (2.776, 4), (1.962, 1000)])
def test_students_t_has_the_values_of_the_tables(t, freedom):
    assert beyond(t, freedom) == beyond(-t, freedom) == pytest.approx(0.05, abs=1e-4)
