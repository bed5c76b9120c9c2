"""Writes, checks and prunes the checkpoints and snapshots of a training.

A checkpoint has all that is needed to resume, and may be written at any moment. A snapshot has only
the weights, for `export` to choose from, and is taken at updates that do not depend on the clock.
Both are in the backend's own format, so its toolkit can read them.
"""

import errno
import os
import re
import zipfile
from pathlib import Path
from typing import Any

from nmtflow.runtime import console
from nmtflow.runtime.files import publish
from nmtflow.runtime.paths import TrainingFolder
from nmtflow.train.settings import TrainingSettings
from nmtflow.train.state import TrainerState, first_averaged, is_snapshot_update

FORMAT = 1


def save(content: dict[str, Any], path: Path) -> None:
    """Write a checkpoint or a snapshot atomically."""
    import torch  # The plan uses the rest of this module, in a Python without torch.

    # If torch is given a name in place of a file, it hides a full disk.
    with publish(path) as draft, draft.open("wb") as file:
        try:
            torch.save(content, file)
        except RuntimeError as error:
            raise error.__context__ or error from None
        file.flush()
        os.fsync(file.fileno())  # Else a node that crashes can leave the name without the content.


def is_intact(path: Path) -> bool:
    """Return whether the file exists and matches its checksums, which torch never verifies."""
    try:
        with zipfile.ZipFile(path) as archive:
            return archive.testzip() is None
    except OSError as error:
        # Any other error may be a disk that is away for a moment, which damages nothing.
        if error.errno not in (errno.EINVAL, errno.ENOENT):
            raise
        return False
    except Exception:  # A damaged header can raise nearly anything.
        return False


def path_in(folder: Path, update: int) -> Path:
    """Return the file of an update in a folder of checkpoints or of snapshots."""
    return folder / f"model_step_{update}.pt"


def mean_of(folder: TrainingFolder, updates: list[int]) -> Path:
    """Return the file that has the mean of these snapshots, once a clean has replaced them."""
    return folder.snapshots / f"mean_of_{'_'.join(map(str, updates))}.pt"


def means_in(folder: TrainingFolder) -> list[list[int]]:
    """Return the updates behind each such mean."""
    names = (re.fullmatch(r"mean_of((?:_\d+)+)\.pt", p.name) for p in folder.snapshots.glob("*"))
    return [list(map(int, name[1].split("_")[1:])) for name in names if name]


def files_to_average(folder: TrainingFolder, updates: list[int]) -> list[Path]:
    if (mean := mean_of(folder, updates)).exists():
        return [mean]
    return [path_in(folder.snapshots, update) for update in updates]


def updates_in(folder: Path) -> list[int]:
    names = (path.stem.removeprefix("model_step_") for path in folder.glob("*.pt"))
    return sorted(int(name) for name in names if name.isdecimal())


def latest_intact(folder: TrainingFolder) -> int:
    """Return the update of the newest undamaged checkpoint, or 0 if there is none."""
    for update in reversed(updates_in(folder.checkpoints)):
        path = path_in(folder.checkpoints, update)
        if is_intact(path):
            return update
        console.warn(f"{path} is damaged, so training goes on from an earlier step.")
        path.rename(path.with_suffix(".damaged"))
    return 0


def roll_back(folder: TrainingFolder, update: int, verify: bool) -> None:
    """Remove what a killed job left after `update`, and with `verify` any damaged snapshot."""
    for taken in updates_in(folder.snapshots):
        path = path_in(folder.snapshots, taken)
        if taken > update or (verify and not is_intact(path)):
            path.unlink()
    for path in (mean_of(folder, updates) for updates in means_in(folder)) if verify else ():
        if not is_intact(path):
            path.unlink()
    for kind in (folder.checkpoints, folder.snapshots):
        for draft in kind.glob(".*.partial"):
            draft.unlink()


def prune(folder: TrainingFolder, state: TrainerState, keep: int) -> None:
    """Delete old files, but keep two checkpoints and the snapshots that either would need."""
    updates, best = updates_in(folder.checkpoints), state.best_updates()
    for update in updates[: -max(2, keep)] if keep >= 0 else []:
        path_in(folder.checkpoints, update).unlink()
    fallback = updates[-2:][0]
    needed = [update for update in best if update < fallback][-1:] + best[-1:]
    for update in updates_in(folder.snapshots):
        if update < first_averaged(fallback) and update not in needed:
            path_in(folder.snapshots, update).unlink()


def export_candidates(
    folder: TrainingFolder, state: TrainerState, settings: TrainingSettings
) -> dict[str, list[int]]:
    """Return the snapshots of each model that `export` may choose: the best, and the average."""
    taken, last = updates_in(folder.snapshots), state.step
    late = (n for n in taken if first_averaged(last) <= n < last)
    spaced = [n for n in late if is_snapshot_update(n, settings)]
    best = [update for update in state.best_updates() if update in taken]
    # A training that stopped early ends where it did, however far `steps` is raised.
    as_before = (updates for updates in means_in(folder) if updates[-1] == last)
    return {"best": best[-1:] or [last], "average": next(as_before, [*spaced, last])}
