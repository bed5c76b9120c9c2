"""Runs Slurm's commands and parses what they print."""

import math
import os
import re
import shutil
import subprocess
import time
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import tenacity

from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError

_PAUSES = (1, 3, 10)
PATIENCE_SECONDS = 3600
"""How long the controller may be away, for those who can wait."""
_PATIENT_PAUSE = 5
_CANCEL_SECONDS = 300
_ANSWER_SECONDS = 180

FINDING_SLURM = "CONF|CONF_SERVER|JWT|CLUSTERS"
"""These `SLURM_` variables say which cluster to contact, and not what to ask of it."""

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
    """Raised when Slurm's controller does not answer."""

    def __init__(self, said: object) -> None:
        super().__init__(f"Slurm does not answer: {said}\nTry again in a moment.")


class DependencyGone(SlurmUnavailable):
    """Raised when a job that another was to wait for has ended, and Slurm forgot it."""


class Refused(UserError):
    """Raised when a Slurm command fails. The message is Slurm's own."""

    @property
    def transient(self) -> bool:
        """Return whether Slurm was only busy. It may then have obeyed the command after all."""
        return bool(_TRANSIENT.search(str(self)))


IF_TRANSIENT = tenacity.retry_if_exception(lambda e: isinstance(e, Refused) and e.transient)


@dataclass(frozen=True)
class Queued:
    """One job as `squeue` lists it."""

    id: str
    state: str
    start: str
    reason: str
    partition: str
    name: str
    comment: str

    @property
    def live(self) -> bool:
        """Return whether the job has yet to end."""
        return self.state not in _ENDED

    @property
    def held(self) -> bool:
        return self.live and "Held" in self.reason


class Start(NamedTuple):
    """This is when, in ISO form, and where Slurm would start a job. Either may be unknown."""

    when: str
    partition: str


def seconds(time: str) -> float:
    """Return the seconds in `[[days-]hours:]minutes:seconds`, or infinity for any other text.

    Slurm prints words such as `UNLIMITED` in place of a time.
    """
    if not re.fullmatch(r"(\d+-)?(\d+:)+\d+", time):
        return math.inf
    parts = reversed(re.split("[-:]", time))
    return sum(int(part) * unit for part, unit in zip(parts, (1, 60, 3600, 86400), strict=False))


def reachable() -> bool:
    """Return whether this machine is set up to use Slurm.

    A machine may have the commands but no Slurm config, and then even `--version` fails.
    """
    return ask_if_offered("scontrol", "--version") is not None


def _variables() -> dict[str, str]:
    """Return the environment for a Slurm command, without the variables that would alter it."""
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


@cache  # So that it is said once.
def _say_that_it_waits() -> None:
    console.log("Slurm does not answer yet. Trying again.")


def _after_a_try(call: tenacity.RetryCallState) -> None:
    if call.outcome and isinstance(error := call.outcome.exception(), Refused) and error.transient:
        _say_that_it_waits()


def retrying(when: tenacity.retry_base, pauses: Sequence[float] = _PAUSES) -> tenacity.Retrying:
    """Return a caller that tries again after each pause. It passes on the last result or error."""
    return tenacity.Retrying(
        retry=when,
        wait=tenacity.wait_chain(*map(tenacity.wait_fixed, pauses)),
        stop=tenacity.stop_after_attempt(1 + len(pauses)),
        before_sleep=_after_a_try,
        retry_error_callback=lambda state: state.outcome and state.outcome.result(),
    )


def patiently(log: Callable[[str], None]) -> tenacity.Retrying:
    """Return a caller that keeps trying while Slurm does not answer, and says so once."""

    def say_once(call: tenacity.RetryCallState) -> None:
        if call.attempt_number == 1 and call.outcome:
            said = str(call.outcome.exception()).partition("\n")[0]
            log(f"{said} Trying for up to {PATIENCE_SECONDS // 60} minutes.")

    return tenacity.Retrying(
        retry=tenacity.retry_if_exception_type(SlurmUnavailable),
        wait=tenacity.wait_fixed(_PATIENT_PAUSE),
        stop=tenacity.stop_after_delay(PATIENCE_SECONDS),
        before_sleep=say_once,
        reraise=True,
    )


