"""What the `report` step is told of the run. All else it reads from the run's files."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from nmtflow.evaluate.marks import Marks
from nmtflow.model import layout
from nmtflow.runtime.files import read_json


class ExternalRun(BaseModel):
    """The translations of one of `systems`."""

    name: str
    source: str
    target: str
    folder: Path

    @cached_property
    def scores(self) -> dict[str, dict[str, Any]]:
        return dict(read_json(self.folder / layout.SCORES))


class ReportedModel(BaseModel):
    name: str
    source: str
    target: str
    settings: dict[str, Any]
    """All its resolved settings, nested as in config.yaml."""
    changes: dict[str, Any]
    """What the user has set differently for it than at the top level."""
    trained_as: str
    folder: Path
    stats: Path
    filtered: Path
    mixture: list[Path] = []
    """The file that says how its corpora were mixed, if they were."""
    system: str = ""
    """The name that it shares with the runs that differ from it only in their seed, if any do."""
    added: list[str] = []
    """The extra tests that its split did without."""
    needs: list[str] = []
    """The experiments that made its parent and its corpora."""
    pinned: dict[str, str] = {}
    """The exact name of each other model that it uses, by `KEY VALUE` as its config has it."""

    @cached_property
    def scores(self) -> dict[str, dict[str, Any]]:
        return dict(read_json(self.folder / layout.SCORES))

    @property
    def marks(self) -> list[Marks]:
        return [Marks(self.name, name, [own]) for name, own in self.scores.items()]

    @property
    def seed(self) -> int:
        return int(self.settings["train"]["seed"])

    @cached_property
    def training(self) -> dict[str, Any]:
        path = self.folder / layout.TRAINING
        return dict(read_json(path)) if path.exists() else {}

    @cached_property
    def parts(self) -> list[dict[str, Any]]:
        """What each item of `corpora` gave to an epoch, or nothing if all pairs counted alike."""
        return [part for path in self.mixture for part in read_json(path)["corpora"]]

    @property
    def megabytes(self) -> float:
        """The size of the weights that translate."""
        return (self.folder / layout.CTRANSLATE2 / "model.bin").stat().st_size / 1e6

    @cached_property
    def lines_per_second(self) -> float | None:
        """How fast one CPU translated the held-out sets, if that is recorded."""
        if not (path := self.folder / layout.SPEED).exists():
            return None
        speed = read_json(path)
        return float(speed["lines"] / max(speed["cpu_seconds"], 0.001))

    @cached_property
    def filtering(self) -> dict[str, Any]:
        """What the length filter did, or nothing for a model that is scored as it is."""
        return dict(read_json(self.filtered).get("train", {}))

    @property
    def warnings(self) -> list[str]:
        return list(read_json(self.filtered).get("warnings", []))


class CorpusFile(BaseModel):
    path: Path
    content: str | None
    """Its XXH3 when the run was started."""
    url: str | None = None


Run = ReportedModel | ExternalRun
_Grouped = TypeVar("_Grouped")


def grouped(models: Iterable[_Grouped], field: str) -> list[list[_Grouped]]:
    """Group the models that agree in one field, and keep their order."""
    groups: dict[str, list[_Grouped]] = {}
    for model in models:
        groups.setdefault(repr(getattr(model, field)), []).append(model)
    return list(groups.values())
