"""`nmtflow clean` frees the disk of what no result needs."""

from contextlib import nullcontext

from tabulate import tabulate

from nmtflow.cli import cleanup
from nmtflow.cli.target import Target
from nmtflow.cluster import slurm
from nmtflow.cluster.ledger import Ledger
from nmtflow.runtime.paths import Output
from nmtflow.workflow import processes

_SNAPSHOTS_COST = "If you then raise `steps` by less than a quarter, fewer snapshots are averaged."


def _shown(size: int) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.1f} MB"


def _is_at_work(ledger: Ledger) -> bool:
    """Return whether any job of the project waits or runs, or may do so for all that is known."""
    if processes.snakemakes() or processes.running_steps(Output(ledger.output).usage):
        return True
    run = ledger.read()
    unsettled = ledger.was_interrupted() or any(not each.outcome for each in run.everything())
    if not slurm.reachable():
        return unsettled
    listed, orphans = ledger.listed(run)
    return bool(orphans) or any(job.live for job in listed.values())


def run(target: Target, dry_run: bool, snapshots: bool) -> int:
    graph = target.graph()
    output, ledger = graph.project.output, Ledger(graph.project.output.root)
    with ledger.lock() if ledger.folder.exists() else nullcontext():  # No submission comes between.
        at_work, trainings = _is_at_work(ledger), cleanup.finished_trainings(output)
        spare = [path for each in trainings for path in each.spare_files()]
        found = {"older checkpoints and snapshots of finished trainings": spare}
        if not at_work:
            found["files that the steps on data passed to each other"] = cleanup.intermediates(
                graph
            )
            found["models of --latest, and what killed jobs left"] = cleanup.leftovers(output)
        sizes = {what: cleanup.size(paths) for what, paths in found.items()}
        averaged = [] if at_work else cleanup.averaged(graph, trainings)
        saving = sum(each.saving for each in averaged)
        sizes["snapshots, whose mean is kept"] = saving * snapshots
        if not dry_run:
            cleanup.delete(path for paths in found.values() for path in paths)
            for each in averaged if snapshots else ():
                each.replace()
    if rows := [(_shown(size), what) for what, size in sizes.items() if size]:
        print(tabulate(rows, tablefmt="plain", colalign=("right", "left")))
        print(f"{'Would free' if dry_run else 'Freed'} {_shown(sum(sizes.values()))}.")
    else:
        print("There is nothing to free.")
    if at_work:
        print("Jobs of this project may wait or run, so all that they could need was left.")
    if saving and not snapshots:
        print(f"`nmtflow clean --snapshots` frees {_shown(saving)} more. {_SNAPSHOTS_COST}")
    if replaced := cleanup.size(output.replaced.glob("*")):
        print(f"{output.replaced} holds {_shown(replaced)}, which only you may delete.")
    return 0
