"""What sbatch is given for a job, its arguments and its script, and whether the site accepts that.

A site's submit filter may choose the partition itself, and may refuse jobs that are small or short.
Slurm does not publish such rules, so the only way to learn them is `sbatch --test-only`.
"""

import json
import math
import os
import re
import shlex
import sys
from collections.abc import Callable, Collection, Mapping
from dataclasses import asdict, replace
from functools import cache
from itertools import zip_longest
from pathlib import Path

from nmtflow.cluster import slurm
from nmtflow.cluster.job import Job, JobSpec
from nmtflow.config.cluster import Placement
from nmtflow.runtime.request import Request

# For some of our options, those of the user's that Slurm would refuse beside it, or add to it.
_RIVALS = {
    "gres": r"-G|--gpus|--gres[= ](.*,)?gpu|--tres-per-task[= ].*gpu",
    "mem": r"--mem(-per-[cg]pu)?[= ]",
    "mem-per-cpu": r"--mem(-per-[cg]pu)?[= ]",
    "cpus-per-task": r"--cpus-per-gpu",
}

SOME_DAY = slurm.Start("some day", "")
"""The start of a job that Slurm accepts but cannot place now. It sorts after every date."""

_USUAL_MINIMUMS = {
    "minutes": (15, 30, 60, 120, 240, 720),
    "mem_mb": (1024, 2048, 4096, 8192, 16384),
    "threads": (2, 4, 8, 16, 32),
}

_LATE_INPUT_SECONDS = 90

# `module` is a shell function, which a job has only if the submitting shell exported it.
_FIND_MODULE = """\
if ! type module &>/dev/null; then
    for file in "${MODULESHOME:-/none}/init/bash" /etc/profile.d/{modules,lmod,z00_lmod}.sh \\
        /etc/profile; do
        if [[ -r $file ]]; then source "$file" || true; fi
        if type module &>/dev/null; then break; fi
    done
fi"""
_MODULE_COMMANDS = {"module", "ml"}


def _users_value(keys: Placement, *names: str) -> str | None:
    """Return the value that the user's `sbatch` list gives last to an option of these names."""
    starts = "|".join(f"{name}[= ]" if name.startswith("--") else f"{name} ?" for name in names)
    values: list[str] = re.findall(rf"(?:^| )(?:{starts})(\S+)", " ".join(keys.sbatch))
    return values[-1] if values else None


def charged(keys: Placement) -> tuple[str | None, str | None]:
    """Return the account and the QOS that the user chose, in any of the ways that sbatch obeys."""
    account = _users_value(keys, "--account", "-A") or keys.account
    qos = _users_value(keys, "--qos", "-q") or keys.qos
    return account or os.environ.get("SBATCH_ACCOUNT"), qos or os.environ.get("SBATCH_QOS")


def users_gpu_type(keys: Placement) -> str | None:
    """Return the type of GPU that the user's `sbatch` list asks for, if it names one."""
    options = r"(?:(?:^| )(?:-G ?|--gpus[\w-]*[= ])|[ =,/]gpu:)"
    found = re.search(rf"{options}([^\s:,=]+)[:=]\d", " ".join(keys.sbatch))
    return found[1] if found else None


def with_the_users(ours: list[str], keys: Placement) -> list[str]:
    """Return our arguments and then the user's. Where both give a list, the job gets both lists.

    Slurm obeys only the last `--gres`, so one for a local disk would cost a training its GPU.
    """
    joined = []
    for option, *short in [["--gres"], ["--exclude", "-x"]]:
        if theirs := _users_value(keys, option, *short):
            joined += [f"{word},{theirs}" for word in ours if word.startswith(f"{option}=")]
    return [*ours, *keys.sbatch, *joined]


def obeyed(words: list[str]) -> dict[str, str]:
    """Return the value that sbatch obeys for each option, which is the last one given."""
    return dict(word.partition("=")[::2] for word in words)


def user_sets(option: str, keys: Placement) -> bool:
    """Return whether the user's `sbatch` list has something in place of this option of ours."""
    rivals = _RIVALS.get(option)
    return bool(rivals and re.search(f"(?:^| )(?:{rivals})", " ".join(keys.sbatch)))


