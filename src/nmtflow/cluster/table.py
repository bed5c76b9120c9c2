"""What a submission tells the user."""

import os

from tabulate import tabulate

from nmtflow.cluster.job import Job
from nmtflow.cluster.ledger import Entry
from nmtflow.cluster.reconcile import Changes

_HEADERS = ("job", "id", "state", "partition", "CPUs", "MB", "minutes", "GPUs", "after")
_AFTER_SHOWN = 4


def describe(
    jobs: list[Job], ids: dict[Job, str], entries: dict[str, Entry], changes: Changes
) -> str:
    if not jobs:
        return "Every step has finished."
    replaced = {live.entry.slot: live.id for live in changes.superseded}
    rows = []
    for job in jobs:
        if job in changes.kept:
            state = "already " + ("queued" if changes.kept[job].state == "PENDING" else "running")
        else:
            state = f"replaces {replaced.pop(job.slot)}" if job.slot in replaced else "queued"
        entry = entries[ids[job]]
        after = sorted((ids[each] for each in job.after), key=int)
        if len(after) > _AFTER_SHOWN:
            after = [after[0], "...", after[-1]]
        request = entry.request
        sizes = (request.threads, request.mem_mb, request.minutes, request.gpus)
        rows.append((job.name, ids[job], state, entry.partition, *sizes, " ".join(after)))
    lines = [tabulate(rows, _HEADERS, colalign=("left",) * 4 + ("right",) * 4 + ("left",)), ""]
    if replaced:
        lines.append(
            f"Cancelled, since their data or settings changed: {' '.join(replaced.values())}"
        )
    logs = os.path.commonpath([job.log.absolute().parent for job in jobs])
    lines += [
        f"Queued {len(changes.new)} jobs; {len(changes.kept)} were there already. You can log out.",
        f"Follow them with `squeue --me`. Their logs go to {os.path.relpath(logs)}/",
    ]
    return "\n".join(lines)
