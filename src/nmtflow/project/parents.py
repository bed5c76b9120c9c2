"""Finds the model that `train.from` names, and refuses one that the experiment cannot use."""

import os
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from nmtflow import tokenizers
from nmtflow.config.schema import Config
from nmtflow.errors import UserError
from nmtflow.finetuning import parent
from nmtflow.finetuning.hub import SCHEME, HubModel
from nmtflow.finetuning.parent import Parent
from nmtflow.languages import base_language
from nmtflow.locations import expanded
from nmtflow.model import layout
from nmtflow.paths import Output


class Parents:
    """The parents of a project. Each is looked at once, however many experiments name it."""

    def __init__(self, config: Config, output: Output, fetch: bool) -> None:
        self._output, self._fetch, runs = output, fetch, config.runs()
        self._found: dict[str, Parent] = {}
        self._names: Collection[str] = runs.keys()
        self._folders = {os.path.realpath(output.model(name)): name for name in runs}
        self._refuse_circles({name: run.config.train.parent for name, run in runs.items()})

    def experiment_named(self, written: str) -> str | None:
        """Return the experiment that has this name or this model folder, if one has."""
        if written in self._names:
            return written
        return self._folders.get(os.path.realpath(expanded(written)))

    def _refuse_circles(self, written: Mapping[str, str | None]) -> None:
        before = {name: [self.experiment_named(each)] for name, each in written.items() if each}
        try:
            TopologicalSorter(before).prepare()
        except CycleError as error:
            circle = " from ".join(reversed(error.args[1]))
            raise UserError(
                f"`train.from` goes round in a circle: {circle}.\nA model cannot start from "
                "itself. Make the child another experiment, or name a copy of the model's folder."
            ) from None

    def _folder(self, written: str) -> Path:
        earlier = Path(self._output.model(written))  # Of an experiment that the config has lost.
        if (folder := expanded(written)).is_dir():
            return folder
        if "/" not in written and (earlier / layout.MANIFEST).exists():
            return earlier
        if near := get_close_matches(written, self._names, n=1):
            advice = f"Did you mean the experiment `{near[0]}`?"
        elif folder.is_file():
            advice = "Name the folder that holds this file."
        else:
            advice = "A published model is written as hf:ORG/NAME."
        raise UserError(f"train.from: `{written}` is neither an experiment nor a folder.\n{advice}")

    def outside(self, written: str) -> Parent:
        """Return a parent that no experiment of this project makes."""
        if written not in self._found:
            if written.startswith(SCHEME):
                model = HubModel.named(written, self._output)
                if self._fetch:
                    model.fetch()
                self._found[written] = parent.on_hub(model)
            else:
                self._found[written] = parent.in_folder(self._folder(written))
        return self._found[written]


def refuse_misfit(found: Parent, config: Config) -> None:
    """Raise a `UserError` if the experiment with this config cannot start from this parent."""
    own = [base_language(config.source), base_language(config.target)]
    known = list(map(base_language, found.languages or own))
    is_published, train = found.tokenizer == tokenizers.PUBLISHED, config.train
    # A published model may know more languages than those that we last trained it on.
    if known != own and (known == own[::-1] or not train.steps) and not is_published:
        raise UserError(
            f"{found.name} translates from {known[0]} into {known[1]}, and not from {own[0]} into "
            f"{own[1]}.\nName another model in `train.from`, or mend `source` and `target`."
        )
    if train.steps and not found.has_weights:
        raise UserError(
            f"{found.folder} lacks {layout.WEIGHTS}, so it cannot be trained further.\n"
            "Copy the whole folder."
        )
    if train.prefix is not None and not is_published:
        raise UserError(f"`train.prefix` has no effect on a child of {found.name}.\nRemove it.")
