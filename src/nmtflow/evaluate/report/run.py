"""What the `report` step is told of the run. All else it reads from the run's files."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import BaseModel

from nmtflow.evaluate.marks import Marks
from nmtflow.model import layout
from nmtflow.model.layout import ScoredSet
from nmtflow.runtime.files import read_json


class _Scored(BaseModel):
    """One with several directions stands for its first, and `in_each_direction` gives them all."""

    name: str
    source: str
    target: str
    folder: Path
    sets: list[ScoredSet]

    @property
    def direction(self) -> tuple[str, str]:
        return self.source, self.target

    def in_each_direction(self) -> list[Self]:
        directions = dict.fromkeys(each.direction for each in self.sets)
        self.stored  # noqa: B018 (the copies share it)
        return [self.model_copy(update={"source": s, "target": t}) for s, t in directions]

    @cached_property
    def stored(self) -> dict[str, dict[str, Any]]:
        """The content of its scores.json."""
        return dict(read_json(self.folder / layout.SCORES))

    @property
    def scores(self) -> dict[str, dict[str, Any]]:
        """Those of its direction, by set."""
        return {e.held_out: self.stored[e.name] for e in self.sets if e.direction == self.direction}

    def scored(self, held_out: str) -> ScoredSet:
        return next(e for e in self.sets if (e.held_out, e.direction) == (held_out, self.direction))

    def hypotheses(self, held_out: str) -> Path:
        return self.folder / layout.hypotheses(self.scored(held_out).name)


class ExternalRun(_Scored):
    """The translations of one of `systems`."""


class ReportedPair(BaseModel):
    """The files that say what became of one pair of languages' corpora, for one model."""

    languages: tuple[str, str]
    name: str
    """It is empty in a project of two languages."""
    stats: Path
    filtered: Path
    mixture: list[Path]
    """The file that says how its corpora were mixed, if they were."""


class ReportedDirection(BaseModel):
    source: str
    target: str
    zero_shot: bool


def _sum_of(parts: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Return the counts of several pairs together. Their corpora stay apart, by the pair's name."""
    if len(parts) == 1:
        return next(iter(parts.values()))
    found: dict[str, Any] = {}
    for name, counts in parts.items():
        for key, value in counts.items():
            if key == "corpora":
                found.setdefault(key, {}).update({f"{k} ({name})": v for k, v in value.items()})
            elif isinstance(value, dict):
                found.setdefault(key, Counter()).update(value)
            else:
                found[key] = found[key] + value if key in found else value
    return found


class ReportedModel(_Scored):
    directions: list[ReportedDirection]
    settings: dict[str, Any]
    """All its resolved settings, nested as in config.yaml."""
    changes: dict[str, Any]
    """What the user has set differently for it than at the top level."""
    trained_as: str
    pairs: list[ReportedPair]
    system: str = ""
    """The name that it shares with the runs that differ from it only in their seed, if any do."""
    added: list[str] = []
    """The extra tests that its split did without."""
    needs: list[str] = []
    """The experiments that made its parent and its corpora."""
    pinned: dict[str, str] = {}
    """The exact name of each other model that it uses, by `KEY VALUE` as its config has it."""

    def on_each_pair(self) -> list[Self]:
        return [self.model_copy(update={"pairs": [each]}) for each in self.pairs]

    @property
    def marks(self) -> list[Marks]:
        """Those of each set in each direction."""
        return [Marks(self.name, each.name, [self.stored[each.name]]) for each in self.sets]

    @property
    def means(self) -> list[Marks]:
        """Those of each set over all directions, if it has several."""
        return [Marks(self.name, n, [own]) for n, own in self.stored.items() if "directions" in own]

    @property
    def splits(self) -> list[Path]:
        return [each.stats for each in self.pairs]

    @property
    def stats(self) -> dict[str, Any]:
        return _sum_of({each.name: read_json(each.stats) for each in self.pairs})

    @property
    def shares(self) -> dict[str, tuple[int, float]]:
        """For each of several directions that it was trained on: its pairs, and its share."""
        return {name: tuple(each) for name, each in self.training.get("directions", {}).items()}

    @property
    def seed(self) -> int:
        return int(self.settings["train"]["seed"])

    @cached_property
    def training(self) -> dict[str, Any]:
        path = self.folder / layout.TRAINING
        return dict(read_json(path)) if path.exists() else {}

    @property
    def parts(self) -> list[dict[str, Any]]:
        """What each item of `corpora` gave to an epoch, or nothing if all pairs counted alike."""
        stored = [read_json(path) for each in self.pairs for path in each.mixture]
        return [
            part | {"name": part["name"] + f" ({direction})" * bool(direction)}
            for each in stored
            for direction, parts in each.get("directions", {"": each["corpora"]}).items()
            for part in parts
            if part["pairs"] or not (direction or self.pairs[0].name)
        ]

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

    @property
    def filtering(self) -> dict[str, Any]:
        """What the length filter did, or nothing for a model that is scored as it is."""
        return _sum_of({e.name: read_json(e.filtered).get("train", {}) for e in self.pairs})

    @property
    def warnings(self) -> list[str]:
        return list(read_json(self.pairs[0].filtered).get("warnings", []))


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
