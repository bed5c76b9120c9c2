"""Opens the project while Snakemake reads the Snakefile, and prepares the run for it."""

import os
import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import partial, reduce
from pathlib import Path
from typing import Any

from snakemake.settings.types import DeploymentMethod

from nmtflow.cluster import gpus, history, slurm
from nmtflow.config.cluster import Cluster
from nmtflow.config.experiments import merged
from nmtflow.config.load import read_config
from nmtflow.config.schema import Config
from nmtflow.plan.forecast import Forecast
from nmtflow.plan.project import Project, this_machine_has_gpus, this_machines_gpu_gb
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.locations import expanded
from nmtflow.runtime.runner import collect_less_garbage
from nmtflow.workflow import internals, local_output, lsf, lsf_job, preview, queueing
from nmtflow.workflow.graph import refuse_misread_values
from nmtflow.workflow.processes import noting_snakemake
from nmtflow.workflow.wiring import command_of

_OPENED = "nmtflow_projects"


def projects(workflow: Any) -> list[Project]:
    """Return the open projects. A workflow that imports this one as several modules has several."""
    return list(vars(workflow).get(_OPENED, {}).values())


def _written(workflow: Any, module: str | None) -> tuple[Mapping[str, Any], str]:
    """Return the settings, and words for where they were written."""
    if module:
        output = workflow.config.get("output") or Config.model_fields["output"].default
        prefixed = internals.take_over_prefix(workflow)
        moved = {"output": prefixed(str(expanded(output)))} if isinstance(output, str) else {}
        return {**workflow.config, **moved}, f"the `config:` of the module {module}"
    files = [os.path.relpath(path) for path in workflow.overwrite_configfiles or ["config.yaml"]]
    typed = reduce(merged, (read_config(Path(file)) for file in files))
    # Only if no --configfile is given, since Snakemake would merge this one under that.
    if not workflow.overwrite_configfiles:
        workflow.configfile("config.yaml")
    settings = workflow.config_settings
    words = dict(word.partition("=")[::2] for word in settings.config_args)
    # Snakemake's reading of the files and of --config has made 2026.1 of `output=2026.10`.
    given = {
        key: words[key] if type(value) in (int, float) else value
        for key, value in settings.config.items()
    }
    return merged({**workflow.config, **typed}, given), " with ".join(files)


def _update_history(workflow: Any) -> None:
    # Not inside a job, which may be unable to write to the home folder.
    for project in projects(workflow) if workflow.is_main_process else ():
        history.update(project.output.usage)


def _execute(workflow: Any, executor: str, run: Callable[[], Any]) -> Any:
    """Do what depends on the executor, which Snakemake tells only after it has read the rules."""
    at_work = workflow.is_main_process and not workflow.output_settings.dryrun
    for_slurm = preview.is_for_slurm(workflow, executor)
    try:
        if executor == lsf.EXECUTOR:
            lsf.refuse_this_machine()
        if executor == "local":  # Each training would take this machine's first GPUs.
            workflow.register_resource("gpu_trainings", 1)
        _update_history(workflow)
        on_slurm = for_slurm and slurm.reachable()
        for project in projects(workflow):
            if on_slurm:
                project.requests.size_for_slurm(slurm.cluster_name(), len(list(project.jobs())))
            # An LSF job must choose the torch that was built for it, whichever GPU it has got.
            elif executor != lsf.EXECUTOR and not project.lsf_jobs:
                project.requests.size_for_this_machine()
        try:
            with ExitStack() as stack:
                if at_work:
                    stack.enter_context(noting_snakemake())
                if at_work and local_output.is_wanted(workflow, executor, projects(workflow)[0]):
                    stack.enter_context(local_output.shown(workflow, projects(workflow)[0]))
                result = run()
        finally:
            _update_history(workflow)
        if for_slurm and workflow.dryrun:
            preview.after_dry_run(workflow, projects(workflow)[0])
        elif for_slurm and not any(workflow.dag.needrun_jobs()):
            queueing.clear_up(workflow, projects(workflow)[0])
    except UserError as error:
        sys.exit(error.report())
    return result


def _has_gpus(in_lsf_job: bool, cluster: Cluster) -> bool:
    """Return whether a training could get a GPU where this command would run it."""
    executor = preview.named_executor()
    if in_lsf_job or executor == lsf.EXECUTOR:  # LSF is not asked what it has.
        return True
    if executor == "nmtflow" and slurm.reachable():
        return gpus.has_gpus(cluster)
    return this_machine_has_gpus(cluster)


def _gpu_gb(cluster: Cluster) -> float:
    """Return the memory of the smallest such GPU, or 0 if that is not known."""
    if preview.named_executor() == "nmtflow" and slurm.reachable():
        return gpus.least_gigabytes(cluster)
    return this_machines_gpu_gb(cluster)


def _dates_from(job: Any) -> float:
    return command.project.copied if (command := command_of(job)) else 0


def open_project(workflow: Any) -> Project:
    """Read and check the config. A mistake exits, since an exception would print a traceback."""
    fetch = preview.fetching() or (workflow.is_main_process and not workflow.output_settings.dryrun)
    module = internals.module_name(workflow)
    collect_less_garbage()
    try:
        if DeploymentMethod.CONDA in workflow.deployment_settings.deployment_method:
            raise UserError(
                "Snakemake would build conda environments that no step uses.\n"
                "Leave out --sdm conda and --use-conda. docs/gpus.md says how to use conda."
            )
        refuse_misread_values(workflow)
        if orders := lsf_job.orders(workflow, module):
            internals.take_over_prefix(workflow)
            written, origin = orders["config"], "the config that this job was submitted with"
        else:
            written, origin = _written(workflow, module)
        # Snakemake reads a module anew for each `use rule`.
        opened: dict[str, Project] = vars(workflow).setdefault(_OPENED, {})
        if (key := repr([module, written])) not in opened:
            project = opened[key] = Project(
                written, origin, fetch, partial(_has_gpus, bool(orders)), _gpu_gb
            )
            project.module, project.lsf_jobs = module, orders.get("jobs", {})
            project.requests.forecasts = {
                n: Forecast(*f) for n, f in orders.get("forecasts", {}).items()
            }
            if len(opened) == 1:
                internals.wrap_execute(workflow, partial(_execute, workflow))
                internals.judge_by_digests(workflow, lambda job: bool(command_of(job)))
                internals.ignore_dates_before(_dates_from)
            if project.output.root == ".":
                internals.allow_leading_dots(workflow)
        return opened[key]
    except UserError as error:
        sys.exit(error.report())
    except OSError as error:
        sys.exit(UserError(f"{error}.\nNothing was run or queued.").report())
