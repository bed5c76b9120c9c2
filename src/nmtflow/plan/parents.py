"""Finds the model that `train.from` or `with` names, and refuses one that cannot be used."""

import os
from collections.abc import Collection, Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from nmtflow import tokenizers
from nmtflow.config.schema import Config, ExperimentRun
from nmtflow.model import layout
from nmtflow.model.parent import Parent, find_parent
from nmtflow.plan.experiment import Experiment
from nmtflow.runtime.console import some_of
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.languages import base_language
from nmtflow.runtime.locations import expanded
from nmtflow.runtime.paths import Output


class Parents:
    """The parents of a project. Each is looked at once, however many experiments name it."""

    def __init__(self, config: Config, output: Output, fetch: bool) -> None:
        self._output, self._fetch, runs = output, fetch, config.runs()
        self._found: dict[str, Parent] = {}
        self._names: Collection[str] = runs.keys()
        self._folders = {os.path.realpath(output.model(name)): name for name in runs}
        self._refuse_circles(runs)

    def experiment_named(self, written: str) -> str | None:
        """Return the experiment that has this name or this model folder, if one has."""
        if written in self._names:
            return written
        return self._folders.get(os.path.realpath(expanded(written)))

    def _refuse_circles(self, runs: Mapping[str, ExperimentRun]) -> None:
        before: dict[str | None, dict[str | None, str]] = {}
        for name, (config, _) in runs.items():
            needs = {each.model: "with" for each in config.corpora if config.train.steps}
            needs[config.train.parent] = "from"
            before[name] = {self.experiment_named(k): how for k, how in needs.items() if k}
        try:
            TopologicalSorter(before).prepare()
        except CycleError as error:
            names = error.args[1][::-1]
            circle = names[0] + "".join(f" {before[a][b]} {b}" for a, b in pairwise(names))
            if " with " in circle:
                raise UserError(
                    f"`with` goes round in a circle: {circle}.\nA model cannot train on what it is "
                    "to translate. Give the experiment that translates its own `corpora`, without "
                    "that item."
                ) from None
            raise UserError(
                f"`train.from` goes round in a circle: {circle}.\nA model cannot start from "
                "itself. Make the child another experiment, or name a copy of the model's folder."
            ) from None

    def external(self, written: str, key: str = "train.from") -> Parent:
        """Return a parent that no experiment of this project makes."""
        if written not in self._found:
            self._found[written] = find_parent(written, self._output, self._fetch, key, self._names)
        return self._found[written]

    def with_known_text(self, runs: Iterable[ExperimentRun]) -> list[str]:
        """Return the folders of the parents from elsewhere whose training text is known."""
        named = filter(None, (run.config.train.parent for run in runs))
        found = (self.external(each) for each in named if not self.experiment_named(each))
        return sorted({str(e.folder) for e in found if e.ancestry.texts or e.ancestry.indexes})


def _bases(directions: Iterable[tuple[str, str]]) -> list[tuple[str, ...]]:
    return [tuple(map(base_language, each)) for each in directions]


def refuse_misfit(found: Parent, config: Config) -> None:
    """Raise a `UserError` if the experiment with this config cannot start from this parent."""
    own, known = (_bases(each) for each in (config.all_directions, found.trained_on))
    is_pretrained, train = found.tokenizer == tokenizers.PUBLISHED, config.train
    is_reverse = not (config.directions or found.is_tagged) and known == [own[0][::-1]]
    other = next((each for each in own if each not in known), None)
    # A pretrained model may know more languages than those that we last trained it on.
    if known and other and (is_reverse or not train.steps) and not is_pretrained:
        raise UserError(
            f"{found.name} translates from {some_of([' into '.join(each) for each in known])}, and "
            f"not from {' into '.join(other)}.\nName another model, or mend `source` and `target`."
        )
    if train.steps and not found.has_weights:
        raise UserError(
            f"{found.folder} lacks {layout.WEIGHTS}, so it cannot be trained further.\n"
            "Copy the whole folder."
        )
    if train.prefix is not None and not is_pretrained:
        raise UserError(f"`train.prefix` has no effect on a child of {found.name}.\nRemove it.")
    if train.shots and config.directions:
        raise UserError(
            "`train.shots` is for a model of one direction.\n"
            "Remove it, or give each direction an experiment of its own."
        )
    is_language_model = found.architecture.is_language_model
    unused = {"lora": train.lora != "auto" and train.lora and not is_pretrained}
    if is_language_model:
        unused["prefix"] = train.prefix is not None
        unused["augment"] = train.augment and "augment" in train.model_fields_set
        unused |= {
            f"options.{o}": bool(train.options.get(o)) for o in ("r_drop", "subword_dropout")
        }
    elif found.digest:  # Else it has not been fetched, and its kind is not known.
        unused |= {"prompt": bool(train.prompt), "shots": bool(train.shots)}
    for key in filter(unused.get, unused):
        kind = "a language model" if is_language_model else "an encoder-decoder model"
        raise UserError(
            f"`train.{key}` does not apply to {found.name}, which is "
            f"{kind if is_pretrained else 'a model that nmtflow has trained'}.\n"
            "Set that key only in the experiments that it is for."
        )


def misfit_direction(experiment: Experiment) -> Iterator[str]:
    """Yield a warning if a pretrained model is scored in a direction that it was not made for."""
    parent, config = experiment.parent, experiment.config
    if not parent or parent.trained_on or experiment.trains or config.train.prefix is not None:
        return
    known = _bases(parent.directions)
    for own in (each for each in _bases(config.all_directions) if known and each not in known):
        yield (
            f"{parent.name} was made for {', '.join(map('-'.join, known))}, and not for "
            f"{'-'.join(own)}. Check the model, `source` and `target`."
        )
