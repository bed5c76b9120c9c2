"""Shows a run on this machine as a line for each step, in place of Snakemake's own output.

Snakemake's log file keeps everything, and its errors and warnings are shown as it wrote them.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from snakemake_interface_logger_plugins.common import LogEvent

from nmtflow import console
from nmtflow.project.project import Project
from nmtflow.status import scores, screen
from nmtflow.status.watch import Watch, watching
from nmtflow.workflow import internals
from nmtflow.workflow.wiring import command_of, own_jobs

# The starts of Snakemake's routine remarks. One that is not known here is shown.
_ROUTINE = (
    *("Building DAG", "Using shell", "Conda environments: ignored", "Select jobs", "Elapsed time"),
    *("Complete log", "Singularity containers: ignored"),
)


def is_wanted(workflow: Any, executor: str, project: Project) -> bool:
    """Return whether this is a local run of nmtflow alone, with no flag about what to print."""
    asked = workflow.output_settings
    flags = asked.printshellcmds, asked.verbose, asked.quiet, asked.debug_dag, asked.stdout
    is_local = executor == "local" and workflow.is_main_process and not project.module
    return is_local and not (any(flags) or asked.log_handler_settings)


class _Listener:
    """Takes Snakemake's records before its handler for the terminal does."""

    def __init__(self, workflow: Any, watch: Watch, handler: logging.Handler) -> None:
        self._workflow, self._watch, self._handler = workflow, watch, handler
        self._jobs: dict[int, Any] = {}
        self._has_failed = False

    def _job(self, number: int) -> Any:
        """Return a job that does some work, or None for a target such as `all`."""
        if number not in self._jobs:
            dag = self._workflow.dag
            self._jobs |= {dag.jobid(job): job for job in dag.needrun_jobs() if not job.is_norun}
        return self._jobs.get(number)

    @staticmethod
    def _key(job: Any) -> str:
        return str(job.log[0]) if command_of(job) else str(job.jobid)

    def _start(self, job: Any) -> None:
        title, progress = job.rule.name, None
        if command := command_of(job):
            title = command.project.title(command.step, job.wildcards)
            progress = command.experiment.training.progress if command.step.trains else None
        self._watch.started(self._key(job), title, progress)

    def __call__(self, record: logging.LogRecord) -> bool:
        fields = vars(record)
        event = fields.get("event")
        if event == LogEvent.JOB_INFO and (job := self._job(fields["jobid"])):
            self._start(job)
        elif event == LogEvent.JOB_FINISHED and (job := self._job(fields["job_id"])):
            self._watch.ended(self._key(job), len(self._jobs))
        elif event == LogEvent.JOB_ERROR and (job := self._job(fields["jobid"])):
            self._watch.ended(self._key(job), None)
        self._has_failed |= record.levelno >= logging.ERROR
        is_routine = str(record.msg).startswith(_ROUTINE) and not (
            self._has_failed and str(record.msg).startswith("Complete log")
        )
        if record.levelno >= logging.WARNING or not (event or is_routine):
            self._watch.say(self._handler.format(record))
        return False


def _results(workflow: Any, project: Project) -> str:
    """Return the scores and the report that the run's targets include."""
    commands = [job.params.step for job in own_jobs(workflow.dag.jobs, project)]
    scored = {each.experiment.name for each in commands if each.step.name == "score"}
    found = scores.of_models(project.output, [n for n in project.experiments if n in scored])
    parts = [scores.as_text(found)] if found else []
    if (
        any(each.step.name == "report" for each in commands)
        and Path(project.output.report).exists()
    ):
        parts.append(f"The report is {project.output.report}")
    return "".join(f"\n{part}\n" for part in parts).removesuffix("\n")


@contextmanager
def shown(workflow: Any, project: Project) -> Iterator[None]:
    """Show the run that is executed within the block, and then its results."""
    handler = internals.terminal_handler()
    with watching(screen.for_standard_error()) as watch:
        handler.addFilter(listener := _Listener(workflow, watch, handler))
        try:
            yield
        finally:
            handler.removeFilter(listener)
    if results := _results(workflow, project):
        console.log(results)
