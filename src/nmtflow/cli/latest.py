"""Makes a model of a training's newest weights, and keeps it until there are newer ones."""

import shutil
from pathlib import Path

import yaml

from nmtflow.config import migrations
from nmtflow.model import layout
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.project import Project
from nmtflow.plan.steps.declaration import SPLIT
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import digest, lock, read_json
from nmtflow.train import checkpoints, launch


def newest_weights(experiment: Experiment) -> tuple[int, Path] | None:
    """Return the last update of which there is a snapshot or a checkpoint, and that file."""
    folders = experiment.training.checkpoints, experiment.training.snapshots
    saved = [(n, checkpoints.path_in(f, n)) for f in folders for n in checkpoints.updates_in(f)]
    return max(saved, default=None)


def has_its_data(experiment: Experiment) -> bool:
    """Return whether the config still gives the tokenizer that those weights were trained with."""
    folder = experiment.training
    if not (folder.record.exists() and folder.options.exists()):
        return False
    vocabulary = Path(yaml.safe_load(folder.options.read_bytes())["src_vocab"])
    digested = experiment.data_digest
    same = migrations.data_of_training(read_json(folder.record), digested) == digested
    return same and vocabulary == Path(experiment.subwords.vocab) and vocabulary.exists()


def _tokenizer_files(experiment: Experiment, scratch: Path) -> list[Path]:
    """Return them, with a spacing model of our own if `learn_spacing` has yet to run."""
    files, target = list(map(Path, experiment.tokenizer_files)), experiment.config.target
    data = experiment.data(SPLIT)
    if (spacing := Path(data.spacing_model(target))) in files and not spacing.exists():
        from nmtflow.tokenizers.moses_bpe.detokenize import learn  # Slow to import.

        files[files.index(spacing)] = own = scratch / spacing.name
        learn(Path(f"{data.split}/train.{target}"), target, own)
    return files


def _convert(project: Project, experiment: Experiment, weights: Path, model: Path) -> None:
    scratch = model.with_name(".draft")
    shutil.rmtree(scratch, ignore_errors=True)
    launch.call(
        project.requests.environment(experiment),
        "train.export:export_latest",
        training=experiment.training.root,
        weights=weights,
        tokenizer=experiment.tokenizer_name,
        tokenizer_files=_tokenizer_files(experiment, scratch),
        source=experiment.config.source,
        target=experiment.config.target,
        backend=experiment.backend,
        split_unknown=experiment.splits_unknown,
        model=scratch / "model",
    )
    (scratch / "model").rename(model)
    for older in (each for each in model.parent.iterdir() if each != model):
        shutil.rmtree(older, ignore_errors=True)


def latest_model(project: Project, experiment: Experiment) -> tuple[int, Path]:
    """Return the step of the newest weights, and a model folder that has them."""
    cache = project.output.latest / experiment.name
    with lock(cache):
        while newest := newest_weights(experiment):
            step, weights = newest
            training = read_json(experiment.training.record)["identity"]
            model = cache / f"step-{step}-{digest([training, experiment.data_digest])}"
            try:
                if not model.exists():
                    console.log(f"Converting the weights of step {step:,}")
                    _convert(project, experiment, weights, model)
            except UserError:
                if weights.exists():
                    raise
                continue  # The training has saved newer ones meanwhile, and removed these.
            layout.write_search(model, experiment.config.translate.search)
            return step, model
    raise UserError(f"the training of {experiment.name} has just started afresh.\nTry again later.")
