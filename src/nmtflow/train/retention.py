"""Decides which checkpoints and snapshots a finished training still needs. It needs no torch.

It keeps what `export` chooses from, and all with which a raised `steps` gives the model of an
unbroken training: the last checkpoint, the best weights, and the snapshots of the last fifth.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import yaml

from nmtflow.runtime.files import read_json
from nmtflow.runtime.paths import TrainingFolder
from nmtflow.train import checkpoints
from nmtflow.train.record import FORMAT


@dataclass(frozen=True)
class FinishedTraining:
    folder: TrainingFolder
    last: int
    best: frozenset[int]
    """The updates that are the best now, or may be so once the training goes on."""
    averaged: list[int]
    wants_checkpoints: bool
    """Whether `keep_checkpoint` asks for more than the two that guard against damage."""

    @classmethod
    def of(cls, folder: TrainingFolder) -> Self | None:
        """Return None unless the folder's own files show that its training has finished."""
        try:
            record, options = read_json(folder.record), yaml.safe_load(folder.options.read_bytes())
            result, every = record["result"], int(options["valid_steps"])
            # A training that goes on forgets a validation that was made only because it ended.
            dev = [each for each in read_json(folder.progress)["dev"] if each["step"] % every == 0]
            lowest = min((each["loss"] for each in dev), default=0)
            best = {each["step"] for each in dev if each["loss"] == lowest}
            candidates = result["candidates"]
            wants_more = not 0 <= int(options["keep_checkpoint"]) <= 2
            best.update(candidates["best"])
            found = cls(folder, result["step"], frozenset(best), candidates["average"], wants_more)
            return found if record["format"] == FORMAT else None
        except (FileNotFoundError, LookupError, TypeError, ValueError, yaml.YAMLError):
            return None

    def _earlier(self, folder: Path, but: set[int]) -> list[Path]:
        """Leave later updates alone, which only a job that has gone on can have written."""
        updates = (n for n in checkpoints.updates_in(folder) if n < self.last and n not in but)
        return [checkpoints.path_in(folder, update) for update in updates]

    def spare_files(self) -> list[Path]:
        """Return the files without which nothing changes, even if the training goes on."""
        folder = self.folder
        spare = self._earlier(folder.snapshots, but={*self.best, *self.averaged})
        if not self.wants_checkpoints:
            spare += self._earlier(folder.checkpoints, but=set())
        means = (updates for updates in checkpoints.means_in(folder) if updates[-1] < self.last)
        spare += [checkpoints.mean_of(folder, updates) for updates in means]
        # They are what a damaged last checkpoint falls back on.
        last = checkpoints.path_in(folder.checkpoints, self.last)
        return spare if spare and checkpoints.is_intact(last) else []

    def averaged_files(self) -> list[Path]:
        """Return the snapshots that `export` does without, if it has their mean."""
        updates = (n for n in self.averaged if n < self.last and n not in self.best)
        paths = (checkpoints.path_in(self.folder.snapshots, update) for update in updates)
        return [path for path in paths if path.exists()]
