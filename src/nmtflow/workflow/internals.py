"""All that reads or changes Snakemake's private names, so that an upgrade has one place to mend.

Each function names the behaviour that it corrects. Snakemake is pinned, and `tests/slurm`,
`tests/workflow` and `tests/release` are the check for a new version.
"""

import logging
import os
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from snakemake.jobs import Job
from snakemake.logging import logger
from snakemake.path_modifier import PathModifier
from snakemake.persistence import PersistenceBase
from snakemake_interface_report_plugins.registry import ReportPluginRegistry  # type: ignore[import-untyped]

Handler = Callable[[Any], object]


def wrap_execute(workflow: Any, wrapper: Callable[[str, Callable[[], Any]], Any]) -> None:
    """Call `wrapper` with the executor's name and a function that goes on with the run.

    Snakemake has no hook before it starts an executor, and calls none in a dry run.
    """
    execute = workflow.execute

    def wrapped(executor_plugin: Any, **settings: Any) -> Any:
        return wrapper(executor_plugin.name, lambda: execute(executor_plugin, **settings))

    workflow.execute = wrapped


def ignore_dates_before(start: Callable[[Any], float]) -> None:
    """Take no input for newer than a job's outputs unless it is later than `start(job)`.

    A copy of a project has new dates in any order, and Snakemake would run much of it again.
    """
    oldest_output = Job.output_mintime.fget

    async def not_before_start(job: Any) -> Any:
        date = await oldest_output(job)
        return date and max(date, start(job))

    Job.output_mintime = property(not_before_start)


def allow_leading_dots(workflow: Any) -> None:
    """Let a rule's paths start with `./`, as all do with `output: .`.

    Snakemake would warn of each, and match no target to them. Its records of earlier results go by
    those paths, so they must stay as they are.
    """
    prepare_dag = workflow._prepare_dag

    def dotted(target: str) -> str:
        path = target if workflow.is_rule(target) else f"./{os.path.relpath(target)}"
        return path if any(rule.is_producer(path) for rule in workflow.rules) else target

    def prepare(*arguments: Any, **more: Any) -> None:
        settings = workflow.dag_settings
        settings.targets = frozenset(map(dotted, settings.targets))
        settings.target_files_omit_workdir_adjustment = True
        prepare_dag(*arguments, **more)

    workflow._prepare_dag = prepare
    logger.addFilter(lambda record: "starts with './'" not in str(record.msg))


def reset_request(job: Any) -> None:
    """Have a job's params and resources worked out anew. Snakemake would do that only once."""
    job._params_and_resources_resetted = False
    job.reset_params_and_resources()


def judge_by_digests(workflow: Any, is_ours: Callable[[Any], bool]) -> None:
    """Keep an upgrade of nmtflow from repeating finished work, and unknown files from passing.

    Snakemake runs a job again when its command's text changes, or it loses a param or an input.
    Only a new param, or a new input that is not `ancient`, makes one of our jobs stale.
    Snakemake also takes outputs of which it has no record as current, whatever the settings.
    It does so even if only one output lacks a record, as one does that a rule declares only later.
    """
    prepare_dag = workflow._prepare_dag

    def prepare(*arguments: Any, **more: Any) -> None:
        prepare_dag(*arguments, **more)
        records = workflow.persistence
        code, inputs, params = records._code_changed, records._input_changed, records.params_changed

        has_record = records.has_metadata

        def is_unknown(job: Any) -> bool:
            unrecorded = is_ours(job) and not any(map(records.metadata, job.output))
            return unrecorded and any(map(os.path.exists, job.output))

        def input_changed(job: Any, file: Any) -> bool:
            if is_ours(job) and not records.metadata(file):
                return is_unknown(job)
            if is_ours(job):
                timeless = {str(each) for each in job.input if each.is_ancient}
                return not {*records._input(job)} - timeless <= {*records.input(file)}
            return bool(inputs(job, file))

        def params_changed(job: Any, file: Any = None) -> Any:
            change = params(job, file)
            return (
                replace(change, only_old=set())
                if change and is_ours(job) and code(job, job.output[0])
                else change
            )

        def has_metadata(job: Any) -> bool:
            has_some = is_ours(job) and any(map(records.metadata, job.output))
            return bool(has_some or has_record(job) or is_unknown(job))

        records.has_metadata = has_metadata
        records._code_changed = lambda job, file: not is_ours(job) and code(job, file)
        records._input_changed, records.params_changed = input_changed, params_changed

    workflow._prepare_dag = prepare


def before_recording(workflow: Any, ours: Callable[[Any], object]) -> None:
    """Call `ours` with each job that Snakemake starts, submits or touches. It has no such hook."""
    records = workflow.persistence

    def first(theirs: Callable[..., Any]) -> Callable[..., Any]:
        return lambda job, *more: (ours(job), theirs(job, *more))[1]

    records.started, records.finished = first(records.started), first(records.finished)


