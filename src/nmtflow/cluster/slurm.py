"""Slurm's commands."""

import math
import os
import re
import shutil
import subprocess
import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cache

import tenacity

from nmtflow.errors import UserError

_PAUSES = (1, 3, 10)
_CANCEL_SECONDS = 300
_ANSWER_SECONDS = 180

FINDING_SLURM = "CONF|CONF_SERVER|JWT|CLUSTERS"
"""The `SLURM_` variables that say which cluster, and not what to ask of it."""

# An allocation's own variables would leak into new jobs' requests; the others filter what we are
# told.
_INHERITED = re.compile(rf"(SLURM|SLURMD|SRUN|SQUEUE|SINFO|SCANCEL|SACCT)_(?!({FINDING_SLURM})$)")
_OF_THIS_JOB = re.compile(
    r"TMPDIR$|NMTFLOW_GRANTED$|GPU_DEVICE_ORDINAL$|.*_VISIBLE_DEVICES$|PMIX?_"
)
_TRANSIENT = re.compile(
    r"timed? ?out|unable to contact|temporarily|try again|connection (refused|reset)|zero bytes",
    re.IGNORECASE,
)
_ENDED = {
    *("BOOT_FAIL", "CANCELLED", "COMPLETED", "DEADLINE", "FAILED"),
    *("NODE_FAIL", "OUT_OF_MEMORY", "PREEMPTED", "REVOKED", "TIMEOUT"),
}


class SlurmUnavailable(UserError):
    """The controller does not answer."""

    def __init__(self, said: object) -> None:
        super().__init__(f"Slurm does not answer: {said}\nTry again in a moment.")


class Refused(UserError):
    """A command failed. The message is Slurm's own."""

    @property
    def transient(self) -> bool:
        """Slurm was busy, and may have done it all the same."""
        return bool(_TRANSIENT.search(str(self)))


IF_TRANSIENT = tenacity.retry_if_exception(lambda e: isinstance(e, Refused) and e.transient)


@dataclass(frozen=True)
class Queued:
    id: str
    state: str
    start: str
    reason: str
    name: str
    comment: str

    @property
    def live(self) -> bool:
        return self.state not in _ENDED


def seconds(time: str) -> float:
    """From Slurm's `[[days-]hours:]minutes:seconds`, or a word such as `UNLIMITED`."""
    if not re.fullmatch(r"(\d+-)?(\d+:)+\d+", time):
        return math.inf
    parts = reversed(re.split("[-:]", time))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))


def reachable() -> bool:
    """A machine may have the commands and no config, without which they do not even say this."""
    return ask_if_offered("scontrol", "--version") is not None


def _variables() -> dict[str, str]:
    in_job = "SLURM_JOB_ID" in os.environ
    return {
        name: value
        for name, value in os.environ.items()
        if not (_INHERITED.match(name) or (in_job and _OF_THIS_JOB.match(name)))
    }


def _run(*command: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
    try:
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            env=_variables(),
            encoding="utf-8",
            errors="surrogateescape",
            timeout=_ANSWER_SECONDS,
        )
    except FileNotFoundError:
        raise Refused(
            f"`{command[0]}` was not found, so this machine cannot reach Slurm.\n"
            "Log in to the cluster, or run here with: snakemake --cores all"
        ) from None
    except subprocess.TimeoutExpired:
        raise Refused(f"{command[0]} timed out") from None
    if done.returncode:
        raise Refused(done.stderr.strip() or f"{command[0]} ended with status {done.returncode}")
    return done


def retrying(when: tenacity.retry_base, pauses: Sequence[float] = _PAUSES) -> tenacity.Retrying:
    """Return a caller that tries again after each pause. It passes on the last result or error."""
    return tenacity.Retrying(
        retry=when,
        wait=tenacity.wait_chain(*map(tenacity.wait_fixed, pauses)),
        stop=tenacity.stop_after_attempt(1 + len(pauses)),
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )


