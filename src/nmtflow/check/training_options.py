"""Checks each experiment's options with the trainer's own parser, in the trainer's environment."""

from collections import defaultdict
from typing import Any

from nmtflow.check import in_trainer
from nmtflow.check.cache import CheckCache
from nmtflow.check.scratch import scratch_folder
from nmtflow.check.wording import whose
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.project import Project
from nmtflow.runtime import console
from nmtflow.runtime.envs.environment import Environment
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json, write_json


def _probe(
    environment: Environment, backend: str, setup: list[str], settings: list[Any]
) -> list[str | None]:
    with scratch_folder() as folder:
        given, faults = folder / "given", folder / "faults"
        write_json(given, settings)
        words = [f"--settings={given}", f"--faults={faults}", f"--backend={backend}"]
        in_trainer.run(environment, setup, folder, "train.backend:probe", *words)
        return list(read_json(faults))


def _faults(environment: Environment, alike: list[Experiment], setup: list[str]) -> dict[str, str]:
    """Return the fault of each experiment that has one. They all have the same backend."""
    settings = {each.name: each.train.trainer_options() for each in alike if each.trains}
    caches = {
        name: CheckCache("options", environment, setup, each) for name, each in settings.items()
    }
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


def findings(project: Project, with_setup: bool) -> tuple[list[UserError], list[str]]:
    """Return the faults, and the experiments that are free of them."""
    cluster = project.config.cluster
    setups = {"cluster.setup": cluster.setup if with_setup else []}
    users = defaultdict(list)
    for experiment in project.experiments.values():
        users[project.environment(experiment)].append(experiment)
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
