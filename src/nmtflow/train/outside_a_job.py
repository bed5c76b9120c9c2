"""Runs a function in the trainer's Python for a command that the user has typed."""

import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

from nmtflow.runtime.envs.environment import ENTRY, Environment
from nmtflow.runtime.errors import UserError

_LOG_LINES_SHOWN = 8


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