def for_request(
    request: Request, keys: Placement, partition: str, gpu_type: str | None, memory: str
) -> list[str]:
    """Return our own arguments. `memory` is a value of `cluster.memory`."""
    options = {
        "partition": partition,
        "nodes": request.nodes,
        "ntasks": request.nodes,
        "ntasks-per-node": request.nodes > 1 and 1,
        "cpus-per-task": request.threads,
        "mem": memory == "per_node" and f"{request.mem_mb}M",
        "mem-per-cpu": memory == "per_cpu" and f"{math.ceil(request.mem_mb / request.threads)}M",
        "time": request.minutes,
        "gres": request.gpus and ":".join(filter(None, ["gpu", gpu_type, str(request.gpus)])),
        "account": keys.account,
        "qos": keys.qos,
        "constraint": keys.constraint,
    }
    return [f"--{name}={v}" for name, v in options.items() if v and not user_sets(name, keys)]


def at_least(request: Request, least: Mapping[str, int]) -> Request:
    """Return the request with each field raised to its figure in `least`, if it is below that."""
    return replace(request, **{name: max(n, getattr(request, name)) for name, n in least.items()})


def _answer(*arguments: str) -> slurm.Start | slurm.Refused:
    try:
        return slurm.would_start(*arguments)
    except slurm.Refused as refused:
        return refused


def _ladder(field: str, asked: int, most: float) -> list[int]:
    """Return the figures to try for a field, from the lowest up."""
    return sorted({int(min(n, most)) for n in _USUAL_MINIMUMS[field] if asked < min(n, most)})


def _search(
    request: Request, most: Mapping[str, float], accepts: Callable[[Request], bool]
) -> dict[str, int] | None:
    """Raise all fields together until the request is accepted, and then lower each one again."""
    ladders = {f: _ladder(f, getattr(request, f), most.get(f, 0)) for f in _USUAL_MINIMUMS}
    least: dict[str, int] = {}
    for rung in zip_longest(*ladders.values()):
        least |= {name: n for name, n in zip(ladders, rung, strict=True) if n}
        if accepts(at_least(request, least)):
            break
    else:
        return None
    for name in list(least):
        lower = (n for n in (0, *ladders[name]) if accepts(at_least(request, least | {name: n})))
        least[name] = next(lower)
    return {name: n for name, n in least.items() if n}


class SubmitFilter:
    """This asks Slurm about jobs without queueing them, and remembers the answers."""

    def __init__(self) -> None:
        self._answer = cache(_answer)  # Many jobs ask for the same.
        self._cures: dict[object, dict[str, int] | None] = {}

    def start(self, *arguments: str) -> slurm.Start | slurm.Refused:
        """Return when Slurm would start a job with these arguments, or why it never would."""
        said = self._answer(*arguments)
        if not isinstance(said, slurm.Refused):
            return said
        # Slurm says this of nodes that are only down, too.
        return SOME_DAY if said.transient or "not available" in str(said) else said

    def accepts(self, *arguments: str) -> bool:
        return not isinstance(self.start(*arguments), slurm.Refused)

    def too_large(self, arguments: list[str], smallest: list[str]) -> slurm.Refused | None:
        """Return Slurm's words if it has no place for a job, though it has for the `smallest` one.

        This tells nodes that are too small from nodes that are down, where a site hides its nodes.
        """
        said = self._answer(*arguments)
        if isinstance(said, slurm.Refused) and "configuration" in str(said):
            return None if isinstance(self._answer(*smallest), slurm.Refused) else said
        return None

    def routes(self, arguments: list[str], likely: str) -> bool:
        """Return whether the site insists on choosing the partition for a job that names none.

        It does if the job may not name even the partition that it would get. `likely` stands for
        that partition where Slurm does not say which it is.
        """
        said = self.start(*arguments)
        if isinstance(said, slurm.Refused):
            return False
        return not self.accepts(f"--partition={said.partition or likely}", *arguments)

    def minimums(
        self,
        request: Request,
        partition: str,
        most: Mapping[str, float],
        arguments: Callable[[Request], list[str]],
    ) -> dict[str, int] | None:
        """Return the figures to which a request must be raised, or None if no raise helps.

        `most` has the highest value of each field that may be raised. `arguments` turns a request
        into sbatch's arguments for this partition.
        """
        if not isinstance(said := self.start(*arguments(request)), slurm.Refused):
            return {}

        def accepts(raised: Request) -> bool:
            return self.accepts(*arguments(raised))

        # The last job that met this refusal here shows what to try first, or that nothing helps.
        key = (str(said), partition, request.gpus, frozenset(most))
        if (cure := self._cures.get(key, {})) is None:
            return None
        if not (all(n <= most[f] for f, n in cure.items()) and accepts(at_least(request, cure))):
            cure = self._cures[key] = _search(request, most, accepts)
        return cure and {name: n for name, n in cure.items() if n > getattr(request, name)}


