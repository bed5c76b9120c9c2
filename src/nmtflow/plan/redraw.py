"""Notices that the dev and test of the scores will be drawn anew, and saves the earlier ones."""

import os
import shutil
from datetime import datetime
from pathlib import Path

from nmtflow.model import layout
from nmtflow.plan.added_sets import split_digest
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.project import Project
from nmtflow.plan.steps.declaration import SPLIT


def is_of_an_older_version(experiment: Experiment) -> bool:
    """Whether its split is whole and current, but today's code would draw another."""
    data, sets = experiment.data(SPLIT), ("train", "dev", "test")
    files = [
        data.stats,
        *(path for name in sets for path in experiment.sides(f"{data.split}/{name}")),
    ]
    files += [data.origins] * bool(experiment.mixture.weights)
    is_older = experiment.versions[SPLIT] != SPLIT.version
    return (
        is_older
        and split_digest(data) == experiment.digests[SPLIT]
        and all(map(os.path.exists, files))
    )


def _draws_the_same(project: Project, pair: Experiment) -> bool:
    made, stage = split_digest(pair.data(SPLIT)), SPLIT.of(pair.pair)
    before, now = project.choices.recorded("", stage), project.choices.resolved("", stage)
    if made == now.digest or not before or (before.digest, before.version) != (made, now.version):
        return made == now.digest
    # A corpus from which nothing is drawn changes only the digest of the stage before.
    return before.settings | {"after": ""} == now.settings | {"after": ""}


def _outgoing(project: Project) -> list[Path]:
    """Return the files of the drawn sets that models were scored on, if a new draw may differ."""
    top, scores = project.top, Path(project.output.models).glob(f"*/{layout.SCORES}")
    found = []
    for pair in top.pairs if any(scores) else ():
        prefixes = (f"{pair.data(SPLIT).split}/{name}" for name in pair.counts)
        files = [Path(path) for prefix in prefixes for path in pair.sides(prefix)]
        if all(map(Path.exists, files)) and not _draws_the_same(project, pair):
            found += files
    return found


def _saved_in(project: Project, files: list[Path]) -> Path:
    drawn_at = datetime.fromtimestamp(files[0].stat().st_mtime)
    return project.output.replaced / f"sets-{drawn_at:%Y%m%d-%H%M%S}"


def warnings(project: Project) -> list[str]:
    if not (files := _outgoing(project)):
        return []
    names = list(project.config.drawn)
    split, inside = project.output.data().split, "*/" * bool(project.top.rounds)
    keys = " and ".join(f"`{name}: kept/{inside}{name}{'.*' * bool(inside)}`" for name in names)
    return [
        f"{' and '.join(names)} will be drawn anew, so the new scores cannot be compared with "
        f"earlier ones. To keep the earlier lines, copy them from {split} to a folder "
        f"kept/, and set {keys}. A run first saves them in {_saved_in(project, files)}."
    ]


def save_earlier_sets(project: Project) -> None:
    for path in (files := _outgoing(project)):
        folder = _saved_in(project, files) / path.parent.relative_to(project.output.data().split)
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, folder)
