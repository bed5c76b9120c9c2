"""Tells before a training's job runs whether it will be reused, go on or start afresh.

The job decides that itself, in `train.record`. This reads the same files, and needs no torch.
"""

from collections.abc import Collection
from pathlib import Path
from typing import Literal, NamedTuple

import yaml

from nmtflow.model import layout
from nmtflow.plan.choices import Choices
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.steps.declaration import TRAIN
from nmtflow.runtime.paths import TrainingFolder
from nmtflow.runtime.usage import DAMAGE
from nmtflow.train.datasets import as_data, tags_of


class Forecast(NamedTuple):
    kind: Literal["finished", "reused", "resumed", "afresh"]
    words: str
    """What follows the job's name in the plan."""
    surprising: bool = False
    """Whether work is repeated that the user may expect to be kept."""


FINISHED = Forecast("finished", "has finished.")


def _afresh(why: str = "", surprising: bool = False) -> Forecast:
    return Forecast("afresh", f"starts afresh{why}.", surprising)


def earlier_training(
    experiment: Experiment, choices: Choices, in_config: Collection[str]
) -> TrainingFolder:
    """Return its own folder, or else one that holds the same training under another name."""
    names, folder = choices.runs_with(TRAIN, experiment.digests[TRAIN]), experiment.output.training
    if experiment.training.record.exists():
        # That gives way only to a finished training, and to none that this run may replace too.
        finished = (name for name in names if Path(folder(name).trained).exists())
        names = [] if experiment.name in names else [n for n in finished if n not in in_config]
    return next((each for each in map(folder, names) if each.record.exists()), experiment.training)


def forecast(
    experiment: Experiment, folder: TrainingFolder, data_is_made_again: bool, from_edited: bool
) -> Forecast:
    """Return what the job of a training that has to run will do with what `folder` holds.

    With `from_edited`, its data will be made from a result that was changed by hand, or for a
    parent that is made anew.
    """
    without_checkpoints = _afresh(f", because {folder.root} has no checkpoint to go on from", True)
    if not folder.record.exists():
        if Path(experiment.model, layout.MANIFEST).exists() or folder.kept_model.exists():
            return without_checkpoints
        return _afresh()
    from nmtflow.train.record import EarlierTraining  # It imports NumPy.

    given, steps = experiment.config.train.trainer_options(), experiment.config.train.steps
    try:
        earlier = EarlierTraining(folder, experiment.made_with)
        if not earlier.has_settings(given):
            return _afresh(", because its settings have changed")
        if earlier.made_with["version"] != experiment.versions[TRAIN]:
            return _afresh(", because today's nmtflow trains differently")
        if earlier.made_with != experiment.made_with:
            return _afresh(", because a file that its options name has changed")
        if earlier.mixing != list(map(list, experiment.mixture.weights)):
            return _afresh(", because the weights of its corpora have changed")
        same_data: bool | None
        if data_is_made_again:
            same_data = (earlier.data_digest == experiment.data_digest and not from_edited) or None
        else:
            texts = as_data(experiment.datasets).values()
            same_data = earlier.has_texts([path for pair in texts for path in pair.values()])
            same_data &= earlier.tags == tags_of(experiment.datasets)
            if same_data and experiment.parent:
                same_data = earlier.has_parent(Path(experiment.vocabulary.config))
        reused, reached = earlier.is_finished(given), earlier.reached
    except (*DAMAGE, yaml.YAMLError):
        return _afresh()
    if same_data is False:
        what = "its data or its parent" if experiment.parent else "its data"
        return _afresh(f", because {what} has changed")
    if reached > steps and not reused:
        return _afresh(
            f", because `steps: {steps}` is below the {reached:,} that it has reached. "
            f"To keep that work, set `steps` to {reached} or more",
            surprising=True,
        )
    if not (reused or reached):
        return without_checkpoints if earlier.has_ended else _afresh()
    if not same_data:
        otherwise = "is reused" if reused else f"goes on from step {reached:,}"
        what = "its parent or its data" if experiment.parent else "its new data"
        return _afresh(f" if {what} differs from the old, and otherwise {otherwise}")
    if reused:
        return Forecast("reused", "reuses its finished training, and needs no GPU.")
    return Forecast("resumed", f"goes on from step {reached:,}.")
