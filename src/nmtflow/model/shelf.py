"""Keeps models and checkpoints through a re-run.

Snakemake deletes a rule's outputs before it runs again. So checkpoints are not declared as
outputs, and each file of `models/NAME/` has a hard link in `training/NAME/model/`. The step that
makes them stale moves both to `replaced/`.
"""

import os
import shutil
from dataclasses import dataclass
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import Self

from nmtflow import console
from nmtflow.files import publish
from nmtflow.model import layout

TRAINING = "training.json"
"""How the model was trained. Translating does not need it."""


@dataclass(frozen=True)
class Shelf:
    output: Path
    name: str

    @classmethod
    def of(cls, folder: Path) -> Self:
        """From the model's folder, or its training's."""
        return cls(folder.parents[1], folder.name)

    @property
    def model(self) -> Path:
        return self.output / "models" / self.name

    @property
    def training(self) -> Path:
        return self.output / "training" / self.name

    @property
    def kept(self) -> Path:
        return self.training / "model"

    def put(self, file: Path, name: str) -> None:
        """Move `file` into the model folder as `name`."""
        with publish(self.model / name) as draft:
            shutil.move(file, draft)
        self.keep(name)

    def keep(self, name: str) -> None:
        """Give a file of the model folder its second link."""
        with publish(self.kept / name) as draft:
            draft.unlink(missing_ok=True)
            try:
                os.link(self.model / name, draft)
            except OSError:  # Some cluster file systems have no hard links between folders.
                shutil.copyfile(self.model / name, draft)

    def keep_all(self) -> None:
        """Make good the links, which a user who clears out `training/` has removed."""
        for pattern in (*layout.FILES, layout.SEARCH, TRAINING, "scores.json", "*.hyp"):
            for file in self.model.glob(pattern):
                if not (self.kept / file.relative_to(self.model)).exists():
                    self.keep(str(file.relative_to(self.model)))

    def retire_model(self) -> None:
        if self.kept.is_dir():
            self._unpublish()
            self._move(self.kept, "model", "model")

    def retire_training(self) -> None:
        self._unpublish()
        if self.kept.is_dir() or any(self.training.glob("checkpoints/*")):
            self._move(self.training, "", "model and checkpoints")

    def _unpublish(self) -> None:
        for file in self.kept.rglob("*"):
            if file.is_file():
                (self.model / file.relative_to(self.kept)).unlink(missing_ok=True)

    def _move(self, folder: Path, inside: str, what: str) -> None:
        stem = f"{self.name}-{datetime.now():%Y%m%d-%H%M%S}"
        homes = (self.output / "replaced" / (f"{stem}-{n}" if n else stem) for n in count())
        home = next(home for home in homes if not home.exists())
        (home / inside).parent.mkdir(parents=True, exist_ok=True)
        shutil.move(folder, home / inside)
        console.tell(f"Moved the earlier {what} of {self.name} to {home}")
