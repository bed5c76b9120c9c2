"""Runs a step of the checks in the trainer's environment, as a job would."""

import shlex
from pathlib import Path

from nmtflow.check.scratch import as_a_job, run_script
from nmtflow.plan.steps.commands import trainer_command
from nmtflow.runtime.environment import Environment
from nmtflow.runtime.errors import UserError, error_in, last_lines

LIMIT_SECONDS = 900  # Importing torch from a busy network disk can take minutes.


def run(environment: Environment, setup: list[str], scratch: Path, *words: str) -> None:
    """Run the step that `words` name, and raise its error if it fails."""
    log = scratch / "log"
    command = f"{trainer_command(environment)} {shlex.join([*words, f'--log={log}'])}"
    result = run_script(scratch / "probe", as_a_job(setup, scratch, command), LIMIT_SECONDS)
    if result.status == 0:
        return
    output = result.output + (log.read_text(errors="replace") if log.exists() else "")
    if message := error_in(output):
        raise UserError(message)
    how = f"in {LIMIT_SECONDS} seconds" if result.status is None else f"(status {result.status})"
    mend = "Delete it to have it built again" if environment.requirements else "Mend it"
    raise UserError(
        f"the trainer in {environment.folder} did not start {how}:\n{last_lines(output)}"
        f"{mend}, or look at this machine's limits with `ulimit -a`."
    )
