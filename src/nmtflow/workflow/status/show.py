"""This module writes the state of a run as text."""

from collections import Counter
from collections.abc import Callable
from textwrap import indent
from typing import Any

from tabulate import tabulate

from nmtflow.cluster import trials
from nmtflow.cluster.table import some_of
from nmtflow.workflow.status.row import ACTIVE, Row

_HEADERS = ("job", "id", "state", "MB used", "asked", "time used", "asked", "")
_ALIGNED = ("left",) * 3 + ("right",) * 4 + ("left",)
INTERRUPTED = (
    "The last submission was interrupted. To finish it: snakemake --profile slurm\n"
    "To remove any jobs that it left in the queue: nmtflow cancel"
)
_WHILE_FOLLOWING = "Ctrl-C leaves the jobs alone."


def clock(seconds: float) -> str:
    minutes, seconds = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"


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


def training(name: str, known: dict[str, Any], with_lines: bool = False) -> str:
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


def overall(rows: list[Row]) -> str:
    """Return the state of the run as a whole. A GPU trial counts only if it has failed."""
    states = {row.state for row in rows if row.rule != trials.RULE or row.state == "failed"}
    if states & {*ACTIVE}:
        return "running"
    return next((s for s in ("failed", "cancelled", "not run") if s in states), "done")


def as_text(rows: list[Row], following: bool = False) -> str:
    """Return the table of jobs, the progress of trainings and the details of any failures."""
    table = tabulate(map(_cells, rows), _HEADERS, colalign=_ALIGNED, disable_numparse=True)
    trainings = [(r.title, r.training, r.state in ACTIVE) for r in rows if r.training]
    parts = [table, "\n".join(training(*each) for each in trainings)]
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
        overall(rows), f"{counts}. Nothing is {'queued or ' * (not held)}running."
    )
    return "\n\n".join(filter(None, [*parts, closing]))
