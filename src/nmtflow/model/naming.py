"""The one way in which a user names a model: by its folder, or by its experiment."""

from collections.abc import Callable
from pathlib import Path

from nmtflow.errors import UserError
from nmtflow.model import layout
from nmtflow.paths import Output


def find_model(name: str, project_output: Callable[[], Output | None]) -> Path:
    """Return the folder that `name` stands for. A model folder of that very name wins.

    `project_output` gives the output of the project at hand, if there is one. It is called only for
    an experiment's name, so that a model folder translates without any config being read.
    """
    if "/" in name or Path(name, layout.MANIFEST).exists() or not (output := project_output()):
        return Path(name)
    if not (folder := Path(output.model(name))).is_dir():
        known = sorted(each.parent.name for each in folder.parent.glob(f"*/{layout.MANIFEST}"))
        raise UserError(
            f"`{name}` is not a model folder, and no experiment of that name has a model yet.\n"
            + (f"Name one of: {', '.join(known)}." if known else "`nmtflow status` shows the run.")
        )
    return folder
