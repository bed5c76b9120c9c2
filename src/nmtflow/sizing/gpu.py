"""The cost of training on GPUs. Most figures are derived, not measured; history corrects them."""

from typing import NamedTuple

from nmtflow.sizing.formula import Workload
from nmtflow.sizing.network import bucket_mb, effective_updates, network

VERSION = 1
"""Raise it when a figure changes, so that history stops correcting the old one."""

_LOADER_WORKERS = 2
# Measured with no GPU: a process that imports a torch built for CUDA, and of that, what one built
# for CPUs alone does not take.
_TORCH_MB, CUDA_BUILD_MB = 690, 380
_CUDA_MB = 2000  # The driver's context, and the kernels of cuBLAS.
_NCCL_MB = 700
# A checkpoint passes through the host: the weights and Adam's two moments, beside the new model.
_BYTES_PER_WEIGHT = 16

_START_SECONDS = 60
# An eighth of a V100's peak in mixed precision. Newer GPUs are faster.
_OPERATIONS_PER_SECOND = 1.5e13
# Python takes this long to start one layer's kernels, however small the batch.
_LAYER_SECONDS = 0.004
# For exchanging gradients: PCIe inside a node, and a slow network between nodes.
_BYTES_PER_SECOND, _BYTES_PER_SECOND_BETWEEN_NODES = 8e9, 2e9


class Training(NamedTuple):
    """What a training needs on each of its nodes."""

    threads: int
    mb: float
    start_seconds: float
    seconds: float


def training(work: Workload) -> Training:
    train, net = work.config.train, network(work)
    processes, loader_mb = train.gpus * train.nodes, _TORCH_MB + 2 * bucket_mb(work, net)
    workers = _LOADER_WORKERS if net.loader_workers is None else net.loader_workers
    process_mb: float = _TORCH_MB + _CUDA_MB + _NCCL_MB * (processes > 1)
    process_mb += _BYTES_PER_WEIGHT * net.weights / 1e6 + workers * loader_mb
    batches, tokens = net.per_process(processes)
    # A weight costs 2 operations a token forwards, and 4 backwards.
    batch = max(6 * net.weights * tokens / _OPERATIONS_PER_SECOND, _LAYER_SECONDS * net.layers)
    link = _BYTES_PER_SECOND if train.nodes == 1 else _BYTES_PER_SECOND_BETWEEN_NODES
    exchange = 2 * 4 * net.weights * (1 - 1 / processes) / link
    seconds = effective_updates(work, net) * batches * batch + train.steps * exchange
    return Training(
        train.gpus * (1 + workers),
        train.gpus * process_mb + _TORCH_MB * (train.gpus > 1),
        _START_SECONDS,
        _START_SECONDS + seconds,
    )
