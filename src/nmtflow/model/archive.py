"""Keeps models and checkpoints through a re-run.

Snakemake deletes a rule's outputs before it runs again. So checkpoints are not declared as
outputs, and each file of `models/NAME/` has a hard link in `training/NAME/model/`. The step that
makes them stale moves both to `replaced/`.
"""

import filecmp
import os
import shutil
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Self

from nmtflow.model import layout
from nmtflow.runtime import console
from nmtflow.runtime.files import publish
from nmtflow.runtime.paths import Output, TrainingFolder


def _link(file: str | Path, new: str | Path) -> None:
    try:
        os.link(file, new)
    except OSError:  # Some cluster file systems have no hard links between folders.
        shutil.copyfile(file, new)


def save_edited(path: Path, output: Output) -> None:
    """Copy a result that the user has changed to `replaced/`, since it is about to be made anew."""
    date = datetime.fromtimestamp(path.stat().st_mtime)
    saved = output.replaced / f"yours-{date:%Y%m%d-%H%M%S}" / os.path.relpath(path, output.root)
    saved.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy2(path, saved)
    console.warn(f"{path} has been changed, and will be made again. It is saved as {saved}")


class ModelArchive:
    """Links the files of one model, and moves them to `replaced/` when they become stale."""

    def __init__(self, output: Output, name: str) -> None:
        self.output, self.name = output, name
        self.model = Path(output.model(name))
        self.training = output.training(name)
        self.kept = self.training.kept_model

    @classmethod
    def of(cls, folder: Path) -> Self:
        """Return the archive of the model that has this model folder or training folder."""
        return cls(Output.around(folder), folder.name)

    def put(self, file: Path, name: str) -> None:
        """Move `file` into the model folder as `name`."""
        with publish(self.model / name) as draft:
            shutil.move(file, draft)
        self.keep(name)

    def keep(self, name: str) -> None:
        """Give a file of the model folder its second link."""
        with publish(self.kept / name) as draft:
            draft.unlink(missing_ok=True)
            _link(self.model / name, draft)

    def take_over(self, other: TrainingFolder) -> None:
        """Link the checkpoints of the same training under another name, which keeps its own."""
        left_out = shutil.ignore_patterns(other.kept_model.name, Path(other.trained).name, "*.log")
        shutil.copytree(
            other.root, self.training.root, ignore=left_out, copy_function=_link, dirs_exist_ok=True
        )

    def keep_all(self) -> None:
        """Make the links again, in case the user has cleared `training/` or swapped the model."""
        files = (file for pattern in layout.patterns() for file in self.model.glob(pattern))
        names = [str(file.relative_to(self.model)) for file in files]
        linked = (name for name in names if (self.kept / name).exists())
        if not all(filecmp.cmp(self.model / name, self.kept / name) for name in linked):
            self._move(self.kept, "model", "model")
        for name in names:
            if not (self.kept / name).exists():
                self.keep(name)

    def keep_log(self, log: Path) -> None:
        """Save a training's log before a job that only reuses the training replaces it."""
        saved = self.training.root / "train.log"
        if log.exists() and log.stat().st_size > (saved.stat().st_size if saved.exists() else 0):
            shutil.copyfile(log, saved)

    def retire_model(self) -> None:
        """Move the model to `replaced/`, and leave its checkpoints."""
        if self.kept.is_dir():
            self._unpublish()
            self._move(self.kept, "model", "model")

    def retire_training(self) -> None:
        """Move the model and its checkpoints to `replaced/`."""
        self._unpublish()
        if self.kept.is_dir() or any(self.training.checkpoints.glob("*")):
            self._move(self.training.root, "", "model and checkpoints")

    def _unpublish(self) -> None:
        for file in self.kept.rglob("*"):
            if file.is_file():
                (self.model / file.relative_to(self.kept)).unlink(missing_ok=True)

    def _move(self, folder: Path, inside: str, what: str) -> None:
        stem = f"{self.name}-{datetime.now():%Y%m%d-%H%M%S}"
        homes = (self.output.replaced / (f"{stem}-{n}" if n else stem) for n in count())
        home = next(home for home in homes if not home.exists())
        (home / inside).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(folder, home / inside)
        console.tell(f"Moved the earlier {what} of {self.name} to {home}")
