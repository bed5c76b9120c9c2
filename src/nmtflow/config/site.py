"""Reads the site file, in which a user writes `cluster` keys once for all projects."""

from pathlib import Path
from typing import Any

from nmtflow.config.cluster import Cluster
from nmtflow.config.schema import Config
from nmtflow.config.syntax import read_yaml
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.locations import user_config

_NAMES = ("config.yaml", "config.yml")


def site_file() -> Path | None:
    """Return the path of the user's site file, or None if there is none.

    Raise an error for a file that its writer would expect to be read, but that would be ignored.
    """
    try:
        folder = user_config()
        files = sorted(path for path in folder.iterdir() if path.suffix in (".yaml", ".yml"))
    except (OSError, RuntimeError):  # A compute node may not see the home folder.
        return None
    ours = [path for path in files if path.name in _NAMES]
    if len(ours) > 1:
        raise UserError(f"{folder} has both {' and '.join(_NAMES)}.\nMerge them into the first.")
    if files and not ours:
        raise UserError(f"{files[0]} would not be read.\nRename it to {_NAMES[0]}, or move it.")
    return ours[0] if ours else None


def site_keys(path: Path) -> Any:
    """Return the `cluster` keys in a site file. The file may leave out the `cluster` heading."""
    written = read_yaml(path)
    if written is None:
        return {}
    if not isinstance(written, dict):
        raise UserError(f"{path} needs keys and values, such as `cluster: {{account: NAME}}`.")
    if "cluster" in written:
        misplaced = [key for key in written if key != "cluster"]
    else:
        misplaced = [key for key in written if key in Config.model_fields]
    for key in misplaced:
        advice = (
            "Indent it under `cluster`."
            if key in Cluster.model_fields
            else "A setting that can change a result belongs in a project's config.yaml."
        )
        raise UserError(f"{path} holds only `cluster` keys, and `{key}` is not under it.\n{advice}")
    keys = written.get("cluster", written)
    return {} if keys is None else keys