def ask(*command: str) -> list[str]:
    installed = shutil.which(command[0])
    when = tenacity.retry_if_exception_type(Refused) if installed else tenacity.retry_never
    try:
        return retrying(when)(_run, *command).stdout.splitlines()
    except Refused as error:
        raise (SlurmUnavailable(error) if installed else UserError(str(error))) from None


def ask_if_offered(*command: str) -> list[str] | None:
    try:
        return retrying(IF_TRANSIENT, _PAUSES[:2])(_run, *command).stdout.splitlines()
    except Refused:
        return None


@cache
def cluster_name() -> str:
    settings = "\n".join(ask_if_offered("scontrol", "show", "config") or [])
    found = re.search(r"^ClusterName\s*=\s*(\S+)", settings, re.MULTILINE)
    return found[1] if found else "slurm"


def queue(user: int) -> list[Queued]:
    """The user's jobs, with those that ended in the last few minutes. An array's are apart."""
    options = ("--all", "--array", "--states=all", "--noheader", "--format=%i|%T|%S|%r|%j|%k")
    lines = ask("squeue", f"--user={user}", *options)
    return [Queued(*line.split("|", 5)) for line in lines if line.count("|") >= 5]


def accounting_states(ids: Collection[str]) -> dict[str, str]:
    """The last state of those jobs of which accounting knows that they ended."""
    query = ("--noheader", "--parsable2", "--format=JobID,State", f"--jobs={','.join(ids)}")
    states: dict[str, str] = {}
    for line in (ask_if_offered("sacct", *query) or []) if ids else []:
        id, _, state = line.partition("|")
        job, step, _ = id.partition(".")
        state = state.partition(" ")[0]  # "CANCELLED by 0"
        # A job whose step was killed for memory may itself be only FAILED.
        if state == "OUT_OF_MEMORY" or (state in _ENDED and not step):
            states[job] = state
    return states


def submit(arguments: list[str], script: str) -> str:
    printed = _run("sbatch", "--parsable", *arguments, stdin=script).stdout
    # Sites wrap sbatch in scripts that print a banner; a federation adds ";cluster".
    ids = re.findall(r"^(?:Submitted batch job )?(\d+)(?:;\S+)?\s*$", printed, re.MULTILINE)
    if not ids:
        raise Refused(f"sbatch printed no job id: {printed.strip()}")
    return str(ids[-1])


def would_start(*arguments: str) -> str:
    """When, in ISO form, or nothing if Slurm does not say. Raises `Refused` if never."""
    said = _run("sbatch", "--test-only", *arguments, "--wrap=true").stderr
    found = re.search(r"to start at (\S+)", said)
    return found[1] if found else ""


def update(id: str, *settings: str) -> bool:
    """Whether the site let us."""
    return ask_if_offered("scontrol", "update", f"JobId={id}", *settings) is not None


def release(ids: Collection[str]) -> None:
    if ids and ask_if_offered("scontrol", "release", ",".join(ids)) is None:
        # Slurm may have cancelled one already, since a job that it waits for has just failed.
        listed = queue(os.getuid())
        held = [job.id for job in listed if job.id in ids and job.live and "Held" in job.reason]
        if held:
            ask("scontrol", "release", ",".join(held))


def cancel(ids: Collection[str]) -> None:
    """Return once these jobs have left the queue, and so can write no more."""
    deadline = time.monotonic() + _CANCEL_SECONDS
    pause = 0.1
    while ids:
        if time.monotonic() > deadline:
            raise UserError(
                f"jobs {', '.join(ids)} were cancelled, but have not stopped.\n"
                "Run again when `squeue` no longer lists them."
            )
        try:
            _run("scancel", *ids)
        except Refused:  # One may have ended by itself. The queue says which are left.
            pause = max(pause, 1)
        time.sleep(pause)
        pause = min(2 * pause, 10)
        ids = [job.id for job in queue(os.getuid()) if job.live and job.id in ids]
