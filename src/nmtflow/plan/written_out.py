"""Writes a project's config out in full, so that it makes the same models in any later release."""

from collections.abc import Mapping
from functools import cache
from typing import Any, NamedTuple

from nmtflow import tokenizers
from nmtflow.config.corpus import CorpusEntry, is_url
from nmtflow.config.experiments import inherited
from nmtflow.config.results import deciding, marked_keys
from nmtflow.config.schema import Config
from nmtflow.config.scoring import COMET, DEFAULT_METRICS
from nmtflow.config.section import as_list
from nmtflow.data.fetch.download import shown_url
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.project import Project
from nmtflow.plan.steps import TOKENIZERS
from nmtflow.plan.steps.declaration import TRAIN

# Later keys of these sections are shown only if set, or an upgrade would write each report again.
_ALWAYS_SHOWN = {
    "clean": {"drop_duplicates", "drop_held_out", "drop_copies", "drop_wrong_language"},
    "bpe": {"merges"},
    "train": TRAIN.always_in_digest,
    "translate": {"beam"},
}


def _entry(entry: CorpusEntry | int) -> object:
    """Return a corpus as users write it. Others will see the report, so a URL loses its secrets."""
    if isinstance(entry, int):
        return entry
    keys = entry.model_dump(mode="json", exclude_defaults=True)
    for key in keys.keys() & {"path", "source", "target", "back_translate", "forward_translate"}:
        shown = [shown_url(each) if is_url(each) else each for each in as_list(keys[key])]
        keys[key] = shown if isinstance(keys[key], list) else shown[0]
    return keys["path"] if list(keys) == ["path"] else keys


def _settings(
    experiment: Experiment, project: Project, top: Mapping[str, Any] = {}
) -> dict[str, Any]:
    """Spell out every default, since a later release may have others, but no key without effect.

    Each key that `top` shows is shown too, or the experiment would take that one's value.
    """
    config = experiment.resolved(experiment.config)
    unused = {
        each.stage.section for name, each in TOKENIZERS.items() if name not in project.tokenizers
    }
    if experiment.parent:
        unused |= {"tokenizer", *(each.stage.section for each in TOKENIZERS.values())}
    if {project.top.tokenizer.name, *project.tokenizers} == {tokenizers.DEFAULT}:
        unused.add("tokenizer")
    unused |= {"metrics"} if config.metrics == DEFAULT_METRICS else set()
    unused |= set() if COMET in config.metrics else {"comet_model"}
    left_out = marked_keys(Config) | dict.fromkeys([*unused, "experiments", "systems"], True)
    shown = config.model_dump(mode="json", exclude=left_out)
    for name in shown.keys() & _ALWAYS_SHOWN:
        wanted = {*_ALWAYS_SHOWN[name], *deciding(getattr(config, name)), *top.get(name, ())}
        shown[name] = {key: value for key, value in shown[name].items() if key in wanted}
    if config.clean.min_similarity is not None:
        shown["clean"]["similarity_model"] = config.clean.similarity_model
    if config.train.dev:
        shown["train"]["dev"] = _entry(config.train.dev)
    if experiment.parent:
        # Its options follow from the parent. A list of them all would hide what the user changed.
        own = {"options": experiment.config.train.options, "augment": config.train.augment}
        shown["train"] = {k: v for k, v in (shown["train"] | own).items() if k != "preset"}
    return shown | {
        "corpora": list(map(_entry, config.corpora)),
        "dev": _entry(config.dev),
        "test": _entry(config.test),
        "extra_tests": {name: _entry(entry) for name, entry in config.extra_tests.items()},
    }


def _changes(top: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    changes = {}
    for key, value in own.items():
        if key not in top or value != top[key]:
            nested = isinstance(value, dict) and isinstance(top.get(key), dict)
            changes[key] = _changes(top[key], value) if nested else value
    return changes


class WrittenOut(NamedTuple):
    top: dict[str, Any]
    changes: dict[str, dict[str, Any]]
    """What each experiment changes, by its name."""


@cache
def written_out(project: Project) -> WrittenOut:
    top = _settings(project.top, project)
    runs = {name: _settings(each, project, top) for name, each in project.experiments.items()}
    # An experiment cannot unset an option, so the top level keeps only those that all of them have.
    for own in (each["train"] for each in runs.values() if "from" not in each["train"]):
        top["train"]["options"] = {
            k: v for k, v in top["train"]["options"].items() if k in own["options"]
        }
    changes = {name: _changes(dict(inherited(top, own)), own) for name, own in runs.items()}
    if systems := project.config.systems.items():
        top["systems"] = {name: {k: _entry(v) for k, v in own.items()} for name, own in systems}
    return WrittenOut(top, changes)
