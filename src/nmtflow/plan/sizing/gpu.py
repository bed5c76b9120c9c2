"""The cost of training on GPUs. Most figures are derived, not measured; history corrects them."""

import math
import re
from collections.abc import Collection
from typing import NamedTuple

from nmtflow.config.cluster import Cluster
from nmtflow.plan.sizing.formula import Network, Workload, bucket_mb, effective_updates, network
from nmtflow.runtime.cuda import FOR_CPUS, Gpu, best_for, card_in

VERSION = 3
"""Raise it when a figure changes, so that history stops correcting the old one."""

_LOADER_WORKERS = 2
# Measured with no GPU: a process that imports a torch built for CUDA, and of that, what one built
# for CPUs alone does not take.
_TORCH_MB, CUDA_BUILD_MB = 690, 380
_CUDA_MB = 2000  # The driver's context, and the kernels of cuBLAS.
_NCCL_MB = 700
# A checkpoint passes through the host: the weights and Adam's two moments, beside the new model.
_BYTES_PER_WEIGHT, _BYTES_PER_FROZEN_WEIGHT = 16, 3

_START_SECONDS = 60
# A sixth of an H100's peak in mixed precision.
_OPERATIONS_PER_SECOND = 1.6e14
_MUON_OPERATIONS = 16  # Three steps of two or three products.
# The host takes this long to start one layer's kernels in one pass, however few its tokens.
_LAYER_SECONDS = 0.0012
# For exchanging gradients between H100s. Slower cards are taken to have slower links.
_BYTES_PER_SECOND, _BYTES_PER_SECOND_BETWEEN_NODES = 5e10, 1e10
# The exchange runs beside the backward half of a step's last pass, which is this share of its time.
_BACKWARD_SHARE = 2 / 3
# The GPU's memory for each token of a pass: for each number in its layers, and for each logit.
_BYTES_PER_ACTIVATION, _BYTES_PER_LOGIT = 4, 10
_USABLE_MEMORY, _UNKNOWN_MEMORY_MB = 0.7, 16_000

SPEEDS = {
    "B200": 2.0,
    "H200": 1.15,
    "H100": 1.0,
    "RTX 5090": 0.55,
    "A100": 0.5,
    "RTX 4090": 0.4,
    "L40": 0.35,
    "A30": 0.25,
    "A40": 0.25,
    "RTX 3090": 0.2,
    "A10": 0.17,
    "V100": 0.15,
    "L4": 0.13,
    "RTX 2080": 0.12,
    "T4": 0.07,
    "P100": 0.04,
    "GTX 1080": 0.035,
    "K80": 0.01,
}
"""The speed of each card in `runtime.cuda`, relative to an H100."""
_UNKNOWN_SPEED = SPEEDS["V100"]
_SLICE, _SLICES_IN_A_CARD = re.compile(r"(\d)g[._]\d+gb", re.IGNORECASE), 7
_WORTH_MORE_GPUS = 1.1
_TRANSLATES_AS_SO_MANY_CPUS, _LINES_TOKENIZED_PER_SECOND = 20, 2000


class Pace(NamedTuple):
    """The type of GPU that a training's time is worked out for."""

    card: str = ""
    """This is empty if the type is not known."""
    speed: float = _UNKNOWN_SPEED
    memory_mb: int = _UNKNOWN_MEMORY_MB


def _pace_of(gpu: Gpu) -> Pace:
    # A card that is not in the table is named all the same, so that it has a history of its own.
    card = card_in(gpu.name) or gpu.name
    speed = SPEEDS.get(card, _UNKNOWN_SPEED)
    if part := _SLICE.search(gpu.name):
        speed = SPEEDS.get(card, SPEEDS["A100"]) * int(part[1]) / _SLICES_IN_A_CARD
        card = f"{card} {part[0]}" if card in SPEEDS else card
    return Pace(card, speed, gpu.memory_mb or _UNKNOWN_MEMORY_MB)


def slowest(gpus: Collection[Gpu]) -> Pace:
    """Return the pace of the slowest of the GPUs that a training may get."""
    return min(map(_pace_of, gpus), key=lambda each: (each.speed, each), default=Pace())


