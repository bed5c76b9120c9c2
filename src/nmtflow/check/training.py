"""Checks each experiment's options and its pretrained model, in the trainer's environment."""

from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from textwrap import indent
from typing import Any

from nmtflow.check.corpora import Sample
from nmtflow.check.scratch import job_shell, passed, scratch_folder, whose
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.project import Project
from nmtflow.plan.steps.model import PARENT
from nmtflow.runtime import console
from nmtflow.runtime.environment import Environment
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, write_json
from nmtflow.runtime.locations import PROJECT_STATE
from nmtflow.train import launch

_PIECES_SHOWN = 12
_WORTH_A_WARNING = 0.05


def _probe(
    environment: Environment, backend: str, setup: list[str], settings: list[Any]
) -> list[str | None]:
    with scratch_folder() as folder:
        given, faults = folder / "given", folder / "faults"
        write_json(given, settings)
        step, shell = "train.backend:probe", job_shell(setup, folder)
        launch.call(environment, step, shell, settings=given, faults=faults, backend=backend)
        return list(read_json(faults))


def _faults(environment: Environment, alike: list[Experiment], setup: list[str]) -> dict[str, str]:
    """Return the fault of each experiment that has one. They all have the same backend."""
    settings = {each.name: each.config.train.trainer_options() for each in alike if each.trains}
    caches = {name: passed("options", environment, setup, each) for name, each in settings.items()}
    pending = [
        name for name, cache in caches.items() if not (cache.read() and environment.python.exists())
    ]
    if not pending:
        return {}
    console.tell("Checking the training options")
    faults = _probe(environment, alike[0].backend, setup, [settings[name] for name in pending])
    for name, fault in zip(pending, faults, strict=True):
        if fault is None:
            caches[name].write()
    return {name: fault for name, fault in zip(pending, faults, strict=True) if fault}


def option_faults(project: Project, with_setup: bool) -> tuple[list[UserError], list[str]]:
    """Return the faults, and the experiments that are free of them."""
    cluster = project.config.cluster
    setups = {"cluster.setup": cluster.setup if with_setup else []}
    users = defaultdict(list)
    for experiment in project.experiments.values():
        users[project.requests.environment(experiment)].append(experiment)
    try:
        for environment in () if cluster.trainer_python else users:
            environment.ensure()
    except UserError as error:
        return [error], []
    if with_setup and any(e.config.train.gpus for e in project.experiments.values()):
        setups["cluster.gpu.setup"] = cluster.placement(gpus=1).setup
    sharers = defaultdict(set)
    for key, setup in setups.items():
        try:
            for environment, alike in users.items():
                for name, fault in _faults(environment, alike, setup).items():
                    sharers[fault].add(name)
        except UserError as error:
            differ = len(set(map(tuple, setups.values()))) > 1
            both = f"\nThat was after `{key}`. `train` runs it with a GPU, and `export` without."
            return [UserError(f"{error}{both if differ else ''}")], []
    faults = [UserError(whose(names, project) + fault) for fault, names in sharers.items()]
    unsound = set().union(*sharers.values())
    return faults, [name for name in project.experiments if name not in unsound]


def _inspect(project: Project, child: Experiment, sample: Sample, setup: list[str]) -> Path:
    """Return the file of what was found. The folder around it holds the model's miniature."""
    assert child.parent
    environment, about = project.requests.environment(child), child.needs_of_parent
    languages = [child.config.source, child.config.target]
    cache = passed("published", environment, child.parent.digest, about, languages, sample)
    result = (PROJECT_STATE / "miniatures" / cache.name / "found.json").absolute()
    if not result.exists():
        console.tell(f"Checking {child.parent.name}")
        with scratch_folder() as folder:
            write_json(
                folder / "sample", [pair[:: -1 if child.backwards else 1] for pair in sample]
            )
            launch.call(
                environment,
                "train.backends.huggingface.weights:inspect",
                job_shell(setup, folder),
                parent=child.parent.folder.absolute(),
                about=about,
                languages=languages,
                sample=folder / "sample",
                result=result,
            )
    return result


def _report(child: Experiment, found: dict[str, Any], pairs: int) -> None:
    """Say which codes or prefix the model gets, and how much of the corpus it cannot write."""
    assert child.parent
    name, template = child.parent.name.partition("@")[0], found["template"]
    if prompt := found.get("prompt"):
        console.tell(f"{name} is asked like this:\n{indent(prompt, '  | ', lambda _: True)}")
        return
    ends = {"</s>", "<pad>", "▁"}
    words = [each for part in template.values() for each in part if each not in ends]
    if words:
        is_prefix = any(each.startswith("▁") for each in words)
        text = "".join(words).replace("▁", " ").strip() if is_prefix else " and ".join(words)
        new = f" It lacks {' and '.join(found['new_codes'])}, which will be added."
        console.tell(f"{name} is told the direction by `{text}`." + new * bool(found["new_codes"]))
    if not any(found["lines"]):
        console.tell(f"The tokenizer of {name} can write all of a sample of {pairs} pairs.")
        return
    shares = [lines / pairs for lines in found["lines"]]
    said = (
        f"cannot write {shares[0]:.0%} of the {child.config.source} lines and {shares[1]:.0%} of "
        f"the {child.config.target} lines, in a sample of {pairs} pairs. It lacks: "
        f"{' '.join(found['lacking'][:_PIECES_SHOWN])}"
    )
    if child.trains:
        console.tell(f"The tokenizer of {name} {said}. Fine-tuning adds all that it lacks.")
    elif max(shares) >= _WORTH_A_WARNING:
        console.warn(f"the tokenizer of {name} {said}. As it is, it will lose those characters.")
    else:
        console.tell(f"The tokenizer of {name} {said}.")


def parent_faults(
    project: Project, sample_of: Callable[[Experiment], Sample], setup: list[str]
) -> tuple[list[UserError], dict[str, Path]]:
    """Return the faults, and the miniature of each experiment that starts from a sound model.

    A model that one of the experiments makes is not there yet. The rehearsal tries that.
    """
    alike = defaultdict(list)
    for each in project.experiments.values():
        if each.is_pretrained and each.parent and not each.parent.experiment:
            alike[each.variants[PARENT]].append(each)
    faults = []
    miniatures: dict[str, Path] = {}
    for children in alike.values():
        first = children[0].on(children[0].directions[0].pair)
        names, sample = [each.name for each in children], sample_of(first)
        try:
            result = _inspect(project, children[0], sample, setup)
        except UserError as error:
            faults.append(UserError(f"{whose(names, project)}{error}"))
            continue
        if sample:
            _report(children[0], read_json(result), len(sample))
        miniatures |= dict.fromkeys(names, result.parent)
    return faults, miniatures
