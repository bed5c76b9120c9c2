"""The start of a rule's command, which is no part of what decides its result."""

import os
import shlex
import sys
from collections.abc import Callable

from nmtflow.trainer import launch
from nmtflow.trainer.environment import Environment

Param = Callable[..., object]


def unrecorded(value: object) -> Param:
    """A param whose change re-runs nothing: Snakemake records none that depends on `threads`."""
    return lambda wildcards, threads: value(wildcards) if callable(value) else value


def python_module(*words: str) -> str:
    # -P, so that a project's own `tokenize.py` or `numpy.py` is not imported in place of ours.
    # -E, so that neither is the NumPy of a module that `cluster.setup` loads.
    needed = os.environ.keys() & {"PYTHONPATH", "PYTHONHOME"} and not sys.flags.ignore_environment
    flags = "-P" if needed else "-PE"
    return shlex.join([sys.executable, flags, "-m", *words])


def step_command() -> str:
    return python_module("nmtflow.step")


def trainer_command(environment: Environment) -> str:
    return python_module("nmtflow.trainer.launch", launch.encode(environment))
