"""Builds the trainer's environment, and those on top of it, once for all of a user's projects."""

import os
import platform
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Protocol, Self, TextIO

from filelock import Timeout

from nmtflow.runtime import console
from nmtflow.runtime.cuda import FOR_CPUS, refuse_unless_installable
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, lock, write_text
from nmtflow.runtime.locations import bundled, expanded, user_cache

_LOOK_EVERY_SECONDS = 0.5

_TRAIN = Path(__file__).parents[1] / "train"
ENTRY = _TRAIN / "entry.py"
_STANDALONE = _TRAIN / "backends" / "opennmt" / "standalone.py"
_WORK_AROUNDS = "nmtflow_opennmt"
_READY = "nmtflow-ready"
_PACKAGES = "lib/python{}.{}/site-packages".format(*sys.version_info)
_LOG_LINES_SHOWN = 8
COMET = "comet"
"""What `for_backend` takes to give the environment of the metric COMET."""


def call_showing_progress(command: Sequence[str], log: TextIO, variables: Mapping[str, str]) -> int:
    """Return the exit status. What moves is the bytes written, since pip unpacks in silence."""
    import psutil  # The trainer's environment lacks it.

    written = 0
    with (
        subprocess.Popen(command, stdout=log, stderr=log, env=variables) as process,
        console.progress("downloading and unpacking", None, "bytes") as advance,
    ):
        while True:
            with suppress(subprocess.TimeoutExpired):
                return process.wait(_LOOK_EVERY_SECONDS)
            before = written
            with suppress(psutil.Error, AttributeError):  # Some kernels do not count them.
                written = psutil.Process(process.pid).io_counters().write_chars
            advance(written - before)


class EnvironmentKeys(Protocol):
    """The keys of the config's `cluster` section that choose an environment."""

    @property
    def trainer_python(self) -> str | None: ...
    @property
    def trainer_env(self) -> str: ...
    @property
    def env_dir(self) -> str | None: ...


@dataclass(frozen=True)
class _Kind:
    """How one kind of environment is installed, and what messages say of it."""

    title: str = "the trainer's environment"
    purpose: str = "train"
    needs: str = "the trainer"
    download: str = "up to 4 GB"
    disk: str = "12 GB"
    venv_options: tuple[str, ...] = ()
    pip_options: tuple[str, ...] = ()


_KINDS = {
    None: _Kind(),
    "huggingface": _Kind(download="about 40 MB"),
    # It uses the pip of its base. Its self-test compiles the few modules that scoring imports.
    COMET: _Kind(
        title="COMET's environment",
        purpose="score with COMET",
        needs="torch",
        download="about 90 MB",
        disk="1 GB",
        venv_options=("--without-pip",),
        pip_options=("--no-deps", "--no-compile"),
    ),
}


def _pins(path: Path) -> list[str]:
    """Return the requirements for this Python in a file and in those that it includes."""
    from packaging.markers import Marker

    pins = []
    for line in path.read_text(encoding="utf-8").splitlines():
        if line.startswith("-r "):
            pins += _pins(path.with_name(line.removeprefix("-r ")))
        elif line and not line.startswith("#"):
            pin, _, marker = line.partition(";")
            pins += [pin] if not marker or Marker(marker).evaluate() else []
    return pins


