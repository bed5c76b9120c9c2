"""Estimates a job: its formula, corrected by the user's earlier jobs, and a margin."""

import math
from dataclasses import asdict, replace

from nmtflow.cluster.history import Basis, UsageRecord
from nmtflow.plan.sizing import correction, gpu
from nmtflow.plan.sizing.formula import Formula, Workload, fitted, total
from nmtflow.runtime.files import digest
from nmtflow.runtime.request import Estimate, Request

_MEMORY_MARGIN, _REPEAT_MARGIN = 1.25, 1.12
_SHELL_MB = 15  # Slurm counts the batch script too.
# A node may be far slower than the machine that was measured. A training goes on in another job.
_TIME_MARGIN, _TRAINING_MARGIN = 2.2, 1.3
_SPARE_MINUTES = 3


def _rounded_up(value: float, least_step: int) -> int:
    """Round up by at most 3%, so that a small correction does not change a request."""
    step = least_step * 2 ** max(0, int(math.log2(value / least_step / 32)))
    return int(step * math.ceil(value / step))


def corrected(basis: Basis, history: list[UsageRecord]) -> Estimate:
    """Return the request, given the earlier jobs of the same step."""
    alike = [each for each in history if each.kind == basis.kind]
    memory = correction.of_memory(basis.job, basis.mb, alike)
    time = correction.of_time(basis.job, basis.seconds, alike)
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
