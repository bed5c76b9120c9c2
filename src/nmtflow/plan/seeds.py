"""Groups the runs that differ only in `train.seed`, since together they are one system."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable

from nmtflow.config.results import deciding
from nmtflow.plan.experiment import Experiment
from nmtflow.runtime.files import digest


def _apart_from_the_seed(run: Experiment) -> str:
    train = deciding(run.train.model_copy(update={"seed": 1}))
    return digest([run.data_digest, run.mixing, train, deciding(run.config.translate)])


def _seeds(runs: Iterable[Experiment]) -> set[int]:
    return {run.config.train.seed for run in runs}


def systems(runs: Collection[Experiment], taken: Collection[str]) -> dict[str, list[Experiment]]:
    """Return the runs of each system by its name, in the order of the config.

    A system has its first run's name, without the seed of a sweep unless that name is `taken`. No
    seed counts twice, so a run or a sweep that repeats one is a system of its own.
    """
    entries = defaultdict(list)
    for run in runs:
        entries[_apart_from_the_seed(run), run.sweep or run.name].append(run)
    alike: dict[str, list[list[Experiment]]] = defaultdict(list)
    groups = []
    for (settings, _), own in entries.items():
        # A sweep may also run over a key that changes no result.
        for part in [own] if len(_seeds(own)) == len(own) else [[run] for run in own]:
            joins = (each for each in alike[settings] if _seeds(each).isdisjoint(_seeds(part)))
            if group := next(joins, None):
                group += part
            else:
                groups.append(part)
                alike[settings].append(part)
    found: dict[str, list[Experiment]] = {}
    names = {*taken, *(run.name for run in runs)}
    for group in groups:
        name = (first := group[0]).name
        if first.sweep and len(group) > 1:
            short = first.sweep + re.sub(r"-seed\d+(?=-|$)", "", name.removeprefix(first.sweep))
            name = name if short in names or short in found else short
        found[name] = group
    return found
