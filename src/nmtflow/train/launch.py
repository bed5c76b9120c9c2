"""Starts a function in the trainer's Python, for a job, a check or a command.

Each of them runs `python -m nmtflow.train.launch ENVIRONMENT MODULE:FUNCTION OPTION...`.
"""

import os
import shlex
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from pydantic import TypeAdapter

from nmtflow.runtime.environment import ENTRY, Environment
from nmtflow.runtime.errors import UserError, error_in, last_lines
from nmtflow.runtime.locations import python_module
from nmtflow.runtime.runner import as_words

_AS_JSON = TypeAdapter(Environment)

# glibc otherwise hands each large tensor back to the kernel, and faults it in again at each update.
_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
# A published model's logits are above the highest threshold. Their faults cost a tenth of its time.
MALLOC_FOR_LARGE_MODELS = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**30)}
# torch 2.13 sends some products to Triton, which needs a C compiler that a node may lack.
_NO_COMPILER = {"TORCH_DISABLE_NATIVE_JIT": "1"}
_TRAIN = "train.train:train"


Shell = Callable[[str], tuple[int | None, str]]
"""Runs a command line, and returns its status, or None if it took too long, and its output."""


def command(environment: Environment) -> str:
    """Return the start of a command line that runs a function in this environment."""
    return python_module("nmtflow.train.launch", _AS_JSON.dump_json(environment).decode())


def _on_cpus(line: str) -> tuple[int, str]:
    done = subprocess.run(
        shlex.split(line),
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
    )
    return done.returncode, done.stdout.decode(errors="replace")


def call(
    environment: Environment, function: str, shell: Shell = _on_cpus, /, **arguments: object
) -> None:
    """Call `MODULE:FUNCTION` and raise its error, if any. It prints nothing and reads no input."""
    if environment.requirements:
        environment.ensure()  # Here the user sees it being built.
    with TemporaryDirectory() as scratch:
        log = Path(scratch, "log")
        words = [function, *as_words(arguments | {"log": log})]
        status, output = shell(f"{command(environment)} {shlex.join(words)}")
        output += log.read_text(errors="replace") if log.exists() else ""
    if status == 0:
        return
    if message := error_in(output):
        raise UserError(message)
    how = "did not end in time" if status is None else f"ended with status {status}"
    mend = "delete that folder to have it built again" if environment.requirements else "mend it"
    raise UserError(
        f"the trainer in {environment.folder} {how}:\n{last_lines(output)}"
        "If this machine allows too little memory or time (see `ulimit -a`), run the command "
        f"through srun. Otherwise {mend}."
    )


def main(encoded: str, *step: str) -> None:
    """Build the environment if it is missing, and replace this process with the step."""
    environment = _AS_JSON.validate_json(encoded)
    try:
        environment.ensure()
    except UserError as error:
        sys.exit(error.report())
    python = str(environment.python)
    malloc = MALLOC_FOR_LARGE_MODELS if environment.backend and step[0] == _TRAIN else _MALLOC
    os.execve(python, [python, str(ENTRY), *step], malloc | _NO_COMPILER | environment.variables())


if __name__ == "__main__":
    main(*sys.argv[1:])
