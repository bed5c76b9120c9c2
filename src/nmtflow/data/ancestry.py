"""Says where to find the text that a model has learnt from: its own, its parents' and teachers'."""

import json
from pathlib import Path
from typing import Any, Self
from zipfile import BadZipFile, ZipFile

from pydantic import BaseModel

INDEX_FORMAT = 1
"""Raise it with any change to the keys of `data.clean.seen`, or to what is the same sentence."""
ABOUT = "about.json"


class TrainingText(BaseModel, frozen=True):
    model: str
    files: tuple[Path, Path]
    size: int
    """Its bytes. They are an estimate for a split of this project, which may not exist yet."""
    join: str = ""
    """For text in subwords: the function that joins them, as `MODULE:NAME`."""

    @classmethod
    def of_split(cls, model: str, split: str, languages: tuple[str, str], size: float) -> Self:
        source, target = (Path(split, f"train.{code}") for code in languages)
        return cls(model=model, files=(source, target), size=round(size))

    @property
    def is_there(self) -> bool:
        if not all(map(Path.is_file, self.files)):
            return False
        return not self.join or sum(path.stat().st_size for path in self.files) == self.size


class Ancestry(BaseModel, frozen=True):
    texts: tuple[TrainingText, ...] = ()
    indexes: tuple[tuple[str, Path], ...] = ()
    """The name and the index of each model folder from elsewhere that has one."""
    unknown: tuple[str, ...] = ()
    """The names of the models whose text cannot be known."""

    @classmethod
    def of(cls, *parts: "Ancestry") -> Self:
        return cls(
            texts=tuple({text.files: text for part in parts for text in part.texts}.values()),
            indexes=tuple(dict.fromkeys(index for part in parts for index in part.indexes)),
            unknown=tuple(dict.fromkeys(name for part in parts for name in part.unknown)),
        )

    @property
    def text_mb(self) -> float:
        return sum(text.size for text in self.texts) / 1e6

    @property
    def index_mb(self) -> float:
        return sum(path.stat().st_size for _, path in self.indexes) / 1e6


def about_index(path: Path) -> dict[str, Any] | None:
    """Return an index's `model` and `unknown`, unless it is gone, damaged or of another format."""
    try:
        with ZipFile(path) as archive:
            about = dict(json.loads(archive.read(ABOUT)))
        found = {"model": about["model"], "unknown": list(map(str, about["unknown"]))}
        return found if about["format"] == INDEX_FORMAT else None
    except (OSError, BadZipFile, KeyError, TypeError, ValueError):
        return None
