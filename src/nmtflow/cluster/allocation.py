"""`python -m nmtflow.cluster.allocation COMMAND...` runs a training in Slurm's allocation.

The allocation may belong to a queued job, or the user may hold it through `salloc`. The command's
own --nodes, --threads, --gpus and --log say what it needs. The command learns nothing about Slurm
except its `LaunchContext`.
"""

import argparse
import json
import math
import os
import re
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from nmtflow.cluster import slurm
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.request import LaunchContext

_PORT, _TASK, _PAUSED = "--free-port", "--task", "nmtflow-paused"
_SELF = [sys.executable, "-PE" if sys.flags.ignore_environment else "-P", "-m", __spec__.name]
# srun takes what describes the job's first Slurm step, or the user's shell, for options of its own.
_INHERITED = re.compile(rf"SRUN_|SLURM_(?!({slurm.FINDING_SLURM}|JOB_ID)$)")
_JOB_SET_UP_SECONDS = 30
_GPUS = re.compile(r"\bgpu(?::[^:,=]+)??(?:[:=](\d+))?\s*(?:,|$)")


def deadline(job: str) -> float | None:
    """Return when this Slurm job will be stopped, in seconds since 1970, or None if unknown."""
    now, end = time.time(), os.environ.get("SLURM_JOB_END_TIME", "")  # From Slurm 23.02.
    if end.isdecimal() and int(end) > now:
        return int(end)
    with suppress(UserError):
        for line in slurm.ask("squeue", "--noheader", f"--jobs={job}", "--format=%A|%L"):
            if line.startswith(f"{job}|"):
                left = slurm.seconds(line.partition("|")[2].strip())
                return None if left == math.inf else now + left
    return _deadline_by_request()


def _deadline_by_request() -> float | None:
    """Estimate the deadline from the minutes that the job asked for."""
    minutes = json.loads(os.environ.get("NMTFLOW_GRANTED") or "{}").get("minutes")
    return time.time() + 60 * minutes - _JOB_SET_UP_SECONDS if minutes else None


def _nodes(wanted: int) -> list[str]:
    """Return the names of `wanted` nodes of the allocation, or raise if it has too few."""
    listed = os.environ.get("SLURM_JOB_NODELIST")
    held = slurm.ask("scontrol", "show", "hostnames", listed) if listed else []
    if len(held) < wanted:
        raise UserError(
            f"`train.nodes` is {wanted}, but this run "
            + (f"holds {len(held)}." if held else "is not in a Slurm allocation.")
            + f"\nUse `snakemake --profile slurm`, or run inside `salloc --nodes {wanted}`, or "
            "lower `train.nodes`."
        )
    return held[:wanted]


def _gpus_held(job: str, wanted: int) -> int:
    """Return the GPUs that the job holds on each node. srun refuses a step that names more."""
    for line in slurm.ask_if_offered("squeue", "-h", f"--jobs={job}", "--format=%A|%b") or []:
        if line.startswith(f"{job}|") and (found := _GPUS.search(line)):
            return int(found[1] or 1)
    # A job that has asked by --gpus or --gpus-per-task has no figure for each node.
    here = os.environ.get("SLURM_GPUS_ON_NODE", "")
    return min(wanted, int(here)) if here.isdecimal() else 0


