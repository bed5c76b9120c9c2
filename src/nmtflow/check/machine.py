"""Checks that the output has room for what the run will write, and that the `setup` lines run."""

import os
import re
import shutil
import time
from contextlib import suppress
from datetime import date
from pathlib import Path
from tempfile import TemporaryFile

from nmtflow.check.scratch import passed, run_script, scratch_folder
from nmtflow.cluster.sbatch import preamble
from nmtflow.config.cluster import Cluster
from nmtflow.data.corpora import text_bytes
from nmtflow.plan.corpus_tasks import Alignment, Synthesis
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.project import Project
from nmtflow.plan.sizing.formula import network
from nmtflow.plan.steps.declaration import CONCATENATE, SPLIT
from nmtflow.runtime import console
from nmtflow.runtime.console import disk_size
from nmtflow.runtime.errors import UserError, last_lines

# Bytes written for each byte of the corpora.
_CONCATENATED, _SPLIT_AND_IDS, _SUBWORDS, _SYNTHETIC = 1.3, 1.7, 1.0, 2.0
# Bytes for each weight: with Adam's two moments; in `model.pt` and again for CTranslate2.
_CHECKPOINT, _EXPORTED = 12, 8
_SNAPSHOTS = 4 * 16  # Those that `export` chooses from, and its drafts.
_FEWER_SNAPSHOTS = 4 * 9

LIMIT_SECONDS = 120
# What the lines load can change while they do not, so only slow ones are remembered, for a day.
QUICK_SECONDS = 0.4

_MARK, _END = "\x1enmtflow:", "\x1enmtflow-end"
# On one line, and to a copy of the output that the lines will not redirect.
_TRACE = f"exec 219>&1; trap 'echo \"{_MARK}$LINENO\" >&219' DEBUG"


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
    for each in (pair for whole in project.prepared for pair in whole.pairs):
        stages = {CONCATENATE: _CONCATENATED, SPLIT: _SPLIT_AND_IDS}
        places = {(each.data(stage).root, stage.name): share for stage, share in stages.items()}
        places[each.data(each.subword_steps.stage).root, each.subwords.root] = _SUBWORDS
        for (folder, part), share in places.items():
            writes.setdefault(folder, {})[part + each.pair] = share * each.corpora.text_bytes()
    for work in project.lineage.corpus_tasks.values():
        if isinstance(work, Synthesis | Alignment):
            root = str(Path(work.folder.pairs).parent)
            writes[root] = {"synthesis": _SYNTHETIC * text_bytes(work.corpora)}
    return sum(max(0, sum(sizes.values()) - _size(folder)) for folder, sizes in writes.items())


def _model_to_write(experiment: Experiment) -> float:
    options = experiment.config.train.trainer_options()
    kept = 0
    with suppress(TypeError, ValueError, ZeroDivisionError):
        kept = options["train_steps"] // int(options["save_checkpoint_steps"])
        if int(options["keep_checkpoint"]) > 0:
            kept = min(kept, int(options["keep_checkpoint"]) + 1)
    weights = network(experiment.workload).weights
    trained = parent.trained_weights if (parent := experiment.workload.parent) else weights
    needs = {experiment.model: _EXPORTED * weights}
    if experiment.trains and experiment.trained_as == experiment.name:
        snapshots = _FEWER_SNAPSHOTS if experiment.is_pretrained else _SNAPSHOTS
        needs[str(experiment.training.root)] = trained * (_CHECKPOINT * max(1, kept) + snapshots)
    return sum(max(0, need - _size(folder)) for folder, need in needs.items())


def disk_faults(project: Project, training: bool) -> list[UserError]:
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
            f"{output} has {disk_size(free)} free, but the run will write about "
            f"{disk_size(data + models)}: {disk_size(data)} of data, and {disk_size(models)} of "
            "checkpoints and models.\nFree some space, or set `output` to a larger disk."
        )
    ]


def _setup_fault(key: str, setup: list[str]) -> UserError | None:
    script = "\n".join([_TRACE, *preamble(setup), f"trap - DEBUG; echo {_END} >&219"]).split("\n")
    with scratch_folder() as folder:
        result = run_script(path := folder / "setup", script, LIMIT_SECONDS)
    if result.status == 0 and _END in result.output:
        return None
    *_, number, output = re.split(rf"{_MARK}(\d+)\n", f"{_MARK}1\n{result.output}")
    where = rf"{re.escape(str(path))}: line (\d+): "
    if unparsed := re.search(rf"{where}(syntax error|unexpected EOF)", output):
        number, output = unparsed[1], output[unparsed.start() :]
    written = "\n".join(setup).split("\n")
    line = script[min(int(number), len(script)) - 1]
    what = f"`{line}`" if line in written else f"`{'; '.join(written)}`"
    if result.status is None:
        how = f"did not end within {LIMIT_SECONDS} seconds"
    elif result.status == 0:
        how = "ends the job before its step has run"
    else:
        how = f"failed with status {result.status}"
    shown = last_lines(re.sub(where, "", output))
    return UserError(
        f"{key}: {what} {how}{':' if shown else '.'}\n{shown}"
        "Mend it. Start a line that can work only on a compute node with: "
        '[ -z "$SLURM_JOB_ID$LSB_JOBID" ] ||'
    )


def setup_faults(cluster: Cluster) -> list[UserError]:
    found = []
    lists = {"cluster.setup": cluster.setup}
    if cluster.gpu.setup != cluster.setup:
        lists["cluster.gpu.setup"] = cluster.gpu.setup
    for key, setup in lists.items():
        if not setup or (cache := passed("setup", setup, date.today())).read():
            continue
        console.tell(f"Running {key}")
        started = time.monotonic()
        if fault := _setup_fault(key, setup):
            found.append(fault)
        elif time.monotonic() - started > QUICK_SECONDS:
            cache.write()
    return found
