"""What happens on the submitting machine before the first step, and after a failed one."""

import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from nmtflow import console
from nmtflow.check import findings
from nmtflow.check.wording import error_in
from nmtflow.corpus.find import passed_over
from nmtflow.errors import UserError
from nmtflow.locations import SUBMISSIONS
from nmtflow.model.archive import ModelArchive
from nmtflow.paths import Output
from nmtflow.project.project import Project
from nmtflow.workflow import lsf


def _ready_the_trainer(project: Project, queueing: bool) -> None:
    """Here, since compute nodes may have no internet."""
    cluster = project.config.cluster
    needs_setup = queueing and (cluster.setup or cluster.gpu.setup)
    if not (cluster.trainer_python and needs_setup):  # That one may run only after `module load`.
        project.trainer_environment.ensure()


def _say_what_only_a_log_would(
    project: Project, rules: set[str], shelves: set[ModelArchive]
) -> None:
    if "tokenize" in rules:
        from nmtflow.tokenizers.moses_bpe.moses import warn_of_missing_rules  # Slow to import.

        warn_of_missing_rules([project.config.source, project.config.target])
    for shelf in shelves:
        if shelf.kept.is_dir():
            console.tell(
                f"{shelf.model} is out of date. While its jobs wait it is kept in {shelf.kept}, "
                f"and then it moves to {shelf.output.replaced}."
            )


def _check_for_lsf(workflow: Any, project: Project, steps: list[Any], training: bool) -> None:
    found = lsf.refusals(workflow, steps)
    found += findings(project, training) if project.config.check else []
    if found:
        sys.exit("\n\n".join([*(fault.report() for fault in found), "Nothing was queued."]))


def _own(steps: Iterable[Any], project: Project) -> list[Any]:
    """Without targets, and the rules of a workflow that imports this one."""
    return [step for step in steps if getattr(step.params.get("step"), "project", None) is project]


def start(workflow: Any, project: Project) -> None:
    steps = _own(workflow.dag.needrun_jobs(), project)
    queueing = workflow.executor_plugin.name == "nmtflow"
    on_lsf = workflow.executor_plugin.name == lsf.EXECUTOR
    if queueing or workflow.local_exec:
        workflow.scheduler.job_rate_limiter = None  # Its timer holds up every exit by a second.
    shelves = {
        ModelArchive(Output(project.output), step.wildcards.model)
        for step in steps
        if step.params.step.rule in ("train", "export")
    }
    try:
        if not queueing and SUBMISSIONS.exists():
            from nmtflow.workflow.queueing import take_over_from_slurm  # Slow to import.

            take_over_from_slurm(workflow, project)
        if on_lsf and steps:
            _check_for_lsf(workflow, project, steps, training=bool(shelves))
            lsf.prepare(workflow, project, steps)
        elif steps:
            lsf.forget(project.output)
        if shelves and not workflow.touch:
            _ready_the_trainer(project, queueing or on_lsf)
            if queueing and project.cuda_torch != project.trainer_environment.has_cuda:
                project.cuda_torch = not project.cuda_torch  # It has only now been built.
                for step in steps:
                    step.reset_params_and_resources()
        for shelf in shelves:
            shelf.keep_all()
    except UserError as error:
        sys.exit(error.report())
    rules = {step.params.step.rule for step in steps}
    if "concatenate" in rules:
        for warning in passed_over(project.config, project.top.corpora):
            console.warn(warning)
    baseline = Path(project.output, "models", "baseline")
    if "report" in rules and "baseline" not in project.experiments and baseline.is_dir():
        console.warn(f"the report leaves out {baseline}. Add `baseline: {{}}` to `experiments`.")
    if queueing or on_lsf:
        _say_what_only_a_log_would(project, rules, shelves)


def repeat_errors(workflow: Any, project: Project) -> None:
    """Snakemake buries a step's own message under two copies of its command."""
    for step in _own(workflow.scheduler.failed, project):
        for log in filter(Path.exists, map(Path, step.log)):
            if message := error_in(log.read_text(errors="replace")):
                console.tell(f"\n{step.rule.name} failed: {message}")
