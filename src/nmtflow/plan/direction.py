"""Rewrites an experiment's config as the steps on data see it.

Data is prepared in the top level's direction, since no step before `train` tells the sides apart.
"""

from typing import TypeVar

from nmtflow.config.corpus import CorpusEntry, TrainingEntry
from nmtflow.config.schema import Config

_Entry = TypeVar("_Entry", bound=CorpusEntry)


def _reversed(entry: _Entry) -> _Entry:
    changes: dict[str, object] = {"columns": entry.columns and entry.columns[::-1]}
    if entry.source:
        changes |= {"source": entry.target, "target": entry.source, "sha256": entry.sha256[::-1]}
    if isinstance(entry, TrainingEntry):
        changes["back_translate"] = entry.forward_translate
        changes["forward_translate"] = entry.back_translate
    return entry.model_copy(update=changes)


def entries_for_data(config: Config, top: Config) -> list[TrainingEntry]:
    """Return each item of `corpora` in the top level's direction. Its own items are in that."""
    if config.source == top.source:
        return config.corpora
    tops = [each.as_data() for each in top.corpora]
    return [each if each.as_data() in tops else _reversed(each) for each in config.corpora]


def for_data(config: Config, top: Config, trains: bool) -> Config:
    """Return the config in the top level's direction, without the keys that only weigh corpora.

    Unless it `trains`, it has no synthetic corpus. So the top level's dev and test, which every
    model needs, wait for no model.
    """
    entries = (each for each in entries_for_data(config, top) if trains or not each.monolingual)
    changes: dict[str, object] = {"source": top.source, "target": top.target}
    changes["corpora"] = [each.as_data() for each in entries]
    if config.source != top.source and (dev := config.train.dev) and dev != top.train.dev:
        changes["train"] = config.train.model_copy(update={"dev": _reversed(dev)})
    return config.model_copy(update=changes)
