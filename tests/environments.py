"""Builds the environments in which the tests train and score, and indexes the public corpora."""

from nmtflow.config.cluster import Cluster
from nmtflow.data.fetch import mtdata
from nmtflow.data.names import Languages
from nmtflow.runtime.environment import COMET, Environment
from nmtflow.train.backend import PUBLISHED

for addition in (PUBLISHED, COMET):
    Environment.chosen_by(Cluster()).for_backend(addition).ensure()
mtdata.listings(Languages("et", "en"))
