"""`nmtflow status` prints the state of each job, or follows a run to its end."""

import json
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from nmtflow.cli.target import Target
from nmtflow.cluster import history, slurm
from nmtflow.cluster.ledger import Ledger
from nmtflow.cluster.table import counted
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.paths import Output
from nmtflow.workflow import final_scores, lsf, processes
from nmtflow.workflow.status import follow, rows, show
from nmtflow.workflow.status.row import Row

if TYPE_CHECKING:
    from nmtflow.plan.graph import Graph

FORMAT = 1
CANNOT_KNOW = 3
"""The exit status if the run's state cannot be learnt. 1 is a failed run, and 2 a wrong option."""


def rows_of(
    target: Target, ledger: Ledger, wait: bool = False, graph: "Graph | None" = None
) -> tuple[list[Row], list[str], bool]:
    """Return the rows, the remarks below them, and whether they are those of a submission."""
    usage = Output(ledger.output).usage
    if lsf.was_used(ledger.output):
        console.log("On LSF, this goes by files alone. `bjobs -p` says why a job waits.")
    elif found := follow.submission(ledger) if wait else rows.of_submission(ledger).rows:
        history.update(usage)
        return found, processes.remarks(None), True
    if wait:
        follow.without_ledger(ledger)
    queued = rows.unlisted_jobs(ledger)
    remarks = processes.remarks(None if queued else usage)
    graph = graph or target.graph()
    remarks += [show.INTERRUPTED] if queued or (ledger.was_interrupted() and graph.needed) else []
    return rows.of_files(graph, queued), remarks, False


def run(target: Target, wait: bool, as_json: bool) -> int:
    ledger, behind = target.ledger(), 0
    try:
        found, remarks, submitted = rows_of(target, ledger, wait)
    except slurm.SlurmUnavailable as error:
        console.log(f"{error.report()} The jobs may well be running.")
        return CANNOT_KNOW
    except UserError as error:
        console.log(error.report())
        return CANNOT_KNOW if wait else 1
    state = show.overall(found)
    if submitted and state == "done" and not as_json:
        with suppress(UserError, SystemExit):  # The submission stands, whatever the config is.
            behind = len(target.graph().needed)
    output = Output(ledger.output)
    reported = state == "done" or any((r.rule, r.state) == ("report", "done") for r in found)
    page = output.report if reported and Path(output.report).exists() else None
    scored = final_scores.of_run(output, found)
    if as_json:
        report = {"format": FORMAT, "state": state, "jobs": [asdict(row) for row in found]}
        print(json.dumps(report | {"scores": scored, "report": page}, indent=2))
    else:
        print(show.as_text(found))
        if scored and state != "running":
            print(f"\n{final_scores.as_text(scored)}\n")
    if behind:
        print(
            f"That was the last submission. For the config as it is now, {counted(behind)} must "
            "still run: `nmtflow plan` has the list."
        )
    elif page and not as_json:
        print(f"The results are in {page}")
    for remark in remarks:
        (console.log if as_json else print)(remark)
    if wait and state != "done":
        return CANNOT_KNOW if state == "running" or processes.snakemakes() else 1
    return 0
