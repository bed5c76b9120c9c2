"""`nmtflow status` prints the state of each job, or follows a run to its end."""

import json
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from textwrap import indent
from typing import TYPE_CHECKING, Any

from tabulate import tabulate

from nmtflow.cli.job_states import (
    ACTIVE,
    Row,
    Submitted,
    can_go_on,
    of_files,
    of_submission,
    unlisted_jobs,
)
from nmtflow.cli.target import Target
from nmtflow.cluster import history, slurm, trials
from nmtflow.cluster.ledger import Ledger
from nmtflow.runtime import console
from nmtflow.runtime.console import clock, counted, some_of
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.paths import Output
from nmtflow.workflow import final_scores, lsf_job, processes

_HEADERS = ("job", "id", "state", "MB used", "asked", "time used", "asked", "")
_ALIGNED = ("left",) * 3 + ("right",) * 4 + ("left",)
_INTERRUPTED = (
    "The last submission was interrupted. To finish it: snakemake --profile slurm\n"
    "To remove any jobs that it left in the queue: nmtflow cancel"
)
_UPGRADED = (
    "nmtflow has been upgraded since these jobs were queued, and they can no longer start.\n"
    "Finished steps and checkpoints are kept. To replace the jobs: snakemake --profile slurm"
)
_WHILE_FOLLOWING = "Ctrl-C leaves the jobs alone."

_LONGEST_PAUSE = 60  # Every look is a question to the cluster's controller.
_TRAINING_EVERY = 60


if TYPE_CHECKING:
    from nmtflow.plan.project import Graph

FORMAT = 1
CANNOT_KNOW = 3
"""The exit status if the run's state cannot be learnt. 1 is a failed run, and 2 a wrong option."""


def remark(row: Row) -> str:
    """Return the row's last cell: why the job waits or ended, and which attempt this is."""
    start = (row.expected_start or "").replace("T", " ")[:16]
    causes = Counter(each["cause"] for each in row.tries)
    parts = 1 + causes.pop("paused", 0)
    remarks = [
        row.why,
        start and f"expected to start {start}",
        parts > 1 and f"part {parts}",
        causes and f"try {1 + causes.total()}, after: {', '.join(causes)}",
    ]
    return "; ".join(each for each in remarks if isinstance(each, str) and each)


def _cells(row: Row) -> tuple[str, ...]:
    used, asked = row.used, row.asked
    return (
        *(row.title, row.id or "", row.state),
        f"{used['peak_mb']:.0f}" if used else "",
        str(asked.mem_mb) if asked else "",
        clock(used["seconds"]) if used else "",
        clock(60 * asked.minutes) if asked else "",
        remark(row),
    )


def _training_line(name: str, known: dict[str, Any], with_lines: bool = False) -> str:
    """Return a line about a training's progress, leaving out figures that are not yet known."""
    dev, sample = known["dev"] or {}, known["sample"] or {}
    figures: list[tuple[Any, Callable[[Any], str]]] = [
        (known["step"], lambda step: f"step {step:,} of {known['steps']:,}"),
        (known["epoch"], "epoch {:.3g}".format),
        (dev.get("perplexity"), "dev perplexity {:.2f}".format),
        (sample.get("chrf"), "chrF {} on a sample of dev".format),
        (known["tokens_per_second"], "{:,.0f} tokens a second".format),
        (known["computing_share"], "{:.0%} of the time computing".format),
        (known["seconds_left"] or None, lambda seconds: f"{clock(seconds)} left"),
    ]
    line = ", ".join(words(figure) for figure, words in figures if figure is not None)
    for each in sample.get("lines", []) if with_lines else []:
        line += f"\n  {each['source']}\n  > {each['translation']}"
    return f"{name}: {line}" + (f"\n  {known['advice']}" if known["advice"] else "")


def _overall(rows: list[Row]) -> str:
    """Return the state of the run as a whole. A GPU trial counts only if it has failed."""
    states = {row.state for row in rows if row.rule != trials.RULE or row.state == "failed"}
    if states & {*ACTIVE}:
        return "running"
    return next((s for s in ("failed", "cancelled", "not run") if s in states), "done")


