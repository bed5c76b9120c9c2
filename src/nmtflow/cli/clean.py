"""`nmtflow clean` frees the disk of what no result needs. It knows files by the names we gave."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from tabulate import tabulate

from nmtflow.cli.target import Target
from nmtflow.cluster import slurm
from nmtflow.cluster.ledger import Ledger
from nmtflow.plan.project import Graph
from nmtflow.runtime.console import disk_size
from nmtflow.runtime.paths import Output, TrainingFolder
from nmtflow.train import checkpoints, launch
from nmtflow.train.record import FinishedTraining
from nmtflow.workflow import processes

_SNAPSHOTS_COST = "If you then raise `steps` by less than a quarter, fewer snapshots are averaged."


def _files(path: Path) -> Iterator[Path]:
    if path.is_dir() and not path.is_symlink():
        yield from (Path(parent, name) for parent, _, names in os.walk(path) for name in names)
    else:
        yield path


def size(paths: Iterable[Path]) -> int:
    """Return the bytes that deleting these would free. A file with another link frees none."""
    links: dict[tuple[int, int], list[os.stat_result]] = {}
    for file in (file for path in paths for file in _files(path)):
        with suppress(FileNotFoundError):
            status = file.lstat()
            links.setdefault((status.st_dev, status.st_ino), []).append(status)
    return sum(each[0].st_size for each in links.values() if len(each) == each[0].st_nlink)


def _delete(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _training_folders(output: Output) -> list[TrainingFolder]:
    """Return those in the project itself. A link leads to a training that belongs elsewhere."""
    folders = (TrainingFolder(path) for path in sorted(output.training("").root.glob("*")))
    return [each for each in folders if each.record.exists() and not each.root.is_symlink()]


def _finished_trainings(output: Output) -> list[FinishedTraining]:
    """Leave out those whose job is queued or running, since that removes `trained.json`."""
    ended = (each for each in _training_folders(output) if Path(each.trained).exists())
    return list(filter(None, map(FinishedTraining.of, ended)))


def _intermediates(graph: Graph) -> list[Path]:
    """Return the files between the steps on data that no job has yet to read."""
    wanted = {Path(path) for job in graph.needed for path in job.reads}
    return [path for path in graph.project.output.intermediates() if path not in wanted]


def _leftovers(output: Output) -> list[Path]:
    """Return what killed jobs left, and the models of `--latest`. No job may be running."""
    found = [path for path in output.latest.glob("*") if path.is_dir()]
    for folder in _training_folders(output):
        found += folder.root.glob(".export-*")
        for saved in (folder.checkpoints, folder.snapshots):
            found += [*saved.glob(".*.pt.partial"), *saved.glob("model_step_*.damaged")]
    return found


class _Averaged:
    """The snapshots that a finished training has averaged, which their mean can replace."""

    def __init__(self, training: FinishedTraining, graph: Graph, name: str) -> None:
        self._training, self._project = training, graph.project
        self._experiment = graph.project.experiments[name]
        self._mean = checkpoints.mean_of(training.folder, training.averaged)
        self._files = training.averaged_files()
        mean = 0 if self._mean.exists() else size(self._files[:1])
        self.saving = size(self._files) - mean

    def replace(self) -> None:
        if not self._mean.exists():
            launch.call(
                self._project.requests.environment(self._experiment),
                "train.export:save_mean",
                training=self._training.folder.root,
                updates=self._training.averaged,
                backend=self._experiment.backend,
            )
        _delete(self._files)


def _averaged(graph: Graph, trainings: list[FinishedTraining]) -> list[_Averaged]:
    """Return those of the config's trainings that have no more to do, where there is a saving."""
    busy = {owner for job in graph.needed if job.resumable for owner in job.owners}
    names = graph.project.experiments.keys() - busy
    named = ((each, each.folder.root.name) for each in trainings)
    found = (_Averaged(each, graph, name) for each, name in named if name in names)
    return [each for each in found if each.saving > 0]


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
    with ledger.lock_if_writable():  # No submission comes between.
        at_work, trainings = _is_at_work(ledger), _finished_trainings(output)
        spare = [path for each in trainings for path in each.spare_files()]
        found = {"older checkpoints and snapshots of finished trainings": spare}
        if not at_work:
            found["files that the steps on data passed to each other"] = _intermediates(graph)
            found["models of --latest, and what killed jobs left"] = _leftovers(output)
        sizes = {what: size(paths) for what, paths in found.items()}
        averaged = [] if at_work else _averaged(graph, trainings)
        saving = sum(each.saving for each in averaged)
        sizes["snapshots, whose mean is kept"] = saving * snapshots
        if not dry_run:
            _delete(path for paths in found.values() for path in paths)
            for each in averaged if snapshots else ():
                each.replace()
    if rows := [(disk_size(size), what) for what, size in sizes.items() if size]:
        print(tabulate(rows, tablefmt="plain", colalign=("right", "left")))
        print(f"{'Would free' if dry_run else 'Freed'} {disk_size(sum(sizes.values()))}.")
    else:
        print("There is nothing to free.")
    if at_work:
        print("Jobs of this project may wait or run, so all that they could need was left.")
    if saving and not snapshots:
        print(f"`nmtflow clean --snapshots` frees {disk_size(saving)} more. {_SNAPSHOTS_COST}")
    if replaced := size(output.replaced.glob("*")):
        print(f"{output.replaced} holds {disk_size(replaced)}, which only you may delete.")
    return 0
