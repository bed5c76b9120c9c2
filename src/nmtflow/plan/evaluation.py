"""What a project scores: its held-out sets, its systems, and the metrics."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import cached_property
from pathlib import Path

from nmtflow.config.scoring import COMET
from nmtflow.evaluate.comet.model import find_model
from nmtflow.evaluate.system import System, by_direction
from nmtflow.model import layout
from nmtflow.model.layout import ScoredSet
from nmtflow.plan import added_sets
from nmtflow.plan.choices import values_of
from nmtflow.plan.corpus_tasks import ExternalSystem
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.lineage import Lineage
from nmtflow.plan.steps.declaration import SPLIT, TRAIN, TRANSLATE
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
        """The extra tests that some split does not write."""
        names = {name for each in (self._top, *self._runs.values()) for name in each.unwritten_sets}
        return [name for name in self._top.config.extra_tests if name in names]

    @cached_property
    def split_sets(self) -> list[str]:
        """The held-out sets that every split writes."""
        return ["dev", "test", *(n for n in self._top.config.extra_tests if n not in self.added)]

    @property
    def sets(self) -> list[str]:
        return ["dev", "test", *self._top.config.extra_tests]

    def files(self, sets: Iterable[ScoredSet], *sides: int) -> list[str]:
        """Return the sources (0) or the references (1) of some sets, where a split writes them."""
        names = ((e, e.held_out if e.held_out in self.split_sets else "test") for e in sets)
        paths = (f"{e.split}/{name}.{e.direction[side]}" for e, name in names for side in sides)
        return list(dict.fromkeys(paths))

    @cached_property
    def hypotheses(self) -> list[str]:
        """The translations that every model has."""
        own = [[each.name for each in run.scored] for run in self._runs.values()]
        return [layout.hypotheses(name) for name in own[0] if all(name in each for each in own)]

    @cached_property
    def are_alike(self) -> bool:
        """Whether all models have the same translations, which a rule can then name."""
        return all(len(run.scored) == len(self.hypotheses) for run in self._runs.values())

    @cached_property
    def _samples(self) -> dict[str, list[str]]:
        """Files of text in each language, by which a line in the wrong one is known."""
        pairs = sorted(self._top.pairs, key=lambda each: each.workload.train.pairs)
        largest = {code: each.data(SPLIT).split for each in pairs for code in each.languages}
        parts = ("train", "dev", "test")
        return {code: [f"{own}/{p}.{code}" for p in parts] for code, own in largest.items()}

    def samples_for(self, sets: Sequence[ScoredSet]) -> dict[str, list[str]]:
        """Return those of a system's own languages, if it has several directions."""
        codes = {code for each in sets if each.ending for code in each.direction}
        return {code: paths for code, paths in self._samples.items() if code in codes}

    def write_added_sets(self) -> list[str]:
        """Write the text of the added sets, and return the warnings about it."""
        return [
            warning
            for e in self._top.pairs
            for warning in added_sets.write(self.added, e.corpora, e.workload.config, e.data(SPLIT))
        ]

    def digest_of_lines(self, scored: Experiment | ExternalSystem) -> str:
        """Return the digest of some translations, and of COMET's scores of them if it is used."""
        own = scored.digests[TRANSLATE if isinstance(scored, Experiment) else EXTERNAL]
        return digest([own, self.comet.digest]) if self.comet else own

    def digest_of(self, scored: Experiment | ExternalSystem) -> str:
        """Return the digest of some scores."""
        unknown = scored.workload.ancestry.unknown
        return digest([self.digest_of_lines(scored), self._scoring, *unknown])

    def for_comet(self, sets: list[ScoredSet], folder: str) -> dict[str, object]:
        """Return the arguments that tell a job of COMET its model, and these sets."""
        assert self.comet
        return {
            "model": self.comet.checkpoint,
            "encoder": self.comet.encoder,
            "name": self.comet.name,
            "cache": self._output.data().statistics,
            "sources": [each.source_file for each in sets],
            "hypotheses": [f"{folder}/{layout.hypotheses(each.name)}" for each in sets],
            "references": [each.reference for each in sets],
        }

    @cached_property
    def runs_by_system(self) -> dict[str, list[Experiment]]:
        return _systems(self._runs.values(), self._top.config.systems)

    @cached_property
    def every_system(self) -> list[System]:
        """Each system, once for each of its directions."""
        found = [
            System(
                name=name,
                sets=sets,
                folders=[Path(each.model) for each in runs],
                trainings=[each.trained_as for each in runs if each.trains],
            )
            for name, runs in self.runs_by_system.items()
            for sets in by_direction(runs[0].scored)
        ]
        return found + [
            System(name=each.title, sets=sets, folders=[Path(each.folder)])
            for each in self.external
            for sets in by_direction(each.scored)
        ]

    @cached_property
    def systems(self) -> list[System]:
        """The systems that are not alone in their direction, or that have several runs."""
        counts = Counter(each.sets[0].direction for each in self.every_system for _ in each.folders)
        return [each for each in self.every_system if counts[each.sets[0].direction] > 1]

    @cached_property
    def runs(self) -> list[System]:
        """Each run by itself, in each direction in which it is compared with anything."""
        directions = {each.sets[0].direction for each in self.systems}
        return [
            System(name=name, sets=sets, folders=[Path(run.model)])
            for name, run in self._runs.items()
            for sets in by_direction(run.scored)
            if sets[0].direction in directions
        ]

    @cached_property
    def compared(self) -> dict[str, str]:
        """The target language of each of those runs, or the last of several."""
        return {each.name: each.sets[0].target for each in self.runs}

    def digests(self, runs: Iterable[str]) -> list[str]:
        """Return the digests of the scores of these runs and of every external system."""
        found = [self.digest_of(self._runs[name]) for name in runs]
        found += [digest([self.digest_of(each), each.title]) for each in self.external]
        if any(len(each) > 1 for each in self.runs_by_system.values()):
            found.append(digest({n: [e.name for e in r] for n, r in self.runs_by_system.items()}))
        return found
