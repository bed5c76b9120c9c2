"""Corrects how the stock LSF plugin learns about the site, and how it asks for memory."""

import math
import os
import re
import shlex
import subprocess
from contextlib import suppress
from pathlib import Path
from typing import Any

import snakemake_executor_plugin_lsf as plugin  # type: ignore[import-untyped]
from snakemake_interface_executor_plugins.registry import ExecutorPluginRegistry

from nmtflow.runtime.errors import UserError
from nmtflow.workflow.wiring import command_of

SNAKEMAKE_MB = 150
"""Added to each step's memory, for the Snakemake that runs it inside the job."""
_OVERRIDE = "SNAKEMAKE_LSF_MEMFMT"
_ADVICE = f"Set {_OVERRIDE} to `percpu` if your site reserves memory per task, or else to `perjob`."
_TIMEOUT_SECONDS = 60


def _reserves_per_task() -> bool:
    """Return whether LSF multiplies the figure in `rusage` by the job's CPUs.

    `rusage[mem=N/host]` would need no question, but some sites' submission scripts misread it.
    """
    if given := os.environ.get(_OVERRIDE):
        if given.lower() not in ("percpu", "perjob"):
            raise UserError(f"{_OVERRIDE} is `{given}`.\n{_ADVICE}")
        return given.lower() == "percpu"
    try:
        answer = subprocess.run(
            ["bparams", "-a"],
            capture_output=True,
            errors="replace",
            timeout=_TIMEOUT_SECONDS,
            check=True,
        )
    except subprocess.CalledProcessError as error:
        cause = f"failed: {error.stderr.strip() or error.returncode}"
    except subprocess.TimeoutExpired:
        cause = f"gave no answer for {_TIMEOUT_SECONDS} seconds."
    else:
        return bool(re.search(r"RESOURCE_RESERVE_PER_(TASK|SLOT) *= *[Yy]", answer.stdout))
    raise UserError(f"LSF's `bparams -a` {cause}\nRun again if LSF was down. {_ADVICE}")


def _event_log() -> str:
    """Return the file in which the plugin looks up a job that `bjobs` has forgotten.

    The plugin crashes on a file that it cannot read, so it gets an empty one instead.
    """
    with suppress(OSError):
        settings = Path(os.environ.get("LSF_ENVDIR", "/etc"), "lsf.conf").read_text("latin-1")
        for folder in re.findall(r'^\s*LSB_SHAREDIR\s*=\s*"?([^"\s]+)', settings, re.MULTILINE):
            for log in Path(folder).glob("*/logdir/lsb.events"):
                if os.access(log, os.R_OK):
                    return shlex.quote(str(log))
    return os.devnull


def _is_ours(job: Any) -> bool:
    return any(map(command_of, job.jobs if job.is_group() else [job]))


class Executor(plugin.Executor):  # type: ignore[misc]
    """The plugin with no `badmin`. Every figure has its unit, since the sites' differ."""

    @staticmethod
    def get_lsf_config() -> dict[str, object]:
        """Return what the plugin would learn from `badmin`, which ordinary users may not run."""
        return {
            "DEFAULT_QUEUE": "",  # bsub knows it.
            "LSB_EVENTS": _event_log(),
            "LSF_MEMFMT": "percpu",
            "per_task": _reserves_per_task(),
        }

    def _whole_mb(self, job: Any) -> int:
        per_cpu = super().get_mem(job) or 0
        return round(per_cpu * int(self.get_cpus(job))) + (SNAKEMAKE_MB if _is_ours(job) else 0)

    def get_mem(self, job: Any) -> str | None:
        """Return the figure for `rusage`. The plugin would divide it by the CPUs at every site."""
        tasks = self.get_cpus(job) if self.lsf_config["per_task"] else 1
        share = math.ceil(self._whole_mb(job) / tasks)
        return f"{share}MB" if share else None

    def get_queue_arg(self, job: Any) -> str:
        """Return the queue, and with it the options for memory that the plugin leaves out.

        `-M` is the whole figure even at a site that reserves per task, because LSF may hold the
        job, or its one large process, to that figure.
        """
        words = []
        if _is_ours(job):
            whole = f"{self._whole_mb(job)}MB"
            words += ["-R", f"select[mem>{whole}]"]
            if not re.search(r"(^| )-M", job.resources.get("lsf_extra") or ""):
                words += ["-M", whole]
        return f"{super().get_queue_arg(job)} {shlex.join(words)}"


def replace_plugin(name: str) -> None:
    """Make Snakemake use our executor under the plugin's name, which users' profiles hold."""
    ExecutorPluginRegistry().get_plugin(name).executor = Executor
