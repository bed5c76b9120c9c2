"""Fits a project to the stock LSF plugin, on the machine that submits."""

import os
import re
import shlex
import shutil
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from nmtflow import console
from nmtflow.config.cluster import Cluster
from nmtflow.errors import UserError
from nmtflow.runtime.files import read_json
from nmtflow.sizing.request import Request
from nmtflow.workflow import lsf_job

if TYPE_CHECKING:
    from nmtflow.project.project import Project

EXECUTOR = "lsf"
_UNQUOTED = "The LSF plugin hands that to a shell unquoted"


def was_used(output: str) -> bool:
    """Whether the last run of this output went to LSF."""
    return lsf_job.orders_file(output).exists()


def forget(output: str) -> None:
    lsf_job.orders_file(output).unlink(missing_ok=True)


def guard(workflow: Any) -> None:
    """The plugin starts before any hook, and ends in a traceback where there is no LSF."""
    execute = workflow.execute

    def guarded(executor_plugin: Any, **settings: Any) -> Any:
        if executor_plugin.name == EXECUTOR:
            try:
                _refuse_this_place()
            except UserError as error:
                sys.exit(error.report())
        return execute(executor_plugin=executor_plugin, **settings)

    workflow.execute = guarded


def _refuse_this_place() -> None:
    if missing := [name for name in ("bsub", "badmin", "lsclusters") if not shutil.which(name)]:
        raise UserError(
            f"LSF's `{missing[0]}` is not on PATH.\n"
            "Run this on the cluster's login node, or here with: snakemake --cores all"
        )
    for path in (str(Path.cwd()), sys.executable):
        if found := re.search(r"[^\w@%+=:,./-]", path):
            raise UserError(
                f"{path} has {found[0]!r} in its name. {_UNQUOTED}.\nMove or rename the folder."
            )


def resources(cluster: Cluster, gpus: int) -> dict[str, str]:
    """The plugin's, beyond threads, memory and time."""
    placement = cluster.placement(gpus)
    extra = []
    if gpus:
        # LSF's default lets other jobs use the same GPU.
        extra += ["-gpu", f"num={gpus}:j_exclusive=yes"]
    if placement.constraint:
        extra += ["-R", f"select[{placement.constraint}]"]
    if placement.nodelist:
        extra += ["-m", " ".join(placement.nodelist).replace(",", " ")]
    named = {
        "lsf_queue": " ".join(placement.partition).replace(",", " "),
        "lsf_project": placement.account and shlex.quote(placement.account),
        "lsf_extra": shlex.join([*extra, *placement.sbatch]),
    }
    return {name: value for name, value in named.items() if value}


def _request(step: Any) -> Request:
    amounts = [step.resources.get(name) for name in Request(1, 1, 1).resources]
    if not all(isinstance(amount, int) for amount in amounts):
        raise UserError(
            f"the rule {step.rule.name} needs whole numbers as its resources, not {amounts}.\n"
            "Mend --set-resources."
        )
    if (request := Request(step.threads, *amounts)).nodes > 1:
        raise UserError("on LSF a training has one node.\nSet `train.nodes` to 1.")
    return request


def refusals(workflow: Any, steps: list[Any]) -> list[UserError]:
    found = []
    for step in steps:
        try:
            _request(step)
        except UserError as error:
            found.append(error)
        command = workflow.scheduler.get_executor(step).format_job_exec(step)
        if unsafe := re.search(r'[^ ]*[$`"\\][^ ]*', command):
            advice = "Rename the file, or move the setting from --config to the config file."
            found.append(UserError(f"a job's command holds {unsafe[0]}\n{_UNQUOTED}. {advice}"))
    return list({str(error): error for error in found}.values())


def _go_on_after_time_limits(executor: Any, trainings: dict[Any, Path]) -> None:
    """Snakemake's own `retries` would also repeat a training that fails by itself."""
    report_error = executor.report_job_error
    reached = dict.fromkeys(trainings, 0)
    read = dict.fromkeys(trainings, 0)

    def out_of_time(step: Any, lsf_log: Path) -> bool:
        with suppress(OSError, ValueError, LookupError, TypeError):
            ending = lsf_log.read_bytes()[read[step] :]  # Each try adds to the same file.
            read[step] += len(ending)
            paused = read_json(step.params.step.usage)["status"] == os.EX_TEMPFAIL
            done = read_json(trainings[step] / "progress.json")["step"]
            if (paused or b"TERM_RUNLIMIT" in ending) and done > reached[step]:
                reached[step] = done
                return True
        return False

    def report(info: Any, *arguments: Any, **more: Any) -> None:
        if info.job in trainings and out_of_time(info.job, Path(info.aux["lsf_logfile"])):
            console.tell(
                f"{trainings[info.job]} reached its time limit at step {reached[info.job]:,}, "
                "and goes on in a new job."
            )
            info.job.attempt -= 1  # So that this try is not counted.
            executor.workflow.scheduler.error_callback(info.job)
        else:
            report_error(info, *arguments, **more)

    executor.report_job_error = report


def prepare(workflow: Any, project: "Project", steps: list[Any]) -> None:
    """`steps` are this project's that will run."""
    cluster, jobs = project.config.cluster, {}
    idle = {"qos": cluster.qos or cluster.gpu.qos}
    for key, value in (idle | cluster.model_dump(include={"gpu_type", "mail_user"})).items():
        if value:
            console.warn(f"`cluster.{key}` has no effect on LSF; `cluster.sbatch` reaches bsub.")
    for step in steps:
        request = _request(step)
        for name, value in resources(cluster, request.gpus).items():
            step.add_aux_resource(name, value)  # The user's own wins.
        setup = cluster.placement(request.gpus).setup
        jobs[step.params.step.usage.stem] = {"setup": setup, "request": asdict(request)}
    config = {**project.written, "cluster": cluster.model_dump(exclude_unset=True)}
    lsf_job.give_orders(project.module, project.output, config, jobs)
    executor = workflow.scheduler.get_executor(steps[0])
    if "SNAKEMAKE_LSF_MEMFMT" not in os.environ:
        # The plugin divides by the CPUs, while LSF reserves per host unless a site says otherwise.
        executor.lsf_config["LSF_MEMFMT"] = "perjob"
    trainings = {
        step: Path(step.params.step.experiment.training)
        for step in steps
        if step.params.step.rule == "train"
    }
    _go_on_after_time_limits(executor, trainings)
