"""Starts a function in the trainer's Python.

A job does so with `python -m nmtflow.train.launch ENVIRONMENT MODULE:FUNCTION OPTION...`.
"""

import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import TypeAdapter

from nmtflow.runtime.environment import ENTRY, Environment
from nmtflow.runtime.errors import UserError

_AS_JSON = TypeAdapter(Environment)

# glibc otherwise hands each large tensor back to the kernel, and faults it in again at each update.
_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
# A published model's logits are above the highest threshold. Their faults cost a tenth of its time.
_MALLOC_FOR_LARGE_MODELS = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**30)}
# torch 2.13 sends some products to Triton, which needs a C compiler that a node may lack.
_NO_COMPILER = {"TORCH_DISABLE_NATIVE_JIT": "1"}
_TRAIN = "train.train:train"

_LOG_LINES_SHOWN = 8


def encode(environment: Environment) -> str:
    """Return the word ENVIRONMENT. Queued jobs hold it, so its JSON must stay readable."""
    # Without the later fields, it is the word of a job that the first release queued.
    later = set() if environment.backend else {"backend", "base"}
    return _AS_JSON.dump_json(environment, exclude=later).decode()


def main(encoded: str, *step: str) -> None:
    """Build the environment if it is missing, and replace this process with the step."""
    environment = _AS_JSON.validate_json(encoded)
    try:
        environment.ensure()
    except UserError as error:
        sys.exit(error.report())
    python = str(environment.python)
    malloc = _MALLOC_FOR_LARGE_MODELS if environment.backend and step[0] == _TRAIN else _MALLOC
    os.execve(python, [python, str(ENTRY), *step], malloc | _NO_COMPILER | environment.variables())


if __name__ == "__main__":
    main(*sys.argv[1:])


def call(environment: Environment, function: str, **arguments: object) -> None:
    """Call `MODULE:FUNCTION` as a step would, on CPUs. It prints nothing, and reads no input."""
    environment.ensure()
    words = [
        f"--{name.replace('_', '-')}={item}"
        for name, value in arguments.items()
        for item in (value if isinstance(value, list) else [value])
    ]
    variables = environment.variables() | {"CUDA_VISIBLE_DEVICES": ""}
    with TemporaryDirectory() as scratch, (log := Path(scratch, "log")).open("ab") as file:
        command = [str(environment.python), str(ENTRY), function, f"--log={log}", *words]
        status = subprocess.call(
            command, stdin=subprocess.DEVNULL, stdout=file, stderr=file, env=variables
        )
        said = log.read_text(errors="replace").strip()
    if status and "error: " in said:
        raise UserError(said.rpartition("error: ")[2])
    if status:
        end = "".join(f"  {line}\n" for line in said.splitlines()[-_LOG_LINES_SHOWN:])
        raise UserError(
            f"the trainer's Python ended with status {status}.\n{end}"
            "If this machine has too little memory for the model, run the command through srun."
        )
