"""What a project scores: its held-out sets, its systems, and the metrics."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import cached_property
from pathlib import Path

from nmtflow.config.scoring import COMET
from nmtflow.evaluate.comet.model import find_model
from nmtflow.evaluate.system import System
from nmtflow.plan import added_sets
from nmtflow.plan.choices import values_of
from nmtflow.plan.corpus_tasks import ExternalSystem
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.lineage import Lineage
from nmtflow.plan.steps.declaration import TRAIN, TRANSLATE
from nmtflow.plan.steps.scores import EXTERNAL
from nmtflow.runtime.files import digest


def _apart_from_the_seed(run: Experiment) -> str:
    settings = values_of(run.config, [*TRAIN.keys, *TRANSLATE.keys])
    settings |= {"train.seed": None, "train.preset": None}
    return digest([run.data_digest, run.mixture.weights, run.made_with, settings])


def _seeds(runs: Iterable[Experiment]) -> set[int]:
    return {run.config.train.seed for run in runs}


def _systems(runs: Collection[Experiment], taken: Collection[str]) -> dict[str, list[Experiment]]:
    """Group the runs that differ only in `train.seed`, since together they are one system.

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


class Evaluation:
    def __init__(self, lineage: Lineage, fetch: bool) -> None:
        self._top, self._runs, self._output = lineage.top, lineage.experiments, lineage.top.output
        self.external, self._scoring = lineage.external, lineage.scoring_digest
        config = lineage.top.config
        self.metrics = config.metrics
        self.comet = (
            find_model(config.comet_model, self._output, fetch) if COMET in self.metrics else None
        )

    @cached_property
    def added(self) -> list[str]:
        """The extra tests that some split does without."""
        names = {name for each in (self._top, *self._runs.values()) for name in each.added.names}
        return [name for name in self._top.config.extra_tests if name in names]

    @cached_property
    def split_sets(self) -> list[str]:
        """The held-out sets that every split writes."""
        return ["dev", "test", *(n for n in self._top.config.extra_tests if n not in self.added)]

    @property
    def sets(self) -> list[str]:
        return ["dev", "test", *self._top.config.extra_tests]

    def files(self, sets: list[str], language: str) -> list[str]:
        return [f"{self._output.data().split}/{name}.{language}" for name in sets]

    def write_added_sets(self) -> list[str]:
        """Write the text of the added sets, and return the warnings about it."""
        top = self._top
        return added_sets.write(self.added, top.corpora, top.config, self._output.data())

    def digest_of_lines(self, scored: Experiment | ExternalSystem) -> str:
        """Return the digest of some translations, and of COMET's scores of them if it is used."""
        own = scored.digests[TRANSLATE if isinstance(scored, Experiment) else EXTERNAL]
        return digest([own, self.comet.digest]) if self.comet else own

    def digest_of(self, scored: Experiment | ExternalSystem) -> str:
        """Return the digest of some scores."""
        unknown = scored.workload.ancestry.unknown
        return digest([self.digest_of_lines(scored), self._scoring, *unknown])

    def for_comet(self, sets: list[str], source: str, target: str) -> dict[str, object]:
        """Return the arguments that tell a job of COMET its model, and these sets."""
        assert self.comet
        return {
            "model": self.comet.checkpoint,
            "encoder": self.comet.encoder,
            "name": self.comet.name,
            "cache": self._output.data().statistics,
            "sources": self.files(sets, source),
            "references": self.files(sets, target),
        }

    @cached_property
    def runs_by_system(self) -> dict[str, list[Experiment]]:
        return _systems(self._runs.values(), self._top.config.systems)

    @cached_property
    def systems(self) -> list[System]:
        """The systems that are not alone in their direction, or that have several runs."""
        found = [
            System(
                name=name,
                target=runs[0].config.target,
                folders=[Path(each.model) for each in runs],
                trainings=[each.trained_as for each in runs if each.trains],
            )
            for name, runs in self.runs_by_system.items()
        ]
        target = self._top.config.target
        found += [
            System(name=e.title, target=target, folders=[Path(e.folder)], sets=e.sets)
            for e in self.external
        ]
        counts = Counter(each.target for each in found for _ in each.folders)
        return [each for each in found if counts[each.target] > 1]

    @cached_property
    def compared(self) -> dict[str, str]:
        """The target language of each run that is compared with anything."""
        targets = {each.target for each in self.systems}
        return {
            name: e.config.target for name, e in self._runs.items() if e.config.target in targets
        }

    def digests(self, runs: Iterable[str]) -> list[str]:
        """Return the digests of the scores of these runs and of every external system."""
        found = [self.digest_of(self._runs[name]) for name in runs]
        found += [digest([self.digest_of(each), each.title]) for each in self.external]
        if any(len(each) > 1 for each in self.runs_by_system.values()):
            found.append(digest({n: [e.name for e in r] for n, r in self.runs_by_system.items()}))
        return found
