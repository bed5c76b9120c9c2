"""This module corrects a formula's estimate by how far the formula was off for earlier jobs."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from nmtflow.cluster.history import UsageRecord

# A killed job needed more than it got, but nobody knows how much.
_AFTER_A_KILL = 1.3
_REPEATS = 3
_FADING = 0.7  # Of a job's weight, for each newer one.
_NEGLIGIBLE = 0.05
# The weight of the formula, where an earlier job of the same size has a weight of 1.
_FORMULA = 0.3
# Low memory use on one corpus says little about another, and too little memory kills a job.
_FORMULA_AGAINST_LESS_MEMORY, _LEAST_MEMORY = 2, 0.8
# Starting up is no part of a longer job's time, so all those are alike.
_LONG_SECONDS = 600


class Correction(NamedTuple):
    """A correction is a factor for an estimate, with the number of earlier jobs behind it."""

    factor: float = 1
    jobs: int = 0
    repeated: bool = False
    """This is true if the very same job has run before."""


class _Ratio(NamedTuple):
    """A ratio is what an earlier job used, divided by what the formula expected of it."""

    value: float
    octaves: float
    """This is the distance between that job's size and this job's, in doublings."""
    same: bool
    killed: bool


def _combined(ratios: list[_Ratio], against_less: float, least: float) -> Correction:
    """Combine the ratios, which must come newest first, into one correction.

    `against_less` is the formula's weight when the ratios would lower the estimate, and `least` is
    the lowest factor that other jobs can bring about.
    """
    # A job that died of a user's own small request shows no fault of the formula.
    ratios = [ratio for ratio in ratios if not ratio.killed or ratio.value > 1]
    if same := [ratio for ratio in ratios if ratio.same][:_REPEATS]:
        factor = max(ratio.value for ratio in same)
        return Correction(factor * (_AFTER_A_KILL if same[0].killed else 1), len(same), True)
    near = [(r, weight) for r in ratios if (weight := 2 ** -(r.octaves**2)) > _NEGLIGIBLE]
    logs = weights = 0.0
    for age, (ratio, weight) in enumerate(near):
        value = ratio.value * (_AFTER_A_KILL if ratio.killed else 1)
        logs += weight * _FADING**age * math.log(value)
        weights += weight * _FADING**age
    factor = math.exp(logs / (weights + (against_less if logs < 0 else _FORMULA)))
    return Correction(max(factor, least), len(near))


def of_memory(job: str, expected: float, records: Sequence[UsageRecord]) -> Correction:
    """Return the correction for a job of which the formula expects this many MB."""
    ratios = [
        _Ratio(each.peak_mb / was, math.log2(expected / was), each.job == job, each.killed)
        for each in records
        if each.peak_mb and (was := each.expected_mb)
    ]
    return _combined(ratios, _FORMULA_AGAINST_LESS_MEMORY, _LEAST_MEMORY)


def of_time(job: str, expected: float, records: Sequence[UsageRecord]) -> Correction:
    """Return the correction for a job of which the formula expects this many seconds."""
    ratios = []
    for each in records:
        if each.seconds and (was := each.expected_seconds):
            # Time varies more than memory does, and so counts in pairs of octaves.
            far = math.log2(min(expected, _LONG_SECONDS) / min(was, _LONG_SECONDS)) / 2
            same = each.job == job and abs(far) < 0.5
            ratios.append(_Ratio(each.seconds / was, far, same, each.killed))
    return _combined(ratios, _FORMULA, 0)
