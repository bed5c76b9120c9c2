"""Resolves a config for a corpus of a made-up size."""

from unittest.mock import patch

from nmtflow.data.corpora import Corpora
from nmtflow.plan.project import Project


def workload(profile, **keys):
    config = {"source": "et", "target": "en", "corpora": ["corpus"], "output": "none"} | keys
    with (
        patch("nmtflow.plan.lineage.find_corpora", return_value=Corpora()),
        patch("nmtflow.plan.corpora.profile_of", return_value=profile),
    ):
        return Project(config, "", has_gpus=lambda _: True).top.workload
