"""What the `compare` step is told of one system."""

from collections.abc import Collection
from itertools import compress
from pathlib import Path
from typing import Self

from pydantic import BaseModel


class System(BaseModel):
    """A system is the runs that differ only in their seed, or translations made elsewhere."""

    name: str
    target: str
    folders: list[Path]
    trainings: list[str] = []
    """The training of each run, if it was trained here."""
    sets: list[str] | None = None
    """The sets that it has translated, if that is not all of them."""

    def without(self, folders: Collection[Path]) -> Self:
        """Return the system without the runs in these folders."""
        kept = [each not in folders for each in self.folders]
        left, trainings = list(compress(self.folders, kept)), list(compress(self.trainings, kept))
        return self.model_copy(update={"folders": left, "trainings": trainings})