def _as_text(rows: list[Row], following: bool = False) -> str:
    """Return the table of jobs, the progress of trainings and the details of any failures."""
    table = tabulate(map(_cells, rows), _HEADERS, colalign=_ALIGNED, disable_numparse=True)
    trainings = [(r.title, r.training, r.state in ACTIVE) for r in rows if r.training]
    parts = [table, "\n".join(_training_line(*each) for each in trainings)]
    for row in (row for row in rows if row.state == "failed"):
        log = indent("\n".join(row.log_end), "  | ", lambda _: True)
        ends = f" {row.log} ends:\n{log}" if log else ""
        parts.append(f"{row.title} failed: {row.why}.{ends}\n{row.advice}")
    if stuck := [row.title for row in rows if row.state == "waiting" and row.advice]:
        parts.append(f"Unless you act, these will never start: {some_of(stuck)}.")
    counts = ", ".join(f"{n} {state}" for state, n in Counter(row.state for row in rows).items())
    hint = _WHILE_FOLLOWING if following else "`nmtflow status --wait` follows the run."
    closings = {"done": "Every step has finished.", "running": f"{counts}. {hint}"}
    held = any(row.id and row.state == "not run" and not row.cause for row in rows)
    closing = closings.get(
        _overall(rows), f"{counts}. Nothing is {'queued or ' * (not held)}running."
    )
    return "\n\n".join(filter(None, [*parts, closing]))


def _log(line: str) -> None:
    console.log(f"{datetime.now():%H:%M:%S} {line}")


def _pause(since_change: float) -> None:
    time.sleep(min(_LONGEST_PAUSE, 2 + since_change / 20))


def _follow_submission(ledger: Ledger) -> Submitted:
    """Print each change of state until nothing is left in the queue, and return the last rows."""
    said: dict[str, object] = {}
    changed = trained = time.monotonic()
    while (now_known := slurm.patiently(_log)(of_submission, ledger)).queued:
        if now_known.is_obsolete:  # It will never finish.
            break
        found, now = now_known.rows, time.monotonic()
        if not said:
            console.log(_as_text(found, following=True))
        for row in found:
            if said.setdefault(row.name, state := (row.state, row.advice)) != state:
                said[row.name], changed = state, now
                _log(f"{row.title}: {'; '.join(filter(None, [row.state, remark(row)]))}")
        if now - trained >= _TRAINING_EVERY:
            trained = now
            for row in found:
                if row.state == "running" and row.training:
                    _log(_training_line(row.title, row.training))
        _pause(now - changed)
    return now_known


def _wait_without_ledger(ledger: Ledger) -> None:
    """Wait for a run on this machine, and for the jobs that an interrupted submission let start."""
    began = time.monotonic()
    while (
        any(each.is_alive() for each in processes.snakemakes())
        or processes.running_steps(Output(ledger.output).usage)
        or can_go_on(slurm.patiently(_log)(unlisted_jobs, ledger))
    ):
        _pause(time.monotonic() - began)


def rows_of(
    target: Target, ledger: Ledger, wait: bool = False, graph: "Graph | None" = None
) -> tuple[list[Row], list[str], bool]:
    """Return the rows, the remarks below them, and whether they are those of a submission."""
    usage = Output(ledger.output).usage
    if lsf_job.was_used(ledger.output):
        console.log("On LSF, this goes by files alone. `bjobs -p` says why a job waits.")
    elif (last := _follow_submission(ledger) if wait else of_submission(ledger)).rows:
        history.update(usage)
        return last.rows, [*processes.remarks(None), *[_UPGRADED] * last.is_obsolete], True
    if wait:
        _wait_without_ledger(ledger)
    queued = unlisted_jobs(ledger)
    remarks = processes.remarks(None if queued else usage)
    graph = graph or target.graph()
    remarks += [_INTERRUPTED] if queued or (ledger.was_interrupted() and graph.needed) else []
    return of_files(graph, queued), remarks, False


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
    state = _overall(found)
    if submitted and state == "done" and not as_json:
        with suppress(UserError, SystemExit):  # The submission stands, whatever the config is.
            behind = len(target.graph().needed)
    output = Output(ledger.output)
    reported = state == "done" or any((r.rule, r.state) == ("report", "done") for r in found)
    page = output.report if reported and Path(output.report).exists() else None
    scored = _scores_of(output, found)
    if as_json:
        report = {"format": FORMAT, "state": state, "jobs": [asdict(row) for row in found]}
        print(json.dumps(report | {"scores": scored, "report": page}, indent=2))
    else:
        print(_as_text(found))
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


def _scores_of(output: Output, rows: list[Row]) -> final_scores.Scores:
    """Return the scores of each model that these jobs have scored."""
    scored = (row.name for row in rows if (row.rule, row.state) == ("score", "done"))
    return final_scores.of_models(output, [name.removeprefix("score-") for name in scored])
