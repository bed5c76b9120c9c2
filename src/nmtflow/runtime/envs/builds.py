"""The builds of torch that `cluster.trainer_env` names, and the choice among them."""

import platform
import sys
from collections.abc import Collection
from dataclasses import dataclass
from math import inf

from nmtflow.runtime.envs.cards import Gpu
from nmtflow.runtime.errors import UserError


@dataclass(frozen=True)
class Build:
    """A torch as pip installs it by default. `envs/trainer-NAME.txt` has its pins."""

    name: str
    torch: str
    oldest: float
    """The lowest compute capability that it has kernels for."""
    first_too_new: float
    least_driver: int
    has_cuda_on_arm: bool
    newest_python: tuple[int, int] = (3, 14)

    @property
    def is_installable(self) -> bool:
        return sys.version_info[:2] <= self.newest_python

    @property
    def older_python(self) -> str:
        return "Install nmtflow with Python {}.{} or older.".format(*self.newest_python)

    def why_not(self, gpu: Gpu) -> str:
        """Return why this build cannot use a GPU, or nothing if no reason is known."""
        if platform.machine() == "aarch64" and not self.has_cuda_on_arm:
            return "it has no CUDA on aarch64"
        if gpu.capability and not self.oldest <= gpu.capability < self.first_too_new:
            return f"it has no kernels for compute capability {gpu.capability}"
        driver = gpu.driver.partition(".")[0]
        if driver.isdecimal() and int(driver) < self.least_driver:
            return f"it needs driver {self.least_driver}, and this GPU has {gpu.driver}"
        return ""


FOR_CPUS = "current"
BUILDS = {
    build.name: build
    for build in (  # In the order of preference.
        Build("most-gpus", "2.10.0", 7.0, 13.0, 525, has_cuda_on_arm=False),
        Build("older-gpus", "2.7.1", 5.0, 10.0, 525, has_cuda_on_arm=False, newest_python=(3, 13)),
        Build("current", "2.13.0", 7.5, inf, 580, has_cuda_on_arm=True),
    )
}


def best_for(gpus: Collection[Gpu]) -> Build:
    """Return the first of the builds that can use the most of these GPUs."""
    gpus = gpus or [Gpu("any")]
    builds = (build for build in BUILDS.values() if build.is_installable)
    return min(builds, key=lambda build: sum(bool(build.why_not(gpu)) for gpu in gpus))


def refuse_unless_installable(name: str) -> None:
    if (build := BUILDS.get(name)) and not build.is_installable:
        raise UserError(
            f"`trainer_env: {name}` is torch {build.torch}, which has no wheels for this Python.\n"
            f"{build.older_python}"
        )


def advice(gpus: Collection[Gpu]) -> str:
    """Return what to change when the torch in use cannot run on one of these GPUs."""
    best = best_for(gpus)
    if not any(best.why_not(gpu) for gpu in gpus):
        return f"Set `cluster.trainer_env: {best.name}`, without a `cluster.trainer_python`."
    if build := next((b for b in BUILDS.values() if not any(map(b.why_not, gpus))), None):
        return f"`{build.name}` would do, but has no wheels for this Python. {build.older_python}"
    return (
        "No torch that nmtflow installs will do. Choose other GPUs with `cluster.gpu_type` or "
        "`cluster.gpu.constraint`, or name a torch of your own in `cluster.trainer_python`."
    )
