"""Builds the environments in which the tests train and score, and indexes the public corpora."""

from nmtflow.config.cluster import Cluster
from nmtflow.corpus.names import Languages
from nmtflow.corpus.public import mtdata
from nmtflow.envs.environment import COMET, Environment
from nmtflow.trainer.backend import PUBLISHED

for addition in (PUBLISHED, COMET):
    Environment.chosen_by(Cluster()).for_backend(addition).ensure()
mtdata.listings(Languages("et", "en"))
