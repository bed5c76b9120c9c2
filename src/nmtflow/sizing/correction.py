"""How far a formula was off for earlier jobs, and so how far it will be off for this one."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from nmtflow.sizing.history import UsageRecord

# A killed job needed more than it got, but nobody knows how much.
_AFTER_A_KILL = 1.3
_REPEATS = 3
_FADING = 0.7  # Of a job's weight, for each newer one.
_NEGLIGIBLE = 0.05
# What the formula weighs, against 1 for a job of the same size.
_FORMULA = 0.3
# One corpus's thrift with memory says little of another's, and too little memory kills.
_FORMULA_AGAINST_LESS_MEMORY, _LEAST_MEMORY = 2, 0.8
# Starting up is no part of a longer job's time, so all those are alike.
_LONG_SECONDS = 600


class Correction(NamedTuple):
    factor: float = 1
    jobs: int = 0
    repeated: bool = False
    """Whether this very job has run before."""


class _Ratio(NamedTuple):
    value: float
    octaves: float
    """How far that job's size is from this one's."""
    same: bool
    killed: bool


def _combined(ratios: list[_Ratio], against_less: float, least: float) -> Correction:
    """`ratios` has the newest first."""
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
    ratios = [
        _Ratio(each.peak_mb / was, math.log2(expected / was), each.job == job, each.killed)
        for each in records
        if each.peak_mb and (was := each.expected_mb)
    ]
    return _combined(ratios, _FORMULA_AGAINST_LESS_MEMORY, _LEAST_MEMORY)


def of_time(job: str, expected: float, records: Sequence[UsageRecord]) -> Correction:
    ratios = []
    for each in records:
        if each.seconds and (was := each.expected_seconds):
            # Time varies more than memory does, and so counts in pairs of octaves.
            far = math.log2(min(expected, _LONG_SECONDS) / min(was, _LONG_SECONDS)) / 2
            same = each.job == job and abs(far) < 0.5
            ratios.append(_Ratio(each.seconds / was, far, same, each.killed))
    return _combined(ratios, _FORMULA, 0)