def preamble(setup: list[str]) -> list[str]:
    """Return shell lines that run the user's `cluster.setup` and stop at the first failure.

    Strict mode must be turned on later, since `module` and `conda` read unset variables.
    """
    words = {word for line in setup for word in line.replace(";", " ").split()}
    return [*([_FIND_MODULE] if words & _MODULE_COMMANDS else []), "set -e", *setup]


def _waiting_for(paths: Collection[str]) -> list[str]:
    """Return shell lines that wait for the job's input files to appear.

    A network file system may show another node's files late. Listing the folder refreshes it.
    """
    if not paths:
        return []
    return [
        f"for file in {shlex.join(sorted(paths))}; do",
        f"    until [[ -e $file ]] || ((SECONDS > began + {_LATE_INPUT_SECONDS})); do",
        '        ls "$(dirname "$file")" &>/dev/null || true; sleep 1',
        "    done",
        '    [[ -e $file ]] || { echo "error: $file is missing on $HOSTNAME." >&2; exit 1; }',
        "done",
    ]


def _dropping_trial(trial_file: Path) -> str:
    """Return a shell line that cancels a training's trial, if it has one and that still waits."""
    named = f"read -r trial_id trial_name <{shlex.quote(str(trial_file.absolute()))}"
    # Ids are used again, so the name must agree too.
    cancel = 'scancel --state=PENDING --name="$trial_name" "$trial_id"'
    return f"{{ {named} && {cancel}; }} &>/dev/null || true"


def job_script(
    job: Job, spec: JobSpec, setup: list[str], status_file: Path, trial_file: Path | None = None
) -> str:
    """Return the script of one job.

    The script keeps `status_file` empty while it runs, and then writes its exit status there.
    """
    quoted = shlex.quote(str(status_file.absolute()))
    may_submit = shlex.join(["sbatch", "--test-only", *spec.arguments, "--wrap=true"])
    # Recovery queues its next part, unless this site lets no job submit another.
    requeue = 'scontrol requeue "$SLURM_JOB_ID"'
    go_on = f"((status != {os.EX_TEMPFAIL})) || {may_submit} &>/dev/null || {requeue}"
    at_exit = ["status=$?", "set +e", f"echo $status >{quoted}", *[go_on] * job.resumable]
    return "\n".join(
        [
            f": >{quoted}",
            f"trap {shlex.quote('; '.join([*at_exit, 'exit $status']))} EXIT",
            "trap 'exit 143' TERM",
            *preamble(setup),
            "set -euo pipefail",
            f"cd {shlex.quote(str(Path.cwd()))}",
            f"export NMTFLOW_GRANTED={shlex.quote(json.dumps(asdict(spec.request)))}",
            *([_dropping_trial(trial_file)] if trial_file and spec.request.gpus else []),
            "began=$SECONDS",
            *_waiting_for(job.reads),
            job.command,
        ]
    )


def recovery_script(job: Job, setup: list[str]) -> str:
    """Return the script of the recovery job.

    It runs `setup` only if Python or sbatch is missing without it, because the effects of `setup`
    would pass on to the jobs that it queues.
    """
    works = f"{{ {shlex.quote(sys.executable)} -c '' && type sbatch; }} &>/dev/null"
    back = f"cd {shlex.quote(str(Path.cwd()))}"
    return "\n".join([f"if ! {works}; then", *preamble(setup), back, "fi", f"exec {job.command}"])


def batch_script(bodies: list[str]) -> str:
    """Return a whole batch script. If there are several bodies, each is one task of an array."""
    if len(bodies) > 1:
        tasks = (f"{number})\n{body}\n;;" for number, body in enumerate(bodies))
        bodies = ["case $SLURM_ARRAY_TASK_ID in", *tasks, "esac"]
    return "\n".join(["#!/usr/bin/env bash", *bodies, ""])
