"""`nmtflow status` prints the state of each job, or follows a run to its end."""

import json
import time
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from pathlib import Path

from nmtflow import console
from nmtflow.cli.target import Target
from nmtflow.cluster.ledger import Ledger
from nmtflow.cluster.table import counted
from nmtflow.errors import UserError
from nmtflow.paths import Output
from nmtflow.sizing import history
from nmtflow.status import rows, show
from nmtflow.status.row import Row
from nmtflow.workflow import lsf

FORMAT = 1
_LONGEST_PAUSE = 60  # Every look is a question to the cluster's controller.
_TRAINING_EVERY = 60


def _follow(ledger: Ledger) -> list[Row]:
    """Print each change of state, until nothing is left in the queue."""
    said: dict[str, str] = {}
    changed = trained = time.monotonic()
    while True:
        found, queued = rows.of_submission(ledger)
        if not queued:
            return found
        now = time.monotonic()
        lines = []
        for row in found:
            if said.setdefault(row.name, row.state) != row.state:
                said[row.name], changed = row.state, now
                lines.append(
                    f"{row.name}: {'; '.join(filter(None, [row.state, show.remark(row)]))}"
                )
        if now - trained >= _TRAINING_EVERY:
            trained, running = now, (row for row in found if row.state == "running")
            lines += [show.training(row.name, row.training) for row in running if row.training]
        for line in lines:
            console.log(f"{datetime.now():%H:%M:%S} {line}")
        time.sleep(min(_LONGEST_PAUSE, 2 + (now - changed) / 20))


def run(target: Target, wait: bool, as_json: bool) -> int:
    ledger, behind = target.ledger(), 0
    on_lsf = lsf.was_used(ledger.output)
    if ledger.read().current and not on_lsf:
        found, queued = rows.of_submission(ledger)
        if wait and queued:
            console.log(show.as_text(found, following=True))
            found = _follow(ledger)
        history.update(Output(ledger.output).usage)
        if not as_json and show.overall(found) == "done":
            with suppress(UserError, SystemExit):  # The submission stands, whatever the config is.
                behind = len(target.graph().needed)
    else:
        if on_lsf:
            console.log("On LSF, this goes by files alone. `bjobs -p` says why a job waits.")
        if wait and rows.snakemake_is_running():
            console.log("Only a run on Slurm can be followed. This is the state now.")
        found = rows.of_files(target.graph())
    state = show.overall(found)
    report = {"format": FORMAT, "state": state, "jobs": [asdict(row) for row in found]}
    print(json.dumps(report, indent=2) if as_json else show.as_text(found))
    page = Path(Output(ledger.output).report)
    if behind:
        print(
            f"That was the last submission. For the config as it is now, {counted(behind)} must "
            "still run: `nmtflow plan` has the list."
        )
    elif state == "done" and page.exists() and not as_json:
        print(f"The results are in {page}")
    return int(wait and state != "done")