def ask(*command: str, may_be_private: bool = False) -> list[str]:
    """Return the lines that a query prints.

    A failed query is tried again and then raises, so that it is never taken for an empty answer.
    With `may_be_private`, there are no lines if the site forbids the query.
    """

    def is_private(error: BaseException) -> bool:
        return may_be_private and "denied" in str(error).lower()

    installed = shutil.which(command[0])
    when = tenacity.retry_if_exception(
        lambda error: bool(installed) and isinstance(error, Refused) and not is_private(error)
    )
    try:
        return retrying(when)(_run, *command).stdout.splitlines()
    except Refused as error:
        if is_private(error):
            return []
        raise (SlurmUnavailable(error) if installed else UserError(str(error))) from None


def ask_if_offered(*command: str) -> list[str] | None:
    """Return the lines that a command prints, or None if it fails.

    This is for features that a site may have turned off or may forbid, such as accounting.
    """
    try:
        return retrying(IF_TRANSIENT, _PAUSES[:2])(_run, *command).stdout.splitlines()
    except Refused:
        return None


def version() -> tuple[int, ...]:
    """Return the first two numbers of Slurm's version, such as (24, 11)."""
    said = "".join(ask_if_offered("scontrol", "--version") or [])
    return tuple(map(int, re.findall(r"\d+", said)[:2]))


@cache
def cluster_name() -> str:
    settings = "\n".join(ask_if_offered("scontrol", "show", "config") or [])
    found = re.search(r"^ClusterName\s*=\s*(\S+)", settings, re.MULTILINE)
    return found[1] if found else "slurm"


def queue(user: int) -> list[Queued]:
    """Return the user's jobs, including those that ended in the last few minutes.

    Each task of an array is listed separately.
    """
    options = ("--all", "--array", "--states=all", "--noheader", "--format=%i|%T|%S|%r|%P|%j|%k")
    lines = ask("squeue", f"--user={user}", *options)
    return [Queued(*line.split("|", 6)) for line in lines if line.count("|") >= 6]


def accounting_states(ids: Collection[str]) -> dict[str, str]:
    """Return the final state, by id, of those jobs that accounting knows to have ended."""
    query = ("--noheader", "--parsable2", "--format=JobID,State", f"--jobs={','.join(ids)}")
    states: dict[str, str] = {}
    for line in (ask_if_offered("sacct", *query) or []) if ids else []:
        id, _, state = line.partition("|")
        job, step, _ = id.partition(".")
        state = state.partition(" ")[0]  # "CANCELLED by 0"
        # A job whose Slurm step was killed for memory may itself be only FAILED.
        if state == "OUT_OF_MEMORY" or (state in _ENDED and not step):
            states[job] = state
    return states


def submit(arguments: list[str], script: str) -> str:
    """Submit a batch script, and return the job's id."""
    printed = _run("sbatch", "--parsable", *arguments, stdin=script).stdout
    # Sites wrap sbatch in scripts that print a banner; a federation adds ";cluster".
    ids = re.findall(r"^(?:Submitted batch job )?(\d+)(?:;\S+)?\s*$", printed, re.MULTILINE)
    if not ids:
        raise Refused(f"sbatch printed no job id: {printed.strip()}")
    return str(ids[-1])


def would_start(*arguments: str) -> Start:
    """Return when and where Slurm would start such a job. Raise `Refused` if it never would."""
    said = _run("sbatch", "--test-only", *arguments, "--wrap=true").stderr
    found = (re.search(rf"{words} (\S+)", said) for words in ("to start at", "in partition"))
    return Start(*(each[1] if each else "" for each in found))


def update(id: str, *settings: str) -> bool:
    """Change the settings of a queued job, and return whether the site allowed that."""
    return ask_if_offered("scontrol", "update", f"JobId={id}", *settings) is not None


def release(ids: Collection[str]) -> bool:
    """Allow held jobs to start, and return whether the site lets users do that."""
    for _ in range(2):
        if not ids or ask_if_offered("scontrol", "release", ",".join(ids)) is not None:
            return True
        # Slurm may have cancelled one already, since a job that it waits for has just failed.
        wanted = set(ids)
        ids = [job.id for job in queue(os.getuid()) if job.id in wanted and job.held]
    return not ids


def cancel(ids: Collection[str]) -> None:
    """Cancel these jobs, and wait until they have left the queue and can write no more files."""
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
        wanted = set(ids)
        ids = [job.id for job in queue(os.getuid()) if job.live and job.id in wanted]
