"""This module gathers all that made one model, for its card and its paragraph on methods."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from nmtflow.config.experiments import inherited, merged
from nmtflow.evaluate.report.portable import Portable
from nmtflow.evaluate.report.run import Provenance, ReportedModel
from nmtflow.runtime.files import read_json
from nmtflow.runtime.paths import Output


class Recipe:
    """A recipe holds no absolute path, since it is meant to be published."""

    def __init__(
        self,
        model: ReportedModel,
        top: Mapping[str, Any],
        models: Mapping[str, ReportedModel],
        provenance: Provenance,
        overlaps: Mapping[Path, dict[str, int]],
    ) -> None:
        """`top` has the settings of the top level, and `models` has every model by its name.

        `overlaps` has the lines that each split has of each set, by the path of its stats.json.
        """
        self._overlaps = overlaps
        self.model, self.paths, self._provenance = model, Portable(), provenance
        self.lineage = [model]
        """This is the model, after those that made its parent and its corpora."""
        for each in self.lineage:  # The list grows, and so reaches what those need in turn.
            needed = (models[name] for name in provenance.needs.get(each.name, ()))
            self.lineage += [other for other in needed if other not in self.lineage]
        self.lineage.reverse()
        pinned = {k: v for e in self.lineage for k, v in provenance.pinned.get(e.name, {}).items()}
        config = {key: value for key, value in top.items() if key != "systems"}
        # A set that the splits did without must have no bearing on them when they are made again.
        config["extra_tests"] = {
            name: (entry if isinstance(entry, dict) else {"path": entry}) | {"allow_overlap": True}
            if all(name in provenance.added.get(each.name, ()) for each in self.lineage)
            else entry
            for name, entry in top["extra_tests"].items()
        }
        config["experiments"] = {
            each.name: merged(each.changes, {"train": provenance.hardware.get(each.name, {})})
            for each in self.lineage
        }
        self.config: dict[str, Any] = self.paths.config(config, pinned)
        """This is a whole config.yaml that makes the model again."""
        changes = self.config["experiments"][model.name]
        self.settings: dict[str, Any] = merged(inherited(self.config, changes), changes)

    @cached_property
    def stats(self) -> dict[str, Any]:
        return dict(read_json(self.model.stats))

    @cached_property
    def options(self) -> dict[str, Any]:
        """These are the options with which the trainer ran, unless its folder has been removed."""
        path = Output.around(self.model.folder).training(self.model.trained_as).options
        with suppress(FileNotFoundError):
            return dict(yaml.safe_load(path.read_bytes()))
        return dict(self.settings["train"]["options"])

    @property
    def files(self) -> list[Path]:
        """These are the user's files from which it and its lineage were made."""
        read = (self._provenance.files.get(str(each.stats), ()) for each in self.lineage)
        return list(dict.fromkeys(path for paths in read for path in paths))

    @property
    def trained(self) -> list[ReportedModel]:
        """These are the models of its lineage that were trained here."""
        return [each for each in self.lineage if each.training.get("step")]

    @property
    def caveats(self) -> Iterator[str]:
        """These sentences say which of its scores may be too high."""
        for each in self.trained:
            for name, count in self._overlaps.get(each.stats, {}).items():
                if count:
                    yield f"The training data of {each.name} has {count:,} of the lines of {name}."
        seen = self.parent.get("held_out_pairs_seen")
        if self.parent and not seen:
            yield "The parent's training text is not known, so it may hold sentences of these sets."
        for name, count in (seen or {}).items():
            if count:
                yield f"The parent was trained on {count:,} of the pairs of {name}."

    @property
    def also_needed(self) -> list[str]:
        """These are words for what its config needs beside the corpora."""
        runs = [merged(self.config, each) for each in self.config["experiments"].values()]
        named = [run["train"].get("from") for run in runs] + [self.config.get("comet_model")]
        named += [run["clean"].get("similarity_model") for run in runs]
        folders = (n for n in named if n and n not in self.config["experiments"] and n[:3] != "hf:")
        found = [f"the model in {name}" for name in dict.fromkeys(folders)]
        return found + ["the programs that its filter command runs"] * any(
            "command" in r["clean"] for r in runs
        )

    @property
    def threads(self) -> int | None:
        """This is how many threads its lineage trained with, if all did so on CPUs and alike."""
        counts = {each.training.get("threads") for each in self.trained}
        return counts.pop() if len(counts) == 1 else None

    @property
    def parent(self) -> dict[str, Any]:
        """This is what training.json says of its parent, with a portable name."""
        known = self.model.training.get("parent")
        return known | {"name": self.settings["train"]["from"].removeprefix("hf:")} if known else {}
