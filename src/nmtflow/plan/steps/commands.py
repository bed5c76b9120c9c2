"""The start of a job's command, which chooses its Python and has no bearing on its result."""

from nmtflow.plan.steps.declaration import Step
from nmtflow.runtime.environment import Environment
from nmtflow.runtime.locations import python_module
from nmtflow.train import launch


def launcher(step: Step, environment: Environment) -> str:
    """Return the words that go before the step's function and its options."""
    has_torch = step.in_trainer or step.in_comet
    command = launch.command(environment) if has_torch else python_module("nmtflow.runtime.runner")
    # Under Slurm, this runs the command on each node and tells it the time limit.
    return f"{python_module('nmtflow.cluster.allocation')} {command}" if step.trains else command
