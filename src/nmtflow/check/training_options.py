"""Checks each experiment's options with the trainer's own parser, in the trainer's environment."""

import shlex
from collections import defaultdict
from typing import Any

from nmtflow import console
from nmtflow.check.cache import CheckCache
from nmtflow.check.scratch import as_a_job, run_script, scratch_folder
from nmtflow.check.wording import error_in, last_lines, whose
from nmtflow.envs.environment import Environment
from nmtflow.errors import UserError
from nmtflow.project.project import Project
from nmtflow.runtime.files import read_json, write_json
from nmtflow.steps.commands import trainer_command

LIMIT_SECONDS = 900  # Importing torch from a busy network disk can take minutes.


def _probe(environment: Environment, setup: list[str], settings: list[Any]) -> list[str | None]:
    with scratch_folder() as folder:
        given, faults, log = (folder / name for name in ("given", "faults", "log"))
        write_json(given, settings)
        words = ["trainer.probe:probe", f"--log={log}", f"--settings={given}", f"--faults={faults}"]
        command = f"{trainer_command(environment)} {shlex.join(words)}"
        result = run_script(folder / "probe", as_a_job(setup, folder, command), LIMIT_SECONDS)
        if result.status == 0:
            return list(read_json(faults))
        output = result.output + (log.read_text(errors="replace") if log.exists() else "")
    if message := error_in(output):
        raise UserError(message)
    how = f"in {LIMIT_SECONDS} seconds" if result.status is None else f"(status {result.status})"
    mend = "Delete it to have it built again" if environment.requirements else "Mend it"
    raise UserError(
        f"the trainer in {environment.folder} did not start {how}:\n{last_lines(output)}"
        f"{mend}, or look at this machine's limits with `ulimit -a`."
    )


def _faults(project: Project, setup: list[str]) -> dict[str, str]:
    """Return the fault of each experiment that has one."""
    environment = project.trainer_environment
    settings = {name: each.train.onmt_options() for name, each in project.experiments.items()}
    caches = {
        name: CheckCache("options", environment, setup, each) for name, each in settings.items()
    }
    pending = [
        name for name, cache in caches.items() if not (cache.read() and environment.python.exists())
    ]
    if not pending:
        return {}
    console.tell("Checking the training options")
    faults = _probe(environment, setup, [settings[name] for name in pending])
    for name, fault in zip(pending, faults, strict=True):
        if fault is None:
            caches[name].write()
    return {name: fault for name, fault in zip(pending, faults, strict=True) if fault}


def findings(project: Project, with_setup: bool) -> tuple[list[UserError], list[str]]:
    """Return the faults, and the experiments that are free of them."""
    cluster = project.config.cluster
    setups = {"cluster.setup": cluster.setup if with_setup else []}
    try:
        if not cluster.trainer_python:
            project.trainer_environment.ensure()
    except UserError as error:
        return [error], []
    if with_setup and any(e.config.train.gpus for e in project.experiments.values()):
        setups["cluster.gpu.setup"] = cluster.placement(gpus=1).setup
    sharers = defaultdict(set)
    for key, setup in setups.items():
        try:
            for name, fault in _faults(project, setup).items():
                sharers[fault].add(name)
        except UserError as error:
            differ = len(set(map(tuple, setups.values()))) > 1
            both = f"\nThat was after `{key}`. `train` runs it with a GPU, and `export` without."
            return [UserError(f"{error}{both if differ else ''}")], []
    faults = [UserError(whose(names, project) + fault) for fault, names in sharers.items()]
    unsound = set().union(*sharers.values())
    return faults, [name for name in project.experiments if name not in unsound]
