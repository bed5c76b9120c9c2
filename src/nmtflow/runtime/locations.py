"""Finds the files that come with nmtflow, and the folders where it keeps each user's files.

Every step imports this module, also in the trainer's Python, which lacks platformdirs. So that
library is imported only where it is called.
"""

import os
import shlex
import sys
from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]

PROJECT_STATE = Path(".snakemake/nmtflow")
SNAKEFILES = ("Snakefile", "workflow/Snakefile")
SUBMISSIONS = PROJECT_STATE / "submissions"


def bundled(name: str) -> Path:
    """Return a top-level file or folder of the repository, which a wheel has inside the package."""
    in_wheel = _PACKAGE / "bundled"
    return (in_wheel if in_wheel.is_dir() else _PACKAGE.parents[1]) / name


def user_cache() -> Path:
    """Return `$XDG_CACHE_HOME/nmtflow`, by default `~/.cache/nmtflow`."""
    from platformdirs import user_cache_path

    return user_cache_path("nmtflow")


def user_config() -> Path:
    """Return `$XDG_CONFIG_HOME/nmtflow`, by default `~/.config/nmtflow`."""
    from platformdirs import user_config_path

    return user_config_path("nmtflow")


def user_state() -> Path:
    """Return `$XDG_STATE_HOME/nmtflow`, by default `~/.local/state/nmtflow`."""
    from platformdirs import user_state_path

    return user_state_path("nmtflow")


def expanded(written: str) -> Path:
    """Return a config's path with `~` expanded. Unlike Path's method, leave `~notes.tsv` alone."""
    return Path(os.path.expanduser(written))  # noqa: PTH111


def python_module(*words: str) -> str:
    """Return the shell command that runs one of our modules in this Python."""
    # -P, so that a project's own `tokenize.py` or `numpy.py` is not imported in place of ours.
    # -E, so that neither is the NumPy of a module that `cluster.setup` loads.
    needed = os.environ.keys() & {"PYTHONPATH", "PYTHONHOME"} and not sys.flags.ignore_environment
    flags = "-P" if needed else "-PE"
    return shlex.join([sys.executable, flags, "-m", *words])