def recorded_at(workflow: Any, job: Any) -> float | None:
    """Return when a job's outputs were recorded, 0 if it began and never ended, or else None."""
    records = filter(None, map(workflow.persistence.metadata, job.output))
    return max((record.endtime or 0 for record in records), default=None)


def before_deleting_output(workflow: Any, ours: Callable[[], object]) -> None:
    """Call `ours` before `--delete-all-output` deletes anything. Snakemake calls no hook then."""
    delete_output = workflow.delete_output

    def delete(only_temp: bool = False, dryrun: bool = False) -> None:
        if not (only_temp or dryrun):
            build_dag = workflow._build_dag
            workflow._build_dag = lambda: (build_dag(), ours())
        delete_output(only_temp=only_temp, dryrun=dryrun)

    workflow.delete_output = delete


def record_as_finished(workflow: Any, job: Any) -> None:
    """Record a queued job's params and inputs now, because no Snakemake will run inside it."""
    workflow.async_run(workflow.persistence.finished(job))


def look_again(workflow: Any) -> None:
    """Work out anew which jobs are needed. Snakemake does that only once, when it starts."""
    workflow.dag._reason.clear()
    workflow.async_run(workflow.dag.update_needrun())


def stop_scheduling(workflow: Any) -> None:
    """Tell the scheduler that nothing is left, once the whole graph is in Slurm's queue."""
    # Otherwise the folders that the jobs will write to are removed as empty. In the profile,
    # this setting would make -n hang.
    workflow.remote_execution_settings.immediate_submit = True
    # Reporting each job as finished would touch the outputs of those that are running.
    workflow.dag._needrun.clear()
    workflow.dag.ready_jobs.clear()
    workflow.scheduler._open_jobs.release()


def save_no_file_dates() -> None:
    """Keep a dry run from saving dates for `--trust-io-cache`, which fails on a full disk."""
    PersistenceBase.save_iocache = lambda _: None


def offer_no_reports() -> None:
    """Keep the parser of its options from importing NumPy, docutils and Jinja for `--report`."""
    ReportPluginRegistry.collect_plugins = lambda registry: setattr(registry, "plugins", {})


def drop_rate_limiter(workflow: Any) -> None:
    """Remove the scheduler's rate limiter, whose timer would hold up every exit by a second."""
    workflow.scheduler.job_rate_limiter = None


def retry_when(executor: Any, goes_on: Callable[[Any], bool]) -> None:
    """Submit a failed job again, without counting the try, if `goes_on` says so of its report.

    Snakemake's own `retries` would also repeat a job that fails by its own fault.
    """
    report_error = executor.report_job_error

    def report(info: Any, *arguments: Any, **more: Any) -> None:
        if goes_on(info):
            info.job.attempt -= 1
            executor.workflow.scheduler.error_callback(info.job)
        else:
            report_error(info, *arguments, **more)

    executor.report_job_error = report


def terminal_handler() -> logging.Handler:
    """Return the handler that writes to the terminal. A Snakefile cannot choose a logger plugin."""
    handlers: list[logging.Handler] = logger.handlers
    return next(each for each in handlers if each.name == "DefaultStreamHandler")


def module_name(workflow: Any) -> str | None:
    """While the Snakefile is being read, return the name under which it is imported, if it is."""
    return None if workflow.modifier.is_main_snakefile() else str(workflow.modifier.namespace)


def take_over_prefix(workflow: Any) -> Callable[[str], str]:
    """Return what a module's `prefix:` makes of a path, and leave the rules' own paths alone.

    Snakemake would put it before the corpora too, but before no param, nor any path in our code.
    """
    prefixed = workflow.modifier.path_modifier.replace_prefix
    workflow.modifier.path_modifier = PathModifier(None, None, workflow)
    return lambda path: str(prefixed(path))


def _put_first(workflow: Any, event: str, ours: Handler) -> None:
    register = getattr(workflow, event)

    def chain() -> None:
        theirs = getattr(workflow, f"_{event}")
        setattr(workflow, f"_{event}", lambda log: (ours(log), theirs(log)))

    def register_and_chain(handler: Handler) -> None:
        register(handler)
        if workflow.modifier.is_main_snakefile():  # That has just replaced ours.
            chain()

    chain()
    setattr(workflow, event, register_and_chain)


def keep_hooks(workflow: Any, project: object) -> None:
    """Run a module's hooks before those of its importer. Snakemake would ignore them."""
    kept = vars(workflow).setdefault("nmtflow_hooked", [])
    if not module_name(workflow) or project in kept:
        return
    kept.append(project)
    for event in ("onstart", "onsuccess", "onerror"):
        if declared := workflow.globals.get(event):
            _put_first(workflow, event, declared.func)
