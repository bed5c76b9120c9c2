"""The one way in which a user names a model: by its folder, or by its experiment."""

from collections.abc import Callable
from pathlib import Path

from nmtflow.model import layout
from nmtflow.runtime.paths import Output


def find_model(name: str, project_output: Callable[[], Output | None]) -> Path:
    """Return the folder that `name` stands for. A model folder of that very name wins.

    `project_output` gives the output of the project at hand, if there is one. It is called only for
    an experiment's name, so that a model folder translates without any config being read.
    """
    if "/" in name or Path(name, layout.MANIFEST).exists() or not (output := project_output()):
        return Path(name)
    return Path(output.model(name))


def experiment_name(folder: Path, output: Output) -> str | None:
    """Return the name of the experiment whose model this folder is, or would be."""
    return folder.name if folder.parent.resolve() == Path(output.models).resolve() else None
