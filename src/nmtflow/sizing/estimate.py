"""Every rule's estimate: its formula, corrected by history, and a margin."""

import math
from collections.abc import Callable
from dataclasses import asdict, replace
from functools import partial

from nmtflow.config.schema import Config
from nmtflow.corpus.find import Corpora
from nmtflow.corpus.names import Languages
from nmtflow.runtime.files import digest
from nmtflow.sizing import correction, gpu, model, text
from nmtflow.sizing.formula import Formula, Texts, fitted, total
from nmtflow.sizing.history import Basis, UsageRecord, recall
from nmtflow.sizing.profile import profile
from nmtflow.sizing.request import Estimate, Request

_MEMORY_MARGIN, _REPEAT_MARGIN = 1.25, 1.12
_SHELL_MB = 15  # Slurm counts the batch script too.
# A node may be far slower than the machine that was measured. A training goes on in another job.
_TIME_MARGIN, _TRAINING_MARGIN = 2.2, 1.3
_SPARE_MINUTES = 3


def _rounded_up(value: float, least_step: int) -> int:
    """By at most 3%, so that a small correction leaves a waiting job's request as it is."""
    step = least_step * 2 ** max(0, int(math.log2(value / least_step / 32)))
    return int(step * math.ceil(value / step))


def _estimate(basis: Basis, lessons: list[UsageRecord]) -> Estimate:
    alike = [lesson for lesson in lessons if lesson.kind == basis.kind]
    memory = correction.of_memory(basis.job, basis.mb, alike)
    time = correction.of_time(basis.job, basis.seconds, alike)
    mb, minutes = basis.mb * memory.factor, basis.seconds * time.factor / 60
    asked_mb = mb * (_REPEAT_MARGIN if memory.repeated else _MEMORY_MARGIN) + _SHELL_MB
    margin = _TIME_MARGIN if basis.start_seconds is None else _TRAINING_MARGIN
    threads, gpus, nodes = basis.processors
    asked = _rounded_up(asked_mb, 5), _rounded_up(margin * minutes + _SPARE_MINUTES, 1)
    jobs = max(memory.jobs, time.jobs)
    return Estimate(
        Request(threads, *asked, gpus, nodes),
        least_mb=math.ceil(mb + _SHELL_MB),
        least_minutes=math.ceil(minutes),
        source=f"history of {jobs} job{'s' * (jobs > 1)}" if jobs else "formula",
        basis=asdict(basis),
    )


def _cpu_seconds(rule: str, formula: Formula) -> float:
    return total(formula.cpu_seconds, fitted()[rule]["cpu_seconds"])


def _basis(rule: str, formula: Formula, cluster: str) -> Basis:
    coefficients = fitted()[rule]
    return Basis(
        cluster,
        kind=digest([coefficients, formula.threads]),
        job=digest(formula.mb),
        processors=[formula.threads, 0, 1],
        mb=round(total(formula.mb, coefficients["mb"]), 1),
        seconds=round(_cpu_seconds(rule, formula) / formula.speed, 2),
    )


def _training(config: Config, texts: Texts, on_cpus: Formula, cluster: str) -> Basis:
    train, basis = config.train, _basis("train", on_cpus, cluster)
    starting = {name: on_cpus.cpu_seconds[name] for name in ("processes", "weights")}
    start = _basis("train", replace(on_cpus, cpu_seconds=starting), cluster).seconds
    threads, kind = on_cpus.threads, [basis.kind, train.gpus, train.nodes]
    if train.on_gpu:
        threads, mb, start, seconds = gpu.training(config, texts)
        basis = replace(basis, mb=round(mb, 1), seconds=round(seconds, 2))
        kind += [gpu.VERSION, config.cluster.gpu.constraint]
    processors = [threads, train.gpus, train.nodes]
    return replace(basis, kind=digest(kind), processors=processors, start_seconds=round(start, 2))


def _threaded(
    formulas: Callable[[int], dict[str, Formula]], threads: int, from_seconds: float
) -> dict[str, Formula]:
    """Threads cost memory and a longer wait in the queue, so a short job gets one."""
    several = formulas(threads)
    return {
        rule: several[rule] if _cpu_seconds(rule, one) > from_seconds else one
        for rule, one in formulas(1).items()
    }


def _with_cuda_libraries(basis: Basis, processes: float) -> Basis:
    """The formulas were fitted with a torch for CPUs alone."""
    mb = basis.mb + processes * gpu.CUDA_BUILD_MB
    return replace(basis, kind=digest([basis.kind, "cuda"]), mb=mb)


def from_texts(
    config: Config, texts: Texts, shards: int, cluster: str, cuda_torch: bool = False
) -> dict[str, Estimate]:
    # Reading and choosing merges are the work of one thread, so a third would mostly wait.
    formulas = _threaded(partial(text.formulas, config, texts, shards), 2, from_seconds=7)
    formulas |= _threaded(partial(model.formulas, config, texts), 4, from_seconds=60)
    bases = {rule: _basis(rule, formula, cluster) for rule, formula in formulas.items()}
    bases["train"] = _training(config, texts, formulas["train"], cluster)
    if cuda_torch:
        bases["export"] = _with_cuda_libraries(bases["export"], 1)
        if not config.train.on_gpu:
            bases["train"] = _with_cuda_libraries(bases["train"], formulas["train"].mb["processes"])
    lessons = recall(cluster)
    return {
        rule: _estimate(basis, [lesson for lesson in lessons if lesson.rule == rule])
        for rule, basis in bases.items()
    }


def texts_of(config: Config, corpora: Corpora) -> Texts:
    languages = Languages(config.source, config.target)
    own = {name: profile(each, languages) for name, each in corpora.own.items()}
    return Texts(profile(corpora.train, languages), own)


def estimates(
    config: Config, corpora: Corpora, cluster: str, cuda_torch: bool
) -> dict[str, Estimate]:
    """By rule name, with `stage_text` for the three `*_text` rules."""
    shards = text.shard_count(corpora.text_bytes())
    return from_texts(config, texts_of(config, corpora), shards, cluster, cuda_torch)
