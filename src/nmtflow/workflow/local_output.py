"""Shows a run on this machine as a line for each step, in place of Snakemake's own output.

Snakemake's log file keeps everything. Its warnings and errors are shown as it wrote them, except
that a job of ours that fails is explained by its own message or its log.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from snakemake_interface_logger_plugins.common import LogEvent

from nmtflow.plan.project import Project
from nmtflow.runtime import console, usage
from nmtflow.runtime.errors import error_in, last_lines
from nmtflow.workflow import final_scores, internals
from nmtflow.workflow.hooks import errors_of
from nmtflow.workflow.watch import Watch, for_standard_error, watching
from nmtflow.workflow.wiring import Command, command_of, own_jobs

# The starts of Snakemake's routine remarks. One that is not known here is shown.
_ROUTINE = (
    *("Building DAG", "Using shell", "Conda environments: ignored", "Select jobs", "Elapsed time"),
    *("Singularity containers: ignored", "Shutting down", "Exiting because a job"),
)


def is_wanted(workflow: Any, executor: str, project: Project) -> bool:
    """Return whether this is a local run of nmtflow alone, with no flag about what to print."""
    asked = workflow.output_settings
    flags = asked.printshellcmds, asked.verbose, asked.quiet, asked.debug_dag, asked.stdout
    is_local = executor == "local" and workflow.is_main_process and not project.module
    return is_local and not (any(flags) or asked.log_handler_settings)


def _why_it_failed(job: Any, command: Command) -> str:
    """Return what Snakemake's error would not: it has only the job's long command."""
    log, title = Path(job.log[0]), command.project.title(command.step, job.wildcards)
    used = usage.read(Path(command.project.output.usage_of(command.name)))
    if used and used.was_interrupted:
        return f"{title} was interrupted. The same command goes on from there."
    output = log.read_text(errors="replace") if log.exists() else ""
    if used and used.status == 1 and error_in(output):  # The job has shown that itself.
        return f"{title} failed. Its log is {log}"
    how = "was killed" if used and used.status is None else "failed"
    return f"{title} {how}. Its log is {log}, which ends:\n{last_lines(output)}".rstrip()


class _Listener:
    """Takes Snakemake's records before its handler for the terminal does."""

    def __init__(self, workflow: Any, watch: Watch, handler: logging.Handler) -> None:
        self._workflow, self._watch, self._handler = workflow, watch, handler
        self._jobs: dict[int, Any] = {}
        self._failed: set[int] = set()
        self.went_on_after_failure = False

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

    def _fail(self, job: Any, record: logging.LogRecord) -> None:
        if job.jobid not in self._failed:  # Snakemake repeats each error at the end.
            self._failed.add(job.jobid)
            self._watch.ended(self._key(job), None)
            command = command_of(job)
            self._watch.say(
                _why_it_failed(job, command) if command else self._handler.format(record)
            )

    def _is_routine(self, record: logging.LogRecord) -> bool:
        text = str(record.msg)
        if text.startswith("Complete log"):
            return not self._failed
        repeats_our_command = "CalledProcessError" in text and "NMTFLOW_JOB=" in text
        is_event = hasattr(record, "event") and record.levelno < logging.WARNING
        return repeats_our_command or is_event or text.startswith(_ROUTINE)

    def __call__(self, record: logging.LogRecord) -> bool:
        fields = vars(record)
        event = fields.get("event")
        if event == LogEvent.JOB_INFO and (job := self._job(fields["jobid"])):
            self._start(job)
        elif event == LogEvent.JOB_FINISHED and (job := self._job(fields["job_id"])):
            self._watch.ended(self._key(job), len(self._jobs))
            self.went_on_after_failure = bool(self._failed)
        elif event == LogEvent.JOB_ERROR and (job := self._job(fields["jobid"])):
            self._fail(job, record)
        elif not self._is_routine(record):
            self._watch.say(self._handler.format(record))
        return False


def _results(workflow: Any, project: Project) -> str:
    """Return the scores and the report that the run's targets include."""
    commands = [job.params.step for job in own_jobs(workflow.dag.jobs, project)]
    scored = {each.experiment.name for each in commands if each.step.name == "score"}
    found = final_scores.of_models(project.output, [n for n in project.experiments if n in scored])
    parts = [final_scores.as_text(found)] if found else []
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
    with watching(for_standard_error()) as watch:
        handler.addFilter(listener := _Listener(workflow, watch, handler))
        try:
            yield
        finally:
            handler.removeFilter(listener)
            for message in errors_of(workflow, project) if listener.went_on_after_failure else ():
                watch.say(message)
    if results := _results(workflow, project):
        console.log(results)
