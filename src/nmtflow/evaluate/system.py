"""What the `compare` step is told of one system."""

from collections.abc import Collection
from itertools import compress
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from nmtflow.model.layout import ScoredSet


def by_direction(sets: Collection[ScoredSet]) -> list[list[ScoredSet]]:
    found: dict[tuple[str, str], list[ScoredSet]] = {}
    for each in sets:
        found.setdefault(each.direction, []).append(each)
    return list(found.values())


class System(BaseModel):
    """The runs that differ only in their seed, or translations made elsewhere, in one direction."""

    name: str
    sets: list[ScoredSet]
    folders: list[Path]
    trainings: list[str] = []
    """The training of each run, if it was trained here."""

    def without(self, folders: Collection[Path]) -> Self:
        """Return the system without the runs in these folders."""
        kept = [each not in folders for each in self.folders]
        left, trainings = list(compress(self.folders, kept)), list(compress(self.trainings, kept))
        return self.model_copy(update={"folders": left, "trainings": trainings})
