"""Slurm's commands."""

import os
import re
import subprocess
import time
from collections.abc import Collection
from dataclasses import dataclass

from nmtflow.errors import UserError

_QUERY_PAUSES = (1, 3, 10)
_CANCEL_SECONDS = 300

# An allocation's SLURM_* would leak into new jobs' requests; the others filter what we are told.
_INHERITED = re.compile(r"(SLURM|SQUEUE|SINFO|SCANCEL)_(?!CONF$|JWT$|CLUSTERS$)")


class Refused(UserError):
    """A command failed. The message is Slurm's own."""


@dataclass(frozen=True)
class Queued:
    id: str
    state: str
    name: str
    comment: str


def _run(*command: str, stdin: str = "") -> str:
    variables = {name: value for name, value in os.environ.items() if not _INHERITED.match(name)}
    try:
        done = subprocess.run(
            command,
            input=stdin,
            capture_output=True,
            env=variables,
            encoding="utf-8",
            errors="surrogateescape",
        )
    except FileNotFoundError:
        raise UserError(
            f"`{command[0]}` was not found, so this machine cannot reach Slurm.\n"
            "Log in to the cluster, or run here with: snakemake --cores all"
        ) from None
    if done.returncode:
        raise Refused(done.stderr.strip() or f"{command[0]} ended with status {done.returncode}")
    return done.stdout


def ask(*command: str) -> list[str]:
    """The lines of a query. A busy controller is asked again: a failure never means "none"."""
    for pause in _QUERY_PAUSES:
        try:
            return _run(*command).splitlines()
        except Refused:
            time.sleep(pause)
    try:
        return _run(*command).splitlines()
    except Refused as error:
        raise UserError(f"Slurm does not answer: {error}\nTry again in a moment.") from None


def queue(user: int) -> list[Queued]:
    """The user's jobs that have not ended."""
    lines = ask("squeue", "--all", "--noheader", f"--user={user}", "--format=%i|%T|%j|%k")
    return [Queued(*line.split("|", 3)) for line in lines if line.count("|") >= 3]


def submit(arguments: list[str], script: str) -> str:
    printed = _run("sbatch", "--parsable", *arguments, stdin=script)
    # Sites wrap sbatch in scripts that print a banner; a federation adds ";cluster".
    ids = re.findall(r"^(?:Submitted batch job )?(\d+)(?:;\S+)?\s*$", printed, re.MULTILINE)
    if not ids:
        raise Refused(f"sbatch printed no job id: {printed.strip()}")
    return str(ids[-1])


def would_accept(arguments: list[str]) -> bool:
    try:
        _run("sbatch", "--test-only", *arguments, "--wrap=true")
    except Refused:
        return False
    return True


def release(ids: Collection[str]) -> None:
    if ids:
        ask("scontrol", "release", ",".join(ids))


def cancel(ids: Collection[str]) -> None:
    """Return once these jobs have left the queue, and so can write no more."""
    deadline = time.monotonic() + _CANCEL_SECONDS
    pause = 0.2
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
        ids = [job.id for job in queue(os.getuid()) if job.id in ids]
