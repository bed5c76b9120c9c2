"""Resolves a config for a corpus of a made-up size."""

from unittest.mock import patch

from nmtflow.data.corpora import Corpora
from nmtflow.data.profile import Profile
from nmtflow.plan.project import Project


def workload(profile, **keys):
    config = {"source": "et", "target": "en", "corpora": ["corpus"], "output": "none"} | keys
    with (
        patch("nmtflow.plan.lineage.find_corpora", return_value=Corpora()),
        patch("nmtflow.plan.corpora.profile_of", return_value=profile),
    ):
        return Project(config, "", has_gpus=lambda _: True).top.workload


def resolved_train(train, pairs=5_000_000):
    """Return the section `train` as it is on a machine with GPUs."""
    return workload(Profile(text=200 * pairs / 1e6, pairs=pairs / 1e6), train=train).config.train
