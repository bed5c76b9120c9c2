"""Imports the code of a job without the cost of garbage collection."""

import gc
from pkgutil import resolve_name
from typing import Any


def load(name: str) -> Any:
    """Return the function or class `MODULE:NAME` of the package `nmtflow`.

    Importing makes many objects and no garbage. Searching them takes up to half of the time that
    torch needs to start, and again at the exit, so the collector is told to leave them alone.
    """
    gc.disable()
    try:
        return resolve_name(f"nmtflow.{name}")
    finally:
        gc.freeze()
        gc.enable()
