"""Writes the table of jobs that a submission prints."""

from tabulate import tabulate

from nmtflow.cluster.job import Job
from nmtflow.cluster.ledger import RECOVERY_JOB, Run
from nmtflow.cluster.submit import QueueChanges
from nmtflow.runtime.console import counted, some_of
from nmtflow.runtime.request import Request

SIZES = ("CPUs", "MB", "minutes", "GPUs")
_HEADERS = ("job", "id", "state", "partition", *SIZES, "after")
_AFTER_SHOWN = 3
_COMMANDS = "`nmtflow status` follows the run, and `nmtflow cancel` stops it."


def sizes(request: Request) -> list[str]:
    """Return the request's cells under the headings `SIZES`. `2 x 8` is two nodes with 8 each."""
    nodes = f"{request.nodes} x " if request.nodes > 1 else ""
    per_node = [f"{nodes * bool(n)}{n}" for n in (request.threads, request.mem_mb, request.gpus)]
    return [*per_node[:2], str(request.minutes), per_node[2]]


def about_whole_nodes(names: list[str]) -> list[str]:
    """Return a note on the jobs that go to a partition which shares no node, if there are any."""
    reason = "because no partition that shares its nodes will do"
    return [f"A whole node goes to each of {some_of(names)}, {reason}."] if names else []


def about_trial(trial: str, trainings: list[str]) -> str:
    """Return a note on what a GPU trial is for."""
    return f"{trial} tries a GPU for a few minutes, and stops {some_of(trainings)} if that fails."


def describe(jobs: list[Job], run: Run, changes: QueueChanges, commands: str = _COMMANDS) -> str:
    """Return the table of the submission's jobs, with notes and the `commands` to type next."""
    if not jobs:
        return "Every step has finished."
    replaced = {entry.job.name: entry.id for entry in changes.superseded}
    names, rows, notes = {job.name for job in jobs}, [], []
    for job in jobs:
        entry = run.entries[job.name]
        if job.name in changes.kept:
            state = "already " + ("queued" if changes.kept[job.name] == "PENDING" else "running")
        else:
            state = f"replaces {replaced.pop(job.name)}" if job.name in replaced else "queued"
            if short := {each.outcome.value for each in entry.tries} & {"memory", "time"}:
                notes.append(
                    f"{job.shown} ran out of {' and '.join(short)}, and now asks for more."
                )
        after = [run.entries[name].id for name in job.after if name in names]
        if len(after) > _AFTER_SHOWN:
            after = [after[0], "...", after[-1]]
        request = sizes(entry.granted or job.request)
        rows.append((job.shown, entry.id, state, entry.partition, *request, " ".join(after)))
    notes += about_whole_nodes([job.shown for job in jobs if run.entries[job.name].whole_node])
    if replaced:
        ids = " ".join(replaced.values())
        notes.append(f"Cancelled, since their data, their settings or nmtflow changed: {ids}")
    for trial in (each for each in run.trials.values() if each.outcome is None):
        notes.append(about_trial(f"{trial.job.shown} ({trial.id})", trial.trainings))
    if run.watcher:
        recovery = f"{RECOVERY_JOB} ({run.watcher.id})"
        notes.append(f"If one runs out of memory or time, {recovery} retries it.")
    aligned = ("left",) * 4 + ("right",) * 4 + ("left",)
    table = tabulate(rows, _HEADERS, colalign=aligned, disable_numparse=True)
    kept = f", and kept {len(changes.kept)} in the queue" if changes.kept else ""
    queued = f"Queued {counted(len(changes.new))}{kept}."
    return "\n".join([table, "", *notes, f"{queued} You can log out.", commands])
