"""The `cluster` keys. None of them changes a result."""

import os
import re
from typing import Literal

from pydantic import field_validator

from nmtflow.config.section import OneOrMore, Section, Text

# With these, nmtflow would lose track of its jobs.
_OURS = re.compile(r"-[MJdaWDo]|--(clusters?|job-name|dependency|array|wait|chdir|output)(=| |$)")


class Placement(Section):
    """Where a job runs, whom it is charged to, and what it does first."""

    account: Text | None = None
    """Whom jobs are charged to."""
    partition: OneOrMore = []
    """One or a list. With none, one that fits is chosen."""
    qos: Text | None = None
    """Slurm's quality of service."""
    constraint: Text | None = None
    """Features that a node must have."""
    nodelist: OneOrMore = []
    """The nodes to choose from: one or a list."""
    setup: OneOrMore = []
    """Shell lines, run first in every job: `module load cuda`."""
    sbatch: OneOrMore = []
    """More arguments, passed as they are: `--reservation=course`."""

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
    """The keys above, for jobs with a GPU. These inherit `account`, `qos`, `setup` and `sbatch`."""
    gpu_type: OneOrMore = []
    """One or a list: `a100`. Of a list, the type that Slurm would start first is taken."""
    memory: Literal["per_node", "per_cpu", "none"] = "per_node"
    """`per_cpu` or `none`, where a site refuses `--mem`."""
    mail_user: Text | None = None
    """Gets one mail, when the run has finished or has failed for good."""
    env_dir: Text | None = None
    """Where the trainer's environment and its downloads go. May use variables, as in `$SCRATCH`."""
    trainer_env: Literal["current", "older-gpus"] = "current"
    """`current`, or `older-gpus` for a torch that has kernels for the V100."""
    trainer_python: Text | None = None
    """A Python that has the trainer already. Nothing is then built."""

    @field_validator("env_dir", "trainer_python")
    @classmethod
    def _with_variables(cls, path: str) -> str:
        """Sites document their large disks as $SCRATCH and the like."""
        if unset := re.search(r"\$\{?\w+\}?", path := os.path.expandvars(path)):
            raise ValueError(f"the variable {unset[0]} is not set")
        return path

    def placement(self, gpus: int) -> Placement:
        if not gpus:
            return self
        inherited = self.model_dump(include={"account", "qos", "setup", "sbatch"})
        return Placement(**inherited | self.gpu.model_dump(exclude_unset=True))
