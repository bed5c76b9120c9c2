"""Fits a project to the stock LSF plugin, on the machine that submits."""

import os
import re
import shlex
import shutil
import sys
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from nmtflow.config.cluster import Cluster
from nmtflow.plan.project import Project
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import read_json
from nmtflow.runtime.paths import TrainingFolder
from nmtflow.runtime.request import Request
from nmtflow.workflow import internals, lsf_job

EXECUTOR = "lsf"
_UNQUOTED = "The LSF plugin hands that to a shell unquoted"


def forget(output: str) -> None:
    lsf_job.orders_file(output).unlink(missing_ok=True)


def refuse_this_machine() -> None:
    """Refuse to start where the plugin would end in a traceback, or would misquote a path.

    Otherwise put our executor in the plugin's place. `prepare` comes too late for that, because the
    plugin calls `badmin` as soon as Snakemake has made it.
    """
    if missing := [name for name in ("bsub", "bjobs", "bparams") if not shutil.which(name)]:
        raise UserError(
            f"LSF's `{missing[0]}` is not on PATH.\n"
            "Run this on the cluster's login node, or here with: snakemake --cores all"
        )
    for path in (str(Path.cwd()), sys.executable):
        if found := re.search(r"[^\w@%+=:,./-]", path):
            raise UserError(
                f"{path} has {found[0]!r} in its name. {_UNQUOTED}.\nMove or rename the folder."
            )
    from nmtflow.workflow import lsf_executor  # Slow to import, and `nmtflow status` needs none.

    lsf_executor.replace_plugin(EXECUTOR)


def resources(cluster: Cluster, gpus: int) -> dict[str, str]:
    """Return the plugin's resources, beyond threads, memory and time."""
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


def _request(job: Any) -> Request:
    amounts = [job.resources.get(name) for name in Request(1, 1, 1).resources]
    if not all(isinstance(amount, int) for amount in amounts):
        raise UserError(
            f"the rule {job.rule.name} needs whole numbers as its resources, not {amounts}.\n"
            "Mend --set-resources."
        )
    if (request := Request(job.threads, *amounts)).nodes > 1:
        raise UserError("on LSF a training has one node.\nSet `train.nodes` to 1.")
    return request


def refusals(workflow: Any, jobs: list[Any]) -> list[UserError]:
    found = []
    for job in jobs:
        try:
            _request(job)
        except UserError as error:
            found.append(error)
        command = workflow.scheduler.get_executor(job).format_job_exec(job)
        if unsafe := re.search(r'[^ ]*[$`"\\][^ ]*', command):
            advice = "Change the name, or move the setting from --config to the config file."
            found.append(UserError(f"a job's command holds {unsafe[0]}\n{_UNQUOTED}. {advice}"))
    return list({str(error): error for error in found}.values())


def _go_on_after_time_limits(executor: Any, trainings: dict[Any, TrainingFolder]) -> None:
    """Submit a training again if it ran out of time, and came further than its last job."""
    reached = dict.fromkeys(trainings, 0)
    read = dict.fromkeys(trainings, 0)

    def out_of_time(job: Any, lsf_log: Path) -> bool:
        with suppress(OSError, ValueError, LookupError, TypeError):
            ending = lsf_log.read_bytes()[read[job] :]  # Each try adds to the same file.
            read[job] += len(ending)
            command = job.params.step
            paused = (
                read_json(command.project.output.usage_of(command.name))["status"] == os.EX_TEMPFAIL
            )
            done = read_json(trainings[job].progress)["step"]
            if (paused or b"TERM_RUNLIMIT" in ending) and done > reached[job]:
                reached[job] = done
                return True
        return False

    def goes_on(info: Any) -> bool:
        if again := info.job in trainings and out_of_time(info.job, Path(info.aux["lsf_logfile"])):
            console.tell(
                f"{trainings[info.job].root} reached its time limit at step "
                f"{reached[info.job]:,}, and goes on in a new job."
            )
        return again

    internals.retry_when(executor, goes_on)


def prepare(workflow: Any, project: Project, jobs: list[Any]) -> None:
    """Give each of Snakemake's `jobs` its LSF resources, and freeze the config for them."""
    cluster, orders = project.config.cluster, {}
    idle = {"qos": cluster.qos or cluster.gpu.qos}
    for key, value in (idle | cluster.model_dump(include={"gpu_type", "mail_user"})).items():
        if value:
            console.warn(f"`cluster.{key}` has no effect on LSF; `cluster.sbatch` reaches bsub.")
    for job in jobs:
        request = _request(job)
        for name, value in resources(cluster, request.gpus).items():
            job.add_aux_resource(name, value)  # The user's own wins.
        setup = cluster.placement(request.gpus).setup
        order = {"setup": setup, "request": asdict(request), "stored": job.params.get("stored")}
        orders[job.params.step.name] = order
    config = {**project.written, "cluster": cluster.model_dump(exclude_unset=True)}
    lsf_job.give_orders(
        project.module, project.output.root, config, orders, project.requests.forecasts
    )
    trainings = {
        job: job.params.step.experiment.training for job in jobs if job.params.step.step.trains
    }
    _go_on_after_time_limits(workflow.scheduler.get_executor(jobs[0]), trainings)
