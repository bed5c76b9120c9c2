"""Estimates a job: its formula, corrected by the user's earlier jobs, and a margin."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from typing import NamedTuple

from nmtflow.cluster.history import Basis, UsageRecord
from nmtflow.plan.sizing import gpu
from nmtflow.plan.sizing.formula import Formula, Workload, fitted, total
from nmtflow.runtime.files import digest
from nmtflow.runtime.request import Estimate, Request

_MEMORY_MARGIN, _REPEAT_MARGIN = 1.25, 1.12
_SHELL_MB = 15  # Slurm counts the batch script too.
# A node may be far slower than the machine that was measured. A training goes on in another job.
_TIME_MARGIN, _TRAINING_MARGIN = 2.2, 1.3
_SPARE_MINUTES = 3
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


def _rounded_up(value: float, least_step: int) -> int:
    """Round up by at most 3%, so that a small correction does not change a request."""
    step = least_step * 2 ** max(0, int(math.log2(value / least_step / 32)))
    return int(step * math.ceil(value / step))


def corrected(basis: Basis, history: list[UsageRecord]) -> Estimate:
    """Return the request, given the earlier jobs of the same step."""
    alike = [each for each in history if each.kind == basis.kind]
    memory = of_memory(basis.job, basis.mb, alike)
    time = of_time(basis.job, basis.seconds, alike)
    mb, minutes = basis.mb * memory.factor, basis.seconds * time.factor / 60
    asked_mb = mb * (_REPEAT_MARGIN if memory.repeated else _MEMORY_MARGIN) + _SHELL_MB
    margin = _TIME_MARGIN if basis.start_seconds is None else _TRAINING_MARGIN
    threads, gpus, nodes = basis.processors
    asked = _rounded_up(asked_mb, 5), _rounded_up(margin * minutes + _SPARE_MINUTES, 1)
    same = [basis.cluster, basis.kind, basis.job]
    jobs = max(memory.jobs, time.jobs)
    return Estimate(
        Request(threads, *asked, gpus, nodes),
        least_mb=math.ceil(mb + _SHELL_MB),
        least_minutes=math.ceil(minutes),
        source=f"history of {jobs} job{'s' * (jobs > 1)}" if jobs else "formula",
        work={"mem_mb": digest(same), "minutes": digest([same, basis.seconds])},
        basis=asdict(basis),
    )


def cpu_seconds(rule: str, formula: Formula) -> float:
    coefficients = fitted().get(rule, {}).get("cpu_seconds")
    return total(formula.cpu_seconds, coefficients) + formula.more_seconds


def basis_of(rule: str, formula: Formula, cluster: str) -> Basis:
    """Return what the formula alone expects of a job."""
    coefficients = fitted().get(rule, {})
    return Basis(
        cluster,
        kind=digest([coefficients, formula.threads]),
        job=digest(formula.mb | ({"more": formula.more_mb} if formula.more_mb else {})),
        processors=[formula.threads, 0, 1],
        mb=round(total(formula.mb, coefficients.get("mb")) + formula.more_mb, 1),
        seconds=round(cpu_seconds(rule, formula) / formula.speed, 2),
    )


def for_training(
    rule: str, basis: Basis, on_cpus: Formula, work: Workload, pace: gpu.Pace
) -> Basis:
    """Add what is particular to a training: its GPUs, its nodes and the time it takes to start."""
    train = work.config.train
    starting = {name: on_cpus.cpu_seconds[name] for name in ("processes", "weights")}
    start = basis_of(rule, replace(on_cpus, cpu_seconds=starting), basis.cluster).seconds
    threads, kind = on_cpus.threads, [basis.kind, train.gpus, train.nodes]
    if train.on_gpu:
        threads, mb, start, seconds = gpu.training(work, pace)
        basis = replace(basis, mb=round(mb, 1), seconds=round(seconds, 2))
        kind += [gpu.VERSION, pace.card, work.config.cluster.gpu.constraint]
    processors = [threads, train.gpus, train.nodes]
    return replace(basis, kind=digest(kind), processors=processors, start_seconds=round(start, 2))


def for_translating_on_a_gpu(basis: Basis, on_one_cpu: Formula, lines: float) -> Basis:
    mb, seconds = gpu.translating(basis.seconds * on_one_cpu.speed, lines)
    kind = digest([basis.kind, gpu.VERSION])
    return replace(basis, kind=kind, processors=[1, 1, 1], mb=basis.mb + mb, seconds=seconds)


def with_cuda_libraries(basis: Basis, processes: float) -> Basis:
    """Add the memory of a torch built for CUDA. The formulas were fitted with a CPU build."""
    mb = basis.mb + processes * gpu.CUDA_BUILD_MB
    return replace(basis, kind=digest([basis.kind, "cuda"]), mb=mb)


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
