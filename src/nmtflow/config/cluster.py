"""The `cluster` keys, which say where and how jobs run."""

import os
import re
from typing import Literal

from pydantic import field_validator

from nmtflow.config.section import Count, OneOrMore, Section, Text

# With these, nmtflow would lose track of its jobs.
_OURS = re.compile(r"-[MJdaWDo]|--(clusters?|job-name|dependency|array|wait|chdir|output)(=| |$)")
FLOORS = {"mem_mb": "min_memory", "minutes": "min_minutes"}
"""The key that sets the floor for each field of a request."""


class Placement(Section):
    """Where a job runs, whom it is charged to, and what it does first."""

    account: Text | None = None
    """The account that jobs are charged to."""
    partition: OneOrMore = []
    """One partition or a list. By default, nmtflow chooses one that fits each job."""
    qos: Text | None = None
    """Slurm's quality of service."""
    constraint: Text | None = None
    """Features that a node must have."""
    nodelist: OneOrMore = []
    """The nodes to choose from: one or a list."""
    setup: OneOrMore = []
    """Shell lines that run first in every job, such as `module load cuda`."""
    sbatch: OneOrMore = []
    """Further arguments for sbatch, such as `--reservation=course`."""

    @field_validator("sbatch")
    @classmethod
    def _not_ours(cls, arguments: list[str]) -> list[str]:
        for argument in filter(_OURS.match, arguments):
            raise ValueError(
                f"remove `{argument}`: nmtflow names, chains and logs its jobs itself. "
                "To use another cluster, set the variable SLURM_CLUSTERS"
            )
        return arguments


class Cluster(Placement):
    gpu: Placement = Placement()
    """The same keys for jobs with a GPU. They inherit `account`, `qos`, `setup` and `sbatch`."""
    gpu_type: OneOrMore = []
    """A type such as `a100`, or a list, from which the type that can start first is taken."""
    memory: Literal["per_node", "per_cpu", "none"] = "per_node"
    """How memory is asked for. Use `per_cpu` or `none` if your site refuses `--mem`."""
    min_memory: Count = 512
    """The least memory in MB that nmtflow asks for. Your own figures may be lower."""
    min_minutes: Count = 10
    """The least time that nmtflow asks for."""
    mail_user: Text | None = None
    """An address that gets one mail, when the run has finished or has finally failed."""
    env_dir: Text | None = None
    """Where the trainer's environment and its downloads go. May use variables, as in `$SCRATCH`."""
    trainer_env: Literal["auto", "most-gpus", "older-gpus", "current"] = "auto"
    """[The build of torch](gpus.md): `auto`, `most-gpus`, `older-gpus` or `current`."""
    trainer_python: Text | None = None
    """A Python that has the trainer's packages already, so that nmtflow installs none."""

    @field_validator("env_dir", "trainer_python")
    @classmethod
    def _with_variables(cls, path: str) -> str:
        """Expand variables, because sites name their large disks $SCRATCH and the like."""
        if unset := re.search(r"\$\{?\w+\}?", path := os.path.expandvars(path)):
            raise ValueError(f"the variable {unset[0]} is not set")
        return path

    def placement(self, gpus: int) -> Placement:
        if not gpus:
            return self
        inherited = self.model_dump(include={"account", "qos", "setup", "sbatch"})
        return Placement(**inherited | self.gpu.model_dump(exclude_unset=True))
