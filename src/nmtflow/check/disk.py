"""Whether the output can be written, and has room for what the run will still write."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile

from nmtflow.errors import UserError
from nmtflow.project.experiment import Experiment
from nmtflow.project.project import Project
from nmtflow.sizing.estimate import texts_of
from nmtflow.sizing.network import network

# Bytes written for each byte of the corpora.
_CONCATENATED, _SPLIT_AND_IDS, _SUBWORDS = 1.3, 1.7, 1.0
# Bytes for each weight: with Adam's two moments; in `model.pt` and again for CTranslate2.
_CHECKPOINT, _EXPORTED = 12, 8
_SNAPSHOTS = 4 * 16  # Those that `export` chooses from, and its drafts.


def _size(folder: str) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):  # A running job may remove it.
                total += Path(parent, name).lstat().st_size
    return total


def _data_to_write(project: Project) -> float:
    """A step that runs again writes over its old files."""
    writes: dict[str, dict[str, float]] = {}
    for each in [project.top, *project.experiments.values()]:
        text = each.corpora.text_bytes()
        stages = {each.concatenated: _CONCATENATED, each.text: _SPLIT_AND_IDS, each.bpe: _SUBWORDS}
        for place, share in stages.items():
            folder = Path(place).relative_to(project.output).parts[0]
            writes.setdefault(f"{project.output}/{folder}", {})[place] = share * text
    return sum(max(0, sum(sizes.values()) - _size(folder)) for folder, sizes in writes.items())


def _model_to_write(experiment: Experiment) -> float:
    options = experiment.config.train.onmt_options()
    kept = 0
    with suppress(TypeError, ValueError, ZeroDivisionError):
        kept = options["train_steps"] // int(options["save_checkpoint_steps"])
        if int(options["keep_checkpoint"]) > 0:
            kept = min(kept, int(options["keep_checkpoint"]) + 1)
    config = experiment.data_config
    weights = network(config, texts_of(config, experiment.corpora).train).weights
    needs = {experiment.model: _EXPORTED * weights}
    if experiment.trained_as == experiment.name:
        needs[experiment.training] = weights * (_CHECKPOINT * max(1, kept) + _SNAPSHOTS)
    return sum(max(0, need - _size(folder)) for folder, need in needs.items())


def _shown(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:,.0f} MB"


def findings(project: Project, training: bool) -> list[UserError]:
    output = Path(project.output).absolute()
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
