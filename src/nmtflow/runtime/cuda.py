"""What is known of NVIDIA's GPUs, the builds of torch for them, and what trials found on them.

A trial writes its verdict inside its project, since a job may be unable to write to the home
folder. The verdicts are then copied there, so that a site is not asked the same question twice.
"""

import json
import os
import platform
import re
import subprocess
import sys
from collections.abc import Collection
from contextlib import suppress
from dataclasses import asdict, dataclass
from math import inf
from pathlib import Path
from typing import Any, Literal, Self

from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, read_json, write_note
from nmtflow.runtime.locations import user_state

# Each card's compute capability, and what finds it in a name. The first that matches counts.
_CARDS = {
    "B200": (10.0, r"g?b[123]00"),
    "RTX 5090": (12.0, r"50[6-9]0|pro.?6000"),
    "H200": (9.0, r"g?h200"),
    "H100": (9.0, r"h[18]00|hopper"),
    "L40": (8.9, r"l40|6000.?ada"),
    "RTX 4090": (8.9, r"40[6-9]0"),
    "L4": (8.9, r"l4"),
    "A100": (8.0, r"a[18]00"),
    "A30": (8.0, r"a30"),
    "A40": (8.6, r"a40|a[56]000"),
    "A10": (8.6, r"a10|a4000"),
    "RTX 3090": (8.6, r"30[6-9]0"),
    "RTX 2080": (7.5, r"20[678]0|rtx.?[68]000|titan.?rtx"),
    "T4": (7.5, r"t4"),
    "V100": (7.0, r"v100|titan.?v|volta"),
    "P100": (6.0, r"p100|pascal"),
    "GTX 1080": (6.1, r"10[678]0|p40|titan.?x"),
    "K80": (3.7, r"k[248]0|kepler"),
}
_MAKER = "nvidia|tesla|geforce|quadro|gpu|[rg]tx"
_SECONDS_FOR_AN_ANSWER = 30

FOR_CPUS = "current"

FORMAT = 1
_DAMAGE = (OSError, ValueError, TypeError, KeyError, AttributeError)

Result = Literal["passed", "torch", "memory", "unclear"]
"""With `torch`, that cannot use the GPU. With `memory`, the batch does not fit."""


def card_in(name: str) -> str | None:
    """Return the card that a name stands for, such as `A100` for `nvidia_a100-sxm4-80gb`."""
    for card, (_, pattern) in _CARDS.items():
        # Not inside another word or number: the features `ext4` and `mem4090` name no card.
        if re.search(rf"(^|[\W_]|{_MAKER})({pattern})(?!\d)", name, re.IGNORECASE):
            return card
    return None


@dataclass(frozen=True, order=True)
class Gpu:
    """What is known of a GPU. A figure that is not known is 0, and such a text is empty."""

    name: str
    memory_mb: int = 0
    capability: float = 0
    """Its compute capability, which decides the kernels that it can run."""
    driver: str = ""


def named(name: str, memory_mb: int = 0, driver: str = "") -> Gpu:
    """Return a GPU with the compute capability that its name implies."""
    card = card_in(name)
    return Gpu(name, memory_mb, _CARDS[card][0] if card else 0, driver)


def _query(*fields: str) -> list[list[str]]:
    command = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
    with suppress(OSError, subprocess.SubprocessError):
        done = subprocess.run(
            command, capture_output=True, text=True, timeout=_SECONDS_FOR_AN_ANSWER, check=True
        )
        rows = (line.split(", ") for line in done.stdout.splitlines())
        return [row for row in rows if len(row) == len(fields)]
    return []


def on_this_machine() -> list[Gpu]:
    """Return the GPUs that a process here may use. There are none without `nvidia-smi`."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return []
    fields = ("name", "memory.total", "driver_version")
    found = []
    # An old driver refuses the whole query if it has the last field.
    for name, memory, driver, *more in _query(*fields, "compute_cap") or _query(*fields):
        memory_mb = int(memory) if memory.isdecimal() else 0
        stated = re.fullmatch(r"\d+\.\d+", "".join(more))
        capability = float(stated[0]) if stated else named(name).capability
        found.append(Gpu(name, memory_mb, capability, driver))
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    return [gpu for number, gpu in enumerate(found) if str(number) in visible] or found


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


@dataclass(frozen=True)
class Question:
    """A trial asks whether a torch can train a model of some size in some place."""

    place: str
    """A digest of the cluster, and of the partition and the keys that select its GPUs."""
    software: str
    """A digest of the environment, and of the options that change the memory but are no size."""
    sizes: dict[str, int]
    """The figures of the model and its batch. The memory grows with each."""

    def covers(self, other: Self) -> bool:
        """Return whether a trial that passes this question answers the other too."""
        alike = (self.place, self.software) == (other.place, other.software)
        return alike and all(size <= self.sizes.get(name, 0) for name, size in other.sizes.items())


@dataclass(frozen=True)
class Verdict:
    """What one trial found."""

    question: Question
    result: Result
    message: str
    """Unless it passed, this says what went wrong and what to change."""
    gpu: Gpu | None
    ended: float
    """In seconds since 1970."""

    @property
    def stops_training(self) -> bool:
        return self.result in ("torch", "memory")

    def write(self, path: Path) -> None:
        write_note(path, json.dumps({"format": FORMAT, **asdict(self)}, indent=2))


def _parsed(stored: dict[str, Any]) -> Verdict:
    asked, gpu = stored["question"], stored["gpu"]
    sizes = {name: int(size) for name, size in asked["sizes"].items()}
    if gpu:
        figures = int(gpu["memory_mb"]), float(gpu["capability"])
        gpu = Gpu(str(gpu["name"]), *figures, str(gpu["driver"]))
    question = Question(asked["place"], asked["software"], sizes)
    return Verdict(question, stored["result"], stored["message"], gpu, float(stored["ended"]))


def read_verdict(path: Path) -> Verdict | None:
    """Return the verdict in a file, or None if it is missing, damaged or in another format."""
    with suppress(*_DAMAGE):
        if (stored := read_json(path))["format"] == FORMAT:
            return _parsed(stored)
    return None


def _read_all(folder: Path | None) -> list[Verdict]:
    """Return the verdicts in a project's folder, or with None those of all the user's projects."""
    with suppress(OSError, RuntimeError):  # The latter if the user has no home.
        files = (folder or user_state() / "gpus").glob("*.json")
        return list(filter(None, map(read_verdict, files)))
    return []


def share_verdicts(folder: Path) -> None:
    """Make a project's verdicts known to the user's other projects. This never raises."""
    for verdict in _read_all(folder):
        with suppress(OSError, RuntimeError):
            if not (path := user_state() / "gpus" / f"{digest(asdict(verdict))}.json").exists():
                verdict.write(path)


def known_verdicts(folder: Path) -> list[Verdict]:
    """Return the verdicts of this project and of the user's others, the oldest first."""
    return sorted([*_read_all(None), *_read_all(folder)], key=lambda verdict: verdict.ended)
