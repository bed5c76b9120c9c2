"""What the `report` step is told of the run. All else it reads from the run's files."""

from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar, cast

from pydantic import BaseModel, JsonValue

from nmtflow.model import layout
from nmtflow.runtime.files import read_json


class OutsideRun(BaseModel):
    """The translations of one of `systems`."""

    name: str
    source: str
    target: str
    folder: Path

    @cached_property
    def scores(self) -> dict[str, dict[str, Any]]:
        return dict(read_json(self.folder / layout.SCORES))

    @property
    def warnings(self) -> list[str]:
        return list(read_json(self.folder / layout.SYSTEM)["warnings"])


class ReportedModel(BaseModel):
    name: str
    source: str
    target: str
    changes: dict[str, JsonValue]
    """How its config differs from the top level, nested as in config.yaml."""
    trained_as: str
    folder: Path
    stats: Path
    filtered: Path
    mixture: list[Path] = []
    """The file that says how its corpora were mixed, if they were."""
    system: str = ""
    """The name that it shares with the runs that differ from it only in their seed, if any do."""

    @cached_property
    def scores(self) -> dict[str, dict[str, Any]]:
        return dict(read_json(self.folder / layout.SCORES))

    @property
    def seed(self) -> int | None:
        """Its `train.seed`, unless that is the top level's."""
        train = self.changes.get("train")
        return cast(int | None, train.get("seed")) if isinstance(train, dict) else None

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
        """How fast one CPU translated the held-out sets. The first release did not record it."""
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


class Provenance(BaseModel):
    """What each model was made from."""

    added: dict[str, list[str]] = {}
    """The extra tests that each model's split did without."""
    needs: dict[str, list[str]] = {}
    """The experiments that made each model's parent and its corpora."""
    pinned: dict[str, dict[str, str]] = {}
    """For each model: the exact name of each other model, by `KEY VALUE` as its config has it."""
    hardware: dict[str, dict[str, Any]] = {}
    """Each model's keys for GPUs. The schedule of a fine-tuning depends on whether it has any."""
    files: dict[str, list[Path]] = {}
    """The user's files from which each split was made, by the path of its stats.json."""


Run = ReportedModel | OutsideRun
_Grouped = TypeVar("_Grouped")


def grouped(models: Iterable[_Grouped], field: str) -> list[list[_Grouped]]:
    """Group the models that agree in one field, and keep their order."""
    groups: dict[str, list[_Grouped]] = {}
    for model in models:
        groups.setdefault(repr(getattr(model, field)), []).append(model)
    return list(groups.values())
