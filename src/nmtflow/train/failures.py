"""Turns each way in which a training can fail into an error that names the cause.

A toolkit's own loop cannot be relied on for this: OpenNMT-py's exits 0 after most failures.
"""

import re
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError

NOT_FINITE = (
    "the loss is no longer a number.\n"
    "Lower `learning_rate` or raise `warmup_steps` in `train.options`."
)
OUT_OF_MEMORY = (
    "batches do not fit in the GPU's memory.\n"
    "Halve `batch_size` and double `accum_count` in `train.options`; training then goes on from "
    "its last checkpoint."
)
GO_ON = "Run again to go on from the last checkpoint."
KILLED = f"If the job ran out of memory, raise `train:mem_mb` with --set-resources. {GO_ON}"
NO_KERNELS = re.compile(r"no kernel image is available[\w ]*|CUBLAS_STATUS_ARCH_MISMATCH")
# On a MIG slice, torch's allocator may not ask NVML who has the memory, and fails an assertion.
_NO_MEMORY = re.compile(
    r"^OutOfMemoryError|(CUDA|HIP).*out of memory|CU(BLAS|DNN)_STATUS_ALLOC_FAILED"
    r"|NVML_SUCCESS == r INTERNAL ASSERT FAILED.*CUDACachingAllocator"
)


class PeerLost(UserError):
    """A process lost contact with another one, in which the real cause lies."""


class RecordingFailed(UserError):
    """A CUDA graph could not be recorded. That leaves CUDA unsound, so a new process must go on."""


def is_out_of_memory(error: BaseException) -> bool:
    """Return whether a GPU's memory has run out, in any of the ways in which torch says so."""
    return bool(_NO_MEMORY.search(f"{type(error).__name__}: {error}"))


@contextmanager
def explained(toolkit: str) -> Iterator[None]:
    """Log any unexpected exception, and raise a `UserError` with its likely cause instead."""
    try:
        yield
    except (UserError, OSError):
        raise
    except Exception as error:
        console.log(traceback.format_exc())
        said = (str(error).strip() or type(error).__name__).splitlines()[0]
        if is_out_of_memory(error):
            raise UserError(f"training failed: {OUT_OF_MEMORY}") from None
        if said.startswith("DataLoader worker"):
            raise UserError(f"a process that loads the data died: {said}\n{KILLED}") from None
        if type(error).__module__.startswith("torch.distributed") or re.search("gloo|NCCL", said):
            raise PeerLost(f"training lost one of its processes: {said}\n{GO_ON}") from None
        raise UserError(
            f"{toolkit} stopped: {str(error).strip() or said}\n"
            "Look at `train.options` first. This step's log has the details."
        ) from None
