"""Chooses each process's device and precision. It never falls back to the CPU unasked."""

import socket
from pathlib import Path
from typing import Any, Self

import torch

from nmtflow.runtime import cuda
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import write_json
from nmtflow.train import cpu_layers
from nmtflow.train.backend import Precision
from nmtflow.train.distributed import ProcessGroup
from nmtflow.train.settings import TrainingSettings
from nmtflow.train.topology import Topology, available_cores, bind, own_cores

_FIRST_WITH_FP16 = (7, 0)
_FIRST_WITH_BF16 = (8, 0)


def _what_to_change(gpus: list[cuda.Gpu]) -> str:
    if not (torch.version.cuda or torch.version.hip):
        return (
            "This torch is built for CPUs alone. Name one for CUDA in `cluster.trainer_python`, or "
            "remove that key and `cluster.trainer_env`."
        )
    if not gpus:
        return (
            "`nvidia-smi` lists no GPU there. Name a partition with GPUs in "
            "`cluster.gpu.partition`, or load the driver's module in `cluster.gpu.setup`. If both "
            "are right, tell your cluster's staff."
        )
    best = cuda.best_for(gpus)
    if torch.__version__.startswith(best.torch) and not any(map(best.why_not, gpus)):
        return "This torch should suit it. Look for another CUDA in `cluster.gpu.setup`."
    return cuda.advice(gpus)


class UnusableGpu(UserError):
    """torch cannot compute on this machine's GPU."""

    @classmethod
    def because(cls, cause: str) -> Self:
        """Return the error for what torch has said, with the build that would suit the GPU."""
        gpus = cuda.on_this_machine()
        which = f"the {gpus[0].name} with driver {gpus[0].driver}" if gpus else "one"
        which, cause = f"{which} on {socket.gethostname()}", cause.partition(" Please check")[0]
        return cls(
            f"training asked for a GPU, but torch {torch.__version__} cannot use {which}: {cause}\n"
            f"{_what_to_change(gpus)}\nTo train on the CPU, set `train.gpus: 0`."
        )


def select_device(topology: Topology, local_rank: int) -> Any:
    """Return the device of one of this node's processes, after making sure that it works."""
    if not topology.on_gpu:
        return torch.device("cpu")
    found = torch.cuda.device_count()
    if 0 < found < topology.gpus:
        raise UserError(
            f"training asked for {topology.gpus} GPUs on each node, but {socket.gethostname()} "
            f"shows {found}.\nLower `train.gpus`, or ask for more; "
            "CUDA_VISIBLE_DEVICES may hide some."
        )
    try:
        device = torch.device("cuda", local_rank)
        # Being listed is not enough: a torch without kernels for this GPU fails at the first sum.
        torch.ones(1, device=device).sum().item()
        torch.cuda.set_device(device)
    except (AssertionError, RuntimeError) as error:
        raise UnusableGpu.because(str(error).strip().partition("\n")[0]) from None
    return device


def best_precision(capabilities: list[tuple[int, int]]) -> str:
    """Return the best precision that GPUs with all of these compute capabilities have.

    torch's own test cannot be used, since it accepts a bf16 that is only emulated.
    """
    oldest = min(capabilities)
    return (
        "bf16" if oldest >= _FIRST_WITH_BF16 else "fp16" if oldest >= _FIRST_WITH_FP16 else "fp32"
    )


def precision_named(name: str, device: Any) -> Precision:
    dtype = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}[name]
    return Precision(dtype, torch.amp.GradScaler(device.type, enabled=name == "fp16"))


def configure(
    group: ProcessGroup, threads: int, settings: TrainingSettings
) -> tuple[Precision, str]:
    """Set this process's cores and threads. Return the precision, and all the devices in words."""
    machine, precision = available_cores(), settings.model_dtype
    cores = own_cores(group.all_gather_object(machine), group.rank)
    if cores != machine[1]:
        bind(cores)
    if group.device.type == "cuda":
        torch.set_num_threads(1)
        gpu = torch.cuda.get_device_properties(group.device)
        best = best_precision(group.all_gather_object((gpu.major, gpu.minor)))
        precision = precision or ("fp32" if best == "fp16" and settings.overflows_in_fp16 else best)
        driver = next((each.driver for each in cuda.on_this_machine()), "unknown")
        own = f"{gpu.name} ({gpu.total_memory / 2**30:.0f} GB, driver {driver}"
        own += f", CUDA {torch.version.cuda})"
    else:
        torch.set_flush_denormal(True)  # They are far slower, and a masked softmax makes many.
        # More threads than cores spin against each other, and train several times slower.
        torch.set_num_threads(min(threads, len(cores)))
        everywhere = all(group.all_gather_object(cpu_layers.has_bf16()))
        precision = precision or ("bf16" if everywhere and settings.bf16_on_cpus else "fp32")
        own = f"CPU ({torch.get_num_threads()} thread{'s' * (torch.get_num_threads() > 1)})"
    by_rank = group.all_gather_object(own)
    kinds = (f"{by_rank.count(kind)} x {kind}" for kind in dict.fromkeys(by_rank))
    return precision_named(precision, group.device), f"{', '.join(kinds)}, in {precision}"


def describe_torch(result: Path) -> None:
    """Write torch's version, and whether it is built for any GPU, of NVIDIA's or of AMD's."""
    for_gpus = bool(torch.version.cuda or torch.version.hip)
    write_json(result, {"version": torch.__version__, "for_gpus": for_gpus})
