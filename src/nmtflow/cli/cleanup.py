"""Finds the files of a project that no result needs, by the names that nmtflow gave them."""

import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from nmtflow.plan.graph import Graph
from nmtflow.runtime.paths import Output, TrainingFolder
from nmtflow.train import checkpoints, launch
from nmtflow.train.record import FinishedTraining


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


def delete(paths: Iterable[Path]) -> None:
    for path in paths:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _training_folders(output: Output) -> list[TrainingFolder]:
    """Return those in the project itself. A link leads to a training that belongs elsewhere."""
    folders = (TrainingFolder(path) for path in sorted(output.training("").root.glob("*")))
    return [each for each in folders if each.record.exists() and not each.root.is_symlink()]


def finished_trainings(output: Output) -> list[FinishedTraining]:
    """Leave out those whose job is queued or running, since that removes `trained.json`."""
    ended = (each for each in _training_folders(output) if Path(each.trained).exists())
    return list(filter(None, map(FinishedTraining.of, ended)))


def intermediates(graph: Graph) -> list[Path]:
    """Return the files between the steps on data that no job has yet to read."""
    wanted = {Path(path) for job in graph.needed for path in job.reads}
    return [path for path in graph.project.output.intermediates() if path not in wanted]


def leftovers(output: Output) -> list[Path]:
    """Return what killed jobs left, and the models of `--latest`. No job may be running."""
    found = [path for path in output.latest.glob("*") if path.is_dir()]
    for folder in _training_folders(output):
        found += folder.root.glob(".export-*")
        for saved in (folder.checkpoints, folder.snapshots):
            found += [*saved.glob(".*.pt.partial"), *saved.glob("model_step_*.damaged")]
    return found


class Averaged:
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
                self._project.environment(self._experiment),
                "train.export:save_mean",
                training=self._training.folder.root,
                updates=self._training.averaged,
                backend=self._experiment.backend,
            )
        delete(self._files)


def averaged(graph: Graph, trainings: list[FinishedTraining]) -> list[Averaged]:
    """Return those of the config's trainings that have no more to do, where there is a saving."""
    busy = {owner for job in graph.needed if job.resumable for owner in job.owners}
    names = graph.project.experiments.keys() - busy
    named = ((each, each.folder.root.name) for each in trainings)
    found = (Averaged(each, graph, name) for each, name in named if name in names)
    return [each for each in found if each.saving > 0]
