"""The start of a rule's command, which is no part of what decides its result."""

from collections.abc import Callable

from nmtflow.envs.environment import Environment
from nmtflow.locations import python_module
from nmtflow.trainer import launch

Param = Callable[..., object]


def unrecorded(value: object) -> Param:
    """A param whose change re-runs nothing: Snakemake records none that depends on `threads`."""
    return lambda wildcards, threads: value(wildcards) if callable(value) else value


def step_command() -> str:
    return python_module("nmtflow.step")


def trainer_command(environment: Environment) -> str:
    return python_module("nmtflow.trainer.launch", launch.encode(environment))


def in_allocation(command: str) -> str:
    """Under Slurm, `command` then runs on each of its nodes and knows its time limit."""
    return f"{python_module('nmtflow.cluster.allocation')} {command}"
