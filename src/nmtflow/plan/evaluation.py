"""What a project scores: its held-out sets, its systems, and the metrics."""

from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from nmtflow.config.scoring import COMET, DEFAULT_METRICS
from nmtflow.data.corpora import Corpora
from nmtflow.data.fetch.download import fetch_missing
from nmtflow.evaluate.comet.model import find_model
from nmtflow.evaluate.system import System
from nmtflow.plan import added_sets, seeds
from nmtflow.plan.advice import not_fetched
from nmtflow.plan.experiment import Experiment
from nmtflow.plan.lineage import Lineage
from nmtflow.plan.outside import OutsideSystem
from nmtflow.plan.steps.declaration import TRANSLATE
from nmtflow.plan.steps.scores import OUTSIDE
from nmtflow.runtime.console import some_of
from nmtflow.runtime.files import digest
from nmtflow.runtime.paths import Output


class Evaluation:
    def __init__(self, lineage: Lineage, output: Output, fetch: bool) -> None:
        self._top, self._runs, self._output = lineage.top, lineage.experiments, output
        self.outside, config = lineage.outside, lineage.top.config
        self.metrics = config.metrics
        self.comet = (
            find_model(config.comet_model, output, fetch) if COMET in self.metrics else None
        )
        for each in self.outside if fetch else ():
            fetch_missing(Corpora(train=each.corpora))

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

    def warnings(self, retrained: list[str]) -> Iterator[str]:
        """Yield a warning for each new test set that trains a model again, and for a guess.

        `retrained` names the earlier trainings that start afresh.
        """
        if self.comet and not self.comet.digest:
            yield not_fetched(self.comet.name)
        for name in dict.fromkeys(n for e in self._runs.values() for n in e.added.unread):
            yield (
                f"the new set `{name}` is not fetched yet. If the training data has some of its "
                "lines, that trains again. `nmtflow check` fetches it, and says."
            )
        overlapping: Counter[str] = Counter()
        for each in (self._top, *self._runs.values()):
            overlapping |= Counter(each.added.overlapping)
        again = f", and {some_of(retrained)} will be trained again" if retrained else ""
        for name, count in overlapping.items():
            yield (
                f"the training data has {count:,} of the lines of the new set `{name}`. So it will "
                f"be prepared again without them{again}. To score on that set as things are, give "
                "it `allow_overlap: true`."
            )

    def digest_of_lines(self, scored: Experiment | OutsideSystem) -> str:
        """Return the digest of some translations, and of COMET's scores of them if it is used."""
        own = scored.digests[TRANSLATE if isinstance(scored, Experiment) else OUTSIDE]
        return digest([own, self.comet.digest]) if self.comet else own

    def digest_of(self, scored: Experiment | OutsideSystem) -> str:
        """Return the digest of some scores. With the first release's metrics, it is as it was."""
        before = self.digest_of_lines(scored)
        return digest([before, self.metrics]) if self.has_other_metrics else before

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
        return seeds.systems(self._runs.values(), self._top.config.systems)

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
            for e in self.outside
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

    @property
    def has_other_metrics(self) -> bool:
        """Whether its metrics are not just those of the first release."""
        return self.metrics != DEFAULT_METRICS

    def digests(self, runs: Iterable[str]) -> list[str]:
        """Return the digests of the scores of these runs and of every outside system."""
        found = [self.digest_of(self._runs[name]) for name in runs]
        found += [digest([self.digest_of(each), each.title]) for each in self.outside]
        if any(len(each) > 1 for each in self.runs_by_system.values()):
            found.append(digest({n: [e.name for e in r] for n, r in self.runs_by_system.items()}))
        return found