def _srun(nodes: list[str], threads: int, *words: str, gpus: int = 0) -> str:
    """Run this module once on each node, and return what the tasks printed.

    If a task fails, this process exits with the same status.
    """
    held = re.findall(r"(?:^|,)(\d+)", os.environ.get("SLURM_JOB_CPUS_PER_NODE", ""))
    command = [
        "srun",
        f"--nodes={len(nodes)}",
        f"--ntasks={len(nodes)}",
        f"--nodelist={','.join(nodes)}",
        # From 22.05, srun does not take this over from the job.
        f"--cpus-per-task={min([threads, *map(int, held)])}",
        *("--export=ALL", "--input=none", "--wait=0", "--kill-on-bad-exit=1"),
        "--quit-on-interrupt",
        *[f"--gres=gpu:{gpus}"] * bool(gpus),  # Some sites give a step none unless it asks.
    ]
    variables = {name: value for name, value in os.environ.items() if not _INHERITED.match(name)}
    # The user's shell may be a Slurm step that holds every CPU. The option is new in 20.11.
    variables["SLURM_OVERLAP"] = "1"
    with subprocess.Popen([*command, *_SELF, *words], env=variables, stdout=-1, text=True) as srun:
        signal.signal(signal.SIGTERM, lambda *_: srun.terminate())
        signal.signal(signal.SIGINT, lambda *_: srun.terminate())
        printed = srun.communicate()[0]
    if srun.returncode:
        sys.exit(srun.returncode if srun.returncode > 0 else 128 - srun.returncode)
    return printed


def _address(node: str) -> str:
    """Return the `host:port` on this node at which the training's processes meet.

    Slurm is asked for the host, since a node's name need not resolve. The node is asked for a free
    port, and for its own name in case the site keeps its nodes private.
    """
    details = slurm.ask("scontrol", "show", "node", node, may_be_private=True)
    found = re.search(r"NodeAddr=(\S+)", " ".join(details))
    port, name = re.findall(r"^port (\d+) on (\S+)$", _srun([node], 1, _PORT), re.MULTILINE)[-1]
    host = found[1] if found else name
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _task(nodes: str, log: str, *command: str) -> int:
    """Run the command as one node's task of `srun`, and return the task's exit status."""
    node = nodes.split(",").index(os.environ["SLURMD_NODENAME"])
    context = replace(LaunchContext.given(), node=node)
    if node > 0:
        os.environ.pop("NMTFLOW_JOB", None)  # Only the first node records its usage.
    if log:
        os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 2)
    status = subprocess.call(command, env=os.environ | context.variables(), stdout=2)
    if status == os.EX_TEMPFAIL:
        # srun would take it for a failure, kill the other tasks, and report their status.
        print(_PAUSED)
        return 0
    if status < 0:
        print(f"error: training on node {node} was killed by signal {-status}.", file=sys.stderr)
    return status if status >= 0 else 128 - status


def run(command: list[str]) -> int:
    """Run the command in this process if it can run here, and otherwise through `srun`."""
    parser = argparse.ArgumentParser(allow_abbrev=False, add_help=False)
    parser.add_argument("--nodes", type=int, default=1)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--gpus", type=int, default=0)
    parser.add_argument("--log", type=Path, required=True)
    needs, job = parser.parse_known_args(command)[0], os.environ.get("SLURM_JOB_ID")
    context = LaunchContext(deadline(job)) if job else LaunchContext.given()
    if "LSB_JOBID" in os.environ:
        context = LaunchContext(_deadline_by_request())
    # At many sites, salloc leaves its shell on the login node.
    if needs.nodes == 1 and (not job or "SLURMD_NODENAME" in os.environ):
        os.execvpe(command[0], command, os.environ | context.variables())
    nodes = _nodes(needs.nodes)
    os.environ |= replace(context, address=_address(nodes[0]) if nodes[1:] else None).variables()
    # A job that writes both to its log and through srun would say everything twice.
    logging = needs.log.exists() and os.path.samestat(needs.log.stat(), os.fstat(2))
    log = str(needs.log) if logging else ""
    gpus = _gpus_held(job, needs.gpus) if job and needs.gpus else 0
    printed = _srun(nodes, needs.threads, _TASK, ",".join(nodes), log, *command, gpus=gpus)
    return os.EX_TEMPFAIL if _PAUSED in printed else 0


def main(words: list[str]) -> int | str:
    if words[0] == _PORT:
        with socket.create_server(("", 0)) as server:
            print("port", server.getsockname()[1], "on", socket.gethostname())
        return 0
    try:
        return _task(*words[1:]) if words[0] == _TASK else run(words)
    except UserError as error:
        return error.report()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