@dataclass(frozen=True)
class Environment:
    """A Python that has torch. The commands of queued jobs hold these fields, as JSON."""

    python: Path
    requirements: Path | None = None
    """The file of pins to install, or None for a `trainer_python`, which is never built."""
    downloads: Path | None = None
    """The folder for pip's cache, or None for pip's own choice."""
    backend: str | None = None
    """The backend or the metric that it is for, if that needs packages beside those of `base`."""
    base: "Environment | None" = None
    """The environment whose packages it sees too, so that torch is installed only once."""

    @classmethod
    def chosen_by(cls, cluster: EnvironmentKeys, automatic: str = FOR_CPUS) -> Self:
        """Return the environment that the config's `cluster` section asks for, built or not.

        `automatic` names the build that `trainer_env: auto` stands for.
        """
        if cluster.trainer_python:
            named = expanded(cluster.trainer_python)
            # As a Path, `./python` has lost its `./`, and would be looked for on PATH.
            return cls(Path(shutil.which(cluster.trainer_python) or named).absolute())
        home = expanded(cluster.env_dir).absolute() if cluster.env_dir else user_cache()
        build = automatic if cluster.trainer_env == "auto" else cluster.trainer_env
        requirements = bundled("envs") / f"trainer-{build}.txt"
        # New pins get a new folder, so that an upgrade leaves running jobs their environment.
        contents = [_pins(requirements), _pins(requirements.with_name("opennmt.txt"))]
        version = digest([contents, sys.version_info[:2], platform.machine()])[:8]
        folder = home / f"trainer-{build}-{version}"
        downloads = home / "downloads" if cluster.env_dir else None
        return cls(folder / "bin" / "python", requirements, downloads)

    def for_backend(self, backend: str) -> Self:
        """Return an environment that adds the packages in `envs/BACKEND.txt` to this one."""
        if not self.requirements:
            return replace(self, backend=backend)
        requirements = self.requirements.with_name(f"{backend}.txt")
        version = digest([self.folder.name, _pins(requirements)])[:8]
        python = self.folder.with_name(f"{backend}-{version}") / "bin" / "python"
        return type(self)(python, requirements, self.downloads, backend, self)

    @property
    def _kind(self) -> _Kind:
        return _KINDS[self.backend]

    @property
    def _self_test(self) -> list[str]:
        return [str(self.python), str(ENTRY), *filter(None, [self.backend])]

    @property
    def folder(self) -> Path:
        return self.python.parent.parent

    @property
    def has_cuda(self) -> bool:
        """Whether its torch is built for CUDA, as pip's is unless it is told otherwise."""
        found = list(self.folder.glob("lib/*/site-packages/torch/lib"))
        return not found or (found[0] / "libtorch_cuda.so").exists()

    def ensure(self) -> None:
        """Make sure that `python` can do its work. This writes nothing if all is in place."""
        if self.base:
            self.base.ensure()
        if self.requirements is None:
            self._check_users_own()
        elif not self._ready():
            try:
                self._build_once(self.requirements)
            except OSError as error:
                raise UserError(
                    f"cannot build {self._kind.title}: {error}.\nSet `cluster.env_dir` to a folder "
                    f"that you can write to, with {self._kind.disk} free."
                ) from None

    def _ready(self) -> bool:
        start_up = "base.pth" if self.base else f"{_WORK_AROUNDS}.pth"
        needed = self.folder / _READY, self.python, self.folder / _PACKAGES / start_up
        return all(path.exists() for path in needed)

    def _check_users_own(self) -> None:
        try:
            probe = subprocess.run(self._self_test, capture_output=True, text=True)
        except OSError as error:
            cause = error.strerror
        else:
            if probe.returncode == 0:
                return
            cause = (probe.stderr.strip().splitlines() or ["it failed"])[-1]
        more = f" and {bundled('envs') / self.backend}.txt" if self.backend else ""
        raise UserError(
            f"cluster.trainer_python: {self.python} cannot {self._kind.purpose}: {cause}.\n"
            f"Name a Python that has {self._kind.needs}{more}, or remove the key and nmtflow "
            "builds one."
        )

    def _build_once(self, requirements: Path) -> None:
        """Build under a lock, since several runs may need the environment at once."""
        build_lock = lock(self.folder)
        try:
            held = build_lock.acquire(blocking=False)
        except Timeout:
            console.tell(f"Waiting for another run to finish building {self.folder}")
            held = build_lock.acquire()
        with held:
            if not self._ready():
                self._build(requirements)

    def _build(self, requirements: Path) -> None:
        log, kind = Path(f"{self.folder}.log"), self._kind
        refuse_unless_installable(requirements.stem.removeprefix("trainer-"))
        console.tell(
            f"Building {kind.title} in {self.folder}\n"
            f"This happens once, and downloads {kind.download}. Its log is {log}"
        )
        if self.folder.exists():
            shutil.rmtree(self.folder)
        install = [str(self.python), "-m", "pip", "install", "--no-input", "--requirement"]
        commands = [
            [sys.executable, "-m", "venv", *kind.venv_options, str(self.folder)],
            [*install, str(requirements), *kind.pip_options],
        ]
        packages = self.folder / _PACKAGES
        if self.base:
            write_text(packages / "base.pth", f"{self.base.folder / _PACKAGES}\n")
        else:
            # With these, OpenNMT-py's own commands work there. Our jobs do without them.
            write_text(packages / f"{_WORK_AROUNDS}.py", _STANDALONE.read_text(encoding="utf-8"))
            start_up = f"import {_WORK_AROUNDS}; {_WORK_AROUNDS}.before_importing()\n"
            write_text(packages / f"{_WORK_AROUNDS}.pth", start_up)
            commands.append([*install, str(requirements.with_name("opennmt.txt")), "--no-deps"])
        commands.append(self._self_test)
        # pip unpacks gigabytes into TMPDIR, and a login node's /tmp is small.
        with log.open("w") as output, TemporaryDirectory(dir=self.folder.parent) as scratch:
            variables = self.variables() | {"TMPDIR": scratch, "PYTHONDONTWRITEBYTECODE": ""}
            if self.downloads:
                variables["PIP_CACHE_DIR"] = str(self.downloads)
            for command in commands:
                if call_showing_progress(command, output, variables):
                    end = log.read_text(errors="replace").splitlines()[-_LOG_LINES_SHOWN:]
                    raise UserError(
                        f"building {kind.title} failed at: {shlex.join(command)}\n"
                        + "".join(f"  {line}\n" for line in end)
                        + f"It needs the network and {kind.disk} free (`cluster.env_dir` moves "
                        "it). Run again to start it afresh."
                    )
        write_text(self.folder / _READY, "")

    def variables(self) -> dict[str, str]:
        """Return the environment variables to run `python` with.

        One that nmtflow built gets no PYTHONPATH, because a site's modules put their own NumPy and
        torch there, ahead of our pins.
        """
        ours = self.requirements is not None
        return {k: v for k, v in os.environ.items() if not (ours and k == "PYTHONPATH")}
