"""What happens on the submitting machine before the first job, and after a failed one."""

import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from nmtflow.check import advice
from nmtflow.check.findings import findings
from nmtflow.check.gpus import torch_for_cpus
from nmtflow.data.fetch.find import passed_over
from nmtflow.model.archive import ModelArchive
from nmtflow.plan import redraw
from nmtflow.plan.ownership import protect
from nmtflow.plan.project import Project
from nmtflow.plan.steps.declaration import CONCATENATE, Step
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError, error_in
from nmtflow.runtime.locations import SUBMISSIONS
from nmtflow.workflow import internals, lsf
from nmtflow.workflow.graph import files_written, forecast_trainings, take_over_training
from nmtflow.workflow.wiring import Command, own_jobs


def _build_environments(project: Project, commands: list[Command], queueing: bool) -> None:
    """Build them on this machine, since compute nodes may have no internet."""
    cluster = project.config.cluster
    needs_setup = queueing and (cluster.setup or cluster.gpu.setup)
    if not (cluster.trainer_python and needs_setup):  # That one may run only after `module load`.
        with_torch = (each for each in commands if each.step.in_trainer or each.step.in_comet)
        for environment in {each.environment for each in with_torch}:
            environment.ensure()


def _warn(project: Project, steps: dict[str, Step]) -> None:
    warnings = list(advice.warnings(project)) if steps else []
    if any(step.stage is CONCATENATE for step in steps.values()):
        warnings += passed_over(project.config, project.top.corpora)
    baseline = Path(project.output.model("baseline"))
    if "report" in steps and "baseline" not in project.experiments and baseline.is_dir():
        warnings.append(f"the report leaves out {baseline}. Add `baseline: {{}}` to `experiments`.")
    if notice := project.choices.notice():
        console.tell(notice)
    for warning in warnings:
        console.warn(warning)


def _say_what_only_a_log_would(
    project: Project, steps: Iterable[Step], archives: Iterable[ModelArchive]
) -> None:
    for warn in filter(None, (step.warn for step in steps)):
        warn(project.config)
    for archive in archives:
        if archive.kept.is_dir():
            console.tell(
                f"{archive.model} is out of date. While its jobs wait it is kept in "
                f"{archive.kept}, and then it moves to {archive.output.replaced}."
            )


def _check_for_lsf(workflow: Any, project: Project, jobs: list[Any], training: bool) -> None:
    found = lsf.refusals(workflow, jobs)
    found += findings(project, training) if project.config.check else []
    trainings = (job for job in jobs if job.params.step.step.trains and job.resources.get("gpu"))
    if project.config.check and any(
        job.params.step.experiment in project.requests.on_gpus for job in trainings
    ):
        found += torch_for_cpus(project)
    if found:
        sys.exit("\n\n".join([*(fault.report() for fault in found), "Nothing was queued."]))


def _record_choices(workflow: Any, project: Project, jobs: list[Any], at_once: bool) -> None:
    """Have the choices that a job depends on recorded when it starts, or when all are queued."""
    pending = {job: job.params.digest for job in jobs if job.params.step.step.stage}

    def record(job: Any) -> None:
        if job in pending:
            project.choices.record(
                {pending.pop(each) for each in ([*pending] if at_once else [job])}
            )

    internals.before_recording(workflow, record)


def start(workflow: Any, project: Project) -> None:
    forecast_trainings(workflow)
    jobs = own_jobs(workflow.dag.needrun_jobs(), project)
    commands = [job.params.step for job in jobs]
    queueing = workflow.executor_plugin.name == "nmtflow"
    on_lsf = workflow.executor_plugin.name == lsf.EXECUTOR
    if queueing or workflow.local_exec:
        internals.drop_rate_limiter(workflow)
    replaced = {command.experiment.name for command in commands if command.step.in_trainer}
    archives = [ModelArchive(project.output, name) for name in sorted(replaced)]
    try:
        protect([files_written(workflow, job) for job in jobs], project.output, project.copied)
        for error in advice.refusals(project):
            raise error
        if not queueing and SUBMISSIONS.exists():
            from nmtflow.workflow.queueing import take_over_from_slurm  # Slow to import.

            take_over_from_slurm(workflow, project)
        if on_lsf and jobs:
            _check_for_lsf(workflow, project, jobs, training=bool(archives))
            lsf.prepare(workflow, project, jobs)
        elif jobs:
            lsf.forget(project.output.root)
        if not workflow.touch:
            _build_environments(project, commands, queueing or on_lsf)
            if (
                queueing
                and project.requests.cuda_torch != project.requests.trainer_environment.has_cuda
            ):
                # The trainer has only now been built.
                project.requests.size_for(project.requests.cluster_name, project.requests.gpus)
                for job in jobs:
                    internals.reset_request(job)
        for warning in project.evaluation.write_added_sets() if jobs else ():
            console.warn(warning)
        for archive in archives:
            archive.keep_all()
        for job in (job for job in jobs if job.params.step.step.trains):
            if not queueing:  # A submission must first stop the job that it replaces.
                take_over_training(job)
            if project.requests.reuses(experiment := job.params.step.experiment):
                ModelArchive(project.output, experiment.name).keep_log(Path(job.log[0]))
        project.lineage.note_owners()
        if any(command.step.name == "split" for command in commands):
            redraw.save_earlier_sets(project)
    except UserError as error:
        sys.exit(error.report())
    except OSError as error:
        sys.exit(UserError(f"{error}.\nMend that, or set `output` elsewhere.").report())
    _record_choices(workflow, project, jobs, at_once=queueing)
    steps = {command.step.name: command.step for command in commands}
    _warn(project, steps)
    if queueing or on_lsf:
        _say_what_only_a_log_would(project, steps.values(), archives)


def before_deleting(workflow: Any, project: Project) -> None:
    """Keep `--delete-all-output` from deleting a model, or a file that no run has made."""
    files = [files_written(workflow, job) for job in own_jobs(workflow.dag.jobs, project)]
    try:
        protect(files, project.output, project.copied)
        for name in project.experiments:
            ModelArchive(project.output, name).keep_all()
    except UserError as error:
        sys.exit(error.report())


def errors_of(workflow: Any, project: Project) -> Iterator[str]:
    """Yield each failed job's own message."""
    for job in own_jobs(workflow.scheduler.failed, project):
        for log in filter(Path.exists, map(Path, job.log)):
            if message := error_in(log.read_text(errors="replace")):
                yield f"\n{job.rule.name} failed: {message}"


def repeat_errors(workflow: Any, project: Project) -> None:
    """Print the jobs' errors again, if Snakemake's output has buried them under their commands."""
    for message in () if console.WATCHED in os.environ else errors_of(workflow, project):
        console.tell(message)