def _weight_bytes(net: Network) -> float:
    return _BYTES_PER_WEIGHT * net.trained + _BYTES_PER_FROZEN_WEIGHT * (net.weights - net.trained)


def _passes(net: Network, pace: Pace, batches: float, tokens: float) -> float:
    """Return the passes into which a process merges its batches of one step."""
    per_token = _BYTES_PER_ACTIVATION * net.layers * (7 * net.width + net.feed_forward)
    per_token += _BYTES_PER_LOGIT * net.vocabulary
    room = _USABLE_MEMORY * 2**20 * pace.memory_mb - _weight_bytes(net)
    return min(batches, math.ceil(batches * tokens * per_token / max(1, room)))


def _step_seconds(net: Network, pace: Pace, gpus: int, nodes: int) -> tuple[float, float]:
    """Return the time for which a step computes, and that which its exchange adds."""
    batches, tokens = net.per_process(gpus * nodes)
    passes = _passes(net, pace, batches, tokens)
    # A weight costs 2 operations a token forwards, and 4 backwards.
    operations = (4 * net.weights + 2 * net.trained) * net.read_for_each_token
    on_gpu = operations * batches * tokens / (_OPERATIONS_PER_SECOND * pace.speed)
    computing = max(on_gpu, passes * net.layers * _LAYER_SECONDS)
    link = pace.speed * (_BYTES_PER_SECOND if nodes == 1 else _BYTES_PER_SECOND_BETWEEN_NODES)
    exchange = 2 * 4 * net.trained * (1 - 1 / (gpus * nodes)) / link
    muon = _MUON_OPERATIONS * net.muon_products / (_OPERATIONS_PER_SECOND * pace.speed)
    return computing + muon, max(0, exchange - _BACKWARD_SHARE * computing / passes)


def as_fast_with(work: Workload, pace: Pace) -> tuple[int, int]:
    """Return the fewest GPUs a node, and nodes, that are about as fast as those of the config."""
    train, net = work.config.train, network(work)
    enough = _WORTH_MORE_GPUS * sum(_step_seconds(net, pace, train.gpus, train.nodes))
    ways = [(gpus, 1) for gpus in range(1, train.gpus + 1)]
    ways += [(train.gpus, nodes) for nodes in range(2, train.nodes + 1)]
    return next(way for way in ways if sum(_step_seconds(net, pace, *way)) <= enough)


class Training(NamedTuple):
    """What a training needs on each of its nodes."""

    threads: int
    mb: float
    start_seconds: float
    seconds: float


def process_mb(net: Network) -> float:
    """Return the host's memory for one process on a GPU, without its loaders."""
    return _TORCH_MB + _CUDA_MB + _weight_bytes(net) / 1e6


def training(work: Workload, pace: Pace) -> Training:
    train, net = work.config.train, network(work)
    workers = _LOADER_WORKERS if net.loader_workers is None else net.loader_workers
    each_mb = process_mb(net) + _NCCL_MB * (train.gpus * train.nodes > 1)
    each_mb += workers * (_TORCH_MB + 2 * bucket_mb(work, net))
    computing, exchange = _step_seconds(net, pace, train.gpus, train.nodes)
    seconds = effective_updates(work, net) * computing + train.steps * exchange
    return Training(
        train.gpus * (1 + workers),
        train.gpus * each_mb + _TORCH_MB * (train.gpus > 1),
        _START_SECONDS,
        _START_SECONDS + seconds,
    )


def can_translate(cluster: Cluster) -> bool:
    """CTranslate2 needs CUDA 12's cuBLAS, which only our builds for GPUs are known to bring."""
    build = best_for([]).name if cluster.trainer_env == "auto" else cluster.trainer_env
    return not cluster.trainer_python and build != FOR_CPUS


def translating(cpu_seconds: float, lines: float) -> tuple[float, float]:
    """Return the host's further memory, and the time, for what one CPU translates in so long."""
    seconds = cpu_seconds / _TRANSLATES_AS_SO_MANY_CPUS + lines / _LINES_TOKENIZED_PER_SECOND
    return _CUDA_MB, round(_START_SECONDS + seconds, 2)
