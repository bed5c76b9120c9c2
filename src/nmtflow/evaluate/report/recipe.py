"""Gathers all that made one model, for its card and its paragraph on methods.

Others will read it, so a path inside the project becomes relative. Any other keeps only its last
part, as if the corpora had been copied into the project.
"""

import getpass
import glob
import os
import re
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from nmtflow.evaluate.report.run import ReportedModel
from nmtflow.runtime.locations import expanded

_TOKENIZER_KEYS = ("tokenizer", "bpe", "sentencepiece")


def config_for(top: Mapping[str, Any], models: Sequence[ReportedModel]) -> dict[str, Any]:
    """Return a config.yaml that makes these models again, whatever the defaults are by then."""
    learnt = next((each.settings for each in models if "tokenizer" in each.settings), {})
    shared = {key: value for key, value in top.items() if value and key not in _TOKENIZER_KEYS}
    shared |= {key: learnt[key] for key in _TOKENIZER_KEYS if key in learnt}
    experiments = {
        each.name: {k: v for k, v in each.settings.items() if v and v != shared.get(k)}
        for each in models
    }
    return shared | {"experiments": experiments}


class Recipe:
    """A recipe holds no absolute path, since it is meant to be published."""

    def __init__(
        self,
        model: ReportedModel,
        top: Mapping[str, Any],
        models: Mapping[str, ReportedModel],
        files: Mapping[str, list[str]],
    ) -> None:
        """`top` has the settings of the top level, and `models` has every model by its name.

        By the path of each split's stats.json, `files` has the user's files that it was made from.
        """
        self.model, self.paths, self._files = model, Portable(), files
        self.lineage = [model]
        """The model, after those that made its parent and its corpora."""
        for each in self.lineage:  # The list grows, and so reaches what those need in turn.
            self.lineage += [models[n] for n in each.needs if models[n] not in self.lineage]
        self.lineage.reverse()
        pinned = {key: name for each in self.lineage for key, name in each.pinned.items()}
        config = config_for({**top, "systems": None}, self.lineage)
        # A set that the splits did without must have no bearing on them when they are made again.
        for name, entry in top["extra_tests"].items():
            if all(name in each.added for each in self.lineage):
                keys = entry if isinstance(entry, dict) else {"path": entry}
                config["extra_tests"] = config["extra_tests"] | {
                    name: keys | {"allow_overlap": True}
                }
        self.config: dict[str, Any] = self.paths.config(config, pinned)
        """A whole config.yaml that makes the model again."""
        self.settings: dict[str, Any] = self.paths.config(model.settings, pinned)

    @cached_property
    def stats(self) -> dict[str, Any]:
        return self.model.stats

    @property
    def options(self) -> dict[str, Any]:
        train = self.settings["train"]
        return {**train["options"], "augment": train["augment"]}

    @property
    def files(self) -> list[Path]:
        """The user's files from which it and its lineage were made."""
        read = (self._files[str(split)] for each in self.lineage for split in each.splits)
        return list(dict.fromkeys(Path(path) for paths in read for path in paths))

    @property
    def trained(self) -> list[ReportedModel]:
        """The models of its lineage that were trained here."""
        return [each for each in self.lineage if each.training.get("step")]

    @property
    def also_needed(self) -> list[str]:
        """Words for what its config needs beside the corpora."""
        runs = [self.config | each for each in self.config["experiments"].values()]
        named = [run["train"].get("from") for run in runs] + [self.config.get("comet_model")]
        named += [run["clean"].get("similarity_model") for run in runs]
        folders = (n for n in named if n and n not in self.config["experiments"] and n[:3] != "hf:")
        found = [f"the model in {name}" for name in dict.fromkeys(folders)]
        glossaries = dict.fromkeys(run.get("translate", {}).get("glossary") for run in runs)
        found += [f"the glossary {name}" for name in glossaries if name]
        return found + ["its filter command, whose arguments are left out"] * any(
            "command" in r["clean"] for r in runs
        )

    @property
    def threads(self) -> int | None:
        """How many threads its lineage trained with, if all did so on CPUs and alike."""
        counts = {each.training.get("threads") for each in self.trained}
        return counts.pop() if len(counts) == 1 else None

    @property
    def parent(self) -> dict[str, Any]:
        """What training.json says of its parent, with a portable name."""
        known = self.model.training.get("parent")
        return known | {"name": self.settings["train"]["from"].removeprefix("hf:")} if known else {}


def _absolute(written: str | Path) -> Path:
    return Path(os.path.abspath(expanded(str(written))))  # noqa: PTH100 (it must not follow links)


def _leaves_the_project(text: str) -> bool:
    return bool(re.match(r"/|~[^/]*/|(\./)?\.\./", text)) and not text.startswith("/dev/")


class Portable:
    """This gives each path its portable name, and remembers it for the files below that path."""

    def __init__(self) -> None:
        self._homes: dict[Path, Path] = {Path.cwd(): Path()}
        """This has what stands for each folder that is left out."""
        self._owners: dict[str, Path] = {}

    def path(self, written: str) -> str:
        if not _leaves_the_project(written):
            return written
        if (path := _absolute(written)).is_relative_to(Path.cwd()):
            return str(path.relative_to(Path.cwd()))
        if path.name == getpass.getuser():
            return str(self._homes.setdefault(path, Path("home")))
        folder = next(
            each for each in path.parents if each.exists() or not glob.has_magic(str(each))
        )
        kept = path.relative_to(folder)
        is_taken = self._owners.setdefault(kept.parts[0].partition(".")[0], folder) != folder
        home = self._homes.setdefault(folder, Path(f"other-{len(self._homes)}" * is_taken))
        return str(home / kept)

    def file(self, path: str | Path) -> str:
        """Return the name of a file that lies at or below a path which has been named."""
        if not _leaves_the_project(str(path)):
            return str(path)
        whole = _absolute(path)
        folder = next((each for each in whole.parents if each in self._homes), whole.parent)
        return str(self._homes.get(folder, Path()) / whole.relative_to(folder))

    def config(self, value: Any, pinned: Mapping[str, str], key: str = "") -> Any:
        """Return settings with portable paths, and with the exact name of each model."""
        if isinstance(value, dict):
            return {name: self.config(each, pinned, name) for name, each in value.items()}
        if isinstance(value, list):
            return [self.config(each, pinned, key) for each in value]
        if not isinstance(value, str) or key in ("prefix", "prompt", "columns"):
            return value
        return self.path(pinned.get(f"{key} {value}", value))
