"""Checks that the output can be written, and has room for what the run will still write."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

from nmtflow.data.corpora import text_bytes
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.project import Project
from nmtflow.plan.sizing.network import network
from nmtflow.plan.steps.declaration import CONCATENATE, SPLIT
from nmtflow.plan.synthesis import Synthesis
from nmtflow.runtime.errors import UserError

# Bytes written for each byte of the corpora.
_CONCATENATED, _SPLIT_AND_IDS, _SUBWORDS, _SYNTHETIC = 1.3, 1.7, 1.0, 2.0
# Bytes for each weight: with Adam's two moments; in `model.pt` and again for CTranslate2.
_CHECKPOINT, _EXPORTED = 12, 8
_SNAPSHOTS = 4 * 16  # Those that `export` chooses from, and its drafts.
_FEWER_SNAPSHOTS = 4 * 9


def _size(folder: str) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # A running job may remove it.
                total += Path(parent, name).lstat().st_size
    return total


def _data_to_write(project: Project) -> float:
    """Return the bytes of data still to come. A step that runs again overwrites its old files."""
    writes: dict[str, dict[str, float]] = {}
    for each in project.prepared:
        stages = {CONCATENATE: _CONCATENATED, SPLIT: _SPLIT_AND_IDS}
        places = {(each.data(stage).root, stage.name): share for stage, share in stages.items()}
        places[each.data(each.subword_steps.stage).root, each.subwords.root] = _SUBWORDS
        for (folder, part), share in places.items():
            writes.setdefault(folder, {})[part] = share * each.corpora.text_bytes()
    for work in project.lineage.text_work.values():
        if isinstance(work, Synthesis):
            root = str(Path(work.folder.pairs).parent)
            writes[root] = {"synthesis": _SYNTHETIC * text_bytes(work.corpora)}
    return sum(max(0, sum(sizes.values()) - _size(folder)) for folder, sizes in writes.items())


def _model_to_write(experiment: Experiment) -> float:
    options = experiment.train.trainer_options()
    kept = 0
    with suppress(TypeError, ValueError, ZeroDivisionError):
        kept = options["train_steps"] // int(options["save_checkpoint_steps"])
        if int(options["keep_checkpoint"]) > 0:
            kept = min(kept, int(options["keep_checkpoint"]) + 1)
    weights = network(experiment.workload).weights
    needs = {experiment.model: _EXPORTED * weights}
    if experiment.trains and experiment.trained_as == experiment.name:
        snapshots = _FEWER_SNAPSHOTS if experiment.is_published else _SNAPSHOTS
        needs[str(experiment.training.root)] = weights * (_CHECKPOINT * max(1, kept) + snapshots)
    return sum(max(0, need - _size(folder)) for folder, need in needs.items())


def _shown(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"


def findings(project: Project, training: bool) -> list[UserError]:
    output = Path(project.output.root).absolute()
    try:
        nearest = next(path for path in (output, *output.parents) if os.path.lexists(path))
        with TemporaryFile(dir=nearest, buffering=0) as file:
            file.write(b"\n")
    except OSError as error:
        return [UserError(f"cannot write to {output}: {error.strerror}.\nSet `output` elsewhere.")]
    data = _data_to_write(project)
    models = sum(map(_model_to_write, project.experiments.values())) if training else 0
    free = shutil.disk_usage(nearest).free
    if data + models <= free:
        return []
    return [
        UserError(
            f"{output} has {_shown(free)} free, but the run will write about "
            f"{_shown(data + models)}: {_shown(data)} of data, and {_shown(models)} of "
            "checkpoints and models.\nFree some space, or set `output` to a larger disk."
        )
    ]
