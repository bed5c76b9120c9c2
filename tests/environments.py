"""Builds the environments in which the tests train and score."""

from nmtflow.config.cluster import Cluster
from nmtflow.envs.environment import COMET, Environment
from nmtflow.trainer.backend import PUBLISHED

for addition in (PUBLISHED, COMET):
    Environment.chosen_by(Cluster()).for_backend(addition).ensure()
