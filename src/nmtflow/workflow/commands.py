"""Params that are part of a rule's command, but not of what decides its result."""

import os
import shlex
import sys
from collections.abc import Callable

from nmtflow.trainer import launch
from nmtflow.trainer.environment import Environment

Param = Callable[..., object]


def unrecorded(value: object) -> Param:
    """A param whose change re-runs nothing: Snakemake records none that depends on `threads`."""
    return lambda wildcards, threads: value


def _module(*words: str) -> Param:
    # -P, so that a project's own `tokenize.py` or `numpy.py` is not imported in place of ours.
    # -E, so that neither is the NumPy of a module that `cluster.setup` loads.
    flags = "-P" if os.environ.keys() & {"PYTHONPATH", "PYTHONHOME"} else "-PE"
    return unrecorded(shlex.join([sys.executable, flags, "-m", *words]))


def step_command() -> Param:
    return _module("nmtflow.step")


def trainer_command(environment: Environment) -> Param:
    return _module("nmtflow.trainer.launch", launch.encode(environment))
