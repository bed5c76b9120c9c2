"""A checked config and all that follows from it, for the rules to wire together."""

import os
import re
import sys
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from snakemake.settings.types import DeploymentMethod

from nmtflow.config.load import load
from nmtflow.config.schema import Config
from nmtflow.config.syntax import check_syntax
from nmtflow.corpus.download import fetch_missing
from nmtflow.corpus.find import Corpora, local_files
from nmtflow.envs.environment import Environment
from nmtflow.errors import UserError
from nmtflow.locations import expanded
from nmtflow.project.experiment import Experiment
from nmtflow.project.state import first_seen, same_choice
from nmtflow.project.sweeps import levelled
from nmtflow.sizing.estimate import estimates
from nmtflow.sizing.request import Estimate
from nmtflow.workflow import importing, lsf, lsf_job, preview
from nmtflow.workflow.overrides import refuse_misread_values

_OPENED = "nmtflow_projects"


def _refuse_braces(corpora: Corpora) -> None:
    for path in local_files([*corpora.train, *corpora.own_corpora()]):
        if re.search(r"\{.*\}", path):
            raise UserError(f"Snakemake takes the braces in {path} for a wildcard.\nRename it.")


class Project:
    module: str | None = None
    """The name under which another workflow imports it."""
    lsf_jobs: Mapping[str, Any] = {}
    """Inside an LSF job: what each job was submitted with, by name."""

    def __init__(self, raw: Mapping[str, Any], origin: str, fetch: bool = False) -> None:
        self.written = raw
        self.config = config = load(raw, origin)
        self.output = os.path.normpath(expanded(config.output))
        self.top = Experiment("", config, self.output, None)
        self.experiments = {
            name: Experiment(name, run.config, self.output, self.top, run.sweep)
            for name, run in config.runs().items()
        }
        everything = [self.top, *self.experiments.values()]
        for corpora in {each.variants["concatenate"]: each.corpora for each in everything}.values():
            if fetch:
                fetch_missing(corpora)
            _refuse_braces(corpora)
        self._share_trainings()
        self.variants = sorted({name for each in everything for name in each.variants.values()})
        self.data_files = list(dict.fromkeys(f for each in everything for f in each.data_files))
        self.first_seen = first_seen(self.output)
        self.trainer_environment = Environment.chosen_by(config.cluster)
        self.cuda_torch = self.trainer_environment.has_cuda
        self.runs_on = "local"
        """The cluster whose history sizes the jobs. Snakemake tells only after it has parsed."""
        self._estimates: dict[tuple[str, int, bool], dict[str, Estimate]] = {}

    def _share_trainings(self) -> None:
        alike = defaultdict(list)
        for experiment in self.experiments.values():
            alike[experiment.lineage["train"]].append(experiment)
        for settings, sharers in alike.items():
            # Remembered, so that a new experiment never takes a training over, wherever it stands.
            sharers.sort(key=lambda each: not each.has_checkpoints)
            owner = same_choice([self.output, settings], [each.name for each in sharers])
            for experiment in sharers:
                experiment.trained_as = owner

    def _estimates_of(self, experiment: Experiment) -> dict[str, Estimate]:
        key = experiment.name, experiment.config.bpe.merges, self.cuda_torch
        if key not in self._estimates:
            self._estimates[key] = estimates(
                experiment.data_config, experiment.corpora, self.runs_on, self.cuda_torch
            )
        return self._estimates[key]

    def estimate(self, experiment: Experiment, rule: str) -> Estimate:
        own = self._estimates_of(experiment)[rule]
        if rule != "train" or not experiment.sweep:
            return own
        others = (each for each in self.experiments.values() if each.sweep == experiment.sweep)
        return levelled(own, [self._estimates_of(each)[rule] for each in others])


def projects(workflow: Any) -> list[Project]:
    """Those that it has opened: several, if it imports this workflow as several modules."""
    return list(vars(workflow).get(_OPENED, {}).values())


def _written(workflow: Any, module: str | None) -> tuple[Mapping[str, Any], str]:
    """The settings, and where they stand."""
    if module:
        output = workflow.config.get("output") or Config.model_fields["output"].default
        prefixed = importing.take_over_prefix(workflow)
        moved = {"output": prefixed(str(expanded(output)))} if isinstance(output, str) else {}
        return {**workflow.config, **moved}, f"the `config:` of the module {module}"
    files = [os.path.relpath(path) for path in workflow.overwrite_configfiles or ["config.yaml"]]
    for file in files:
        check_syntax(Path(file))
    # Only if no --configfile is given, since Snakemake would merge this one under that.
    if not workflow.overwrite_configfiles:
        workflow.configfile("config.yaml")
    return workflow.config, " with ".join(files)


def open_project(workflow: Any) -> Project:
    """Exits on a mistake, which is the only way out of a Snakefile that prints no traceback."""
    fetch = preview.fetching() or (workflow.is_main_process and not workflow.output_settings.dryrun)
    module = importing.module_name(workflow)
    try:
        if DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method:
            raise UserError(
                "Snakemake would build conda environments that no step uses.\n"
                "Leave out --sdm conda and --use-conda. docs/training.md says how to use conda."
            )
        refuse_misread_values(workflow)
        if orders := lsf_job.orders(workflow, module):
            importing.take_over_prefix(workflow)
            written, origin = orders["config"], "the config that this job was submitted with"
        else:
            written, origin = _written(workflow, module)
        # Snakemake reads a module anew for each `use rule`.
        opened: dict[str, Project] = vars(workflow).setdefault(_OPENED, {})
        if (key := repr([module, written])) not in opened:
            project = opened[key] = Project(written, origin, fetch)
            project.module, project.lsf_jobs = module, orders.get("jobs", {})
            lsf.guard(workflow)
            preview.attach(workflow, project)
        return opened[key]
    except UserError as error:
        sys.exit(error.report())
    except OSError as error:
        sys.exit(UserError(f"{error}.\nNothing was run or queued.").report())
