"""Where nmtflow's own files are, and where it keeps each user's."""

import os
import shlex
import sys
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parent

PROJECT_STATE = Path(".snakemake/nmtflow")
SNAKEFILES = ("Snakefile", "workflow/Snakefile")
SUBMISSIONS = PROJECT_STATE / "submissions"


def bundled(name: str) -> Path:
    """A top-level file or folder of the repository, which a wheel carries inside the package."""
    in_wheel = _PACKAGE / "bundled"
    return (in_wheel if in_wheel.is_dir() else _PACKAGE.parents[1]) / name


def user_cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "nmtflow"


def user_config() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config").absolute() / "nmtflow"


def user_state() -> Path:
    written = os.environ.get("XDG_STATE_HOME")
    return Path(written or Path.home() / ".local/state").absolute() / "nmtflow"


def expanded(written: str) -> Path:
    """A path from the config. Unlike Path's method, this leaves `~notes.tsv` alone."""
    return Path(os.path.expanduser(written))  # noqa: PTH111


def python_module(*words: str) -> str:
    """The shell command that runs one of our modules in this Python."""
    # -P, so that a project's own `tokenize.py` or `numpy.py` is not imported in place of ours.
    # -E, so that neither is the NumPy of a module that `cluster.setup` loads.
    needed = os.environ.keys() & {"PYTHONPATH", "PYTHONHOME"} and not sys.flags.ignore_environment
    flags = "-P" if needed else "-PE"
    return shlex.join([sys.executable, flags, "-m", *words])
