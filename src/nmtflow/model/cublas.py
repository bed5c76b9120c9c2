"""Loads CUDA 12's cuBLAS, which CTranslate2 needs on a GPU and seeks only on the library path."""

import ctypes
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from nmtflow.runtime.errors import UserError
from nmtflow.runtime.locations import user_cache

LIBRARY = "libcublas.so.12"
MISSING = (
    f"translating on a GPU needs CUDA 12's cuBLAS, and {LIBRARY} was not found.\n"
    "Load your site's module for CUDA 12, or install it with: "
    + shlex.join([sys.executable, "-m", "pip", "install", "nvidia-cublas-cu12"])
)
_IN_PACKAGE = "nvidia/cublas/lib"


def _places(environments: Iterable[Path]) -> Iterator[str | Path]:
    """Yield the library by its bare name, in this Python, and in the trainer's environments."""
    yield LIBRARY
    yield from (Path(folder, _IN_PACKAGE, LIBRARY) for folder in sys.path if folder)
    for folder in environments:
        yield from folder.glob(f"lib/*/site-packages/{_IN_PACKAGE}/{LIBRARY}")
    with suppress(ImportError, RuntimeError):  # The trainer's Python lacks platformdirs.
        yield from user_cache().glob(f"trainer-*/lib/*/site-packages/{_IN_PACKAGE}/{LIBRARY}")


def load(*environments: Path) -> None:
    """Load the library, so that CTranslate2 gets this copy when it asks for that name."""
    for place in _places(environments):
        with suppress(OSError):
            ctypes.CDLL(str(place), ctypes.RTLD_GLOBAL)
            return
    raise UserError(MISSING)


def is_installed(*environments: Path) -> bool:
    """Return whether a package has it. One that only a job's `setup` lines bring is not seen."""
    return any(Path(place).exists() for place in _places(environments))
