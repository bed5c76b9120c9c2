"""This module arranges the scores in tables of systems, and judges the differences between them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from statistics import fmean, stdev
from typing import Any

from nmtflow.evaluate.metrics import METRICS
from nmtflow.evaluate.report.run import ReportedModel, Run, grouped

LEVEL = 0.05


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


@dataclass(frozen=True)
class Verdict:
    """A verdict says how a system compares with the baseline."""

    kind: str
    """This is `better`, `worse` or `unclear`."""
    words: str


def verdict(test: Mapping[str, float], metrics: Sequence[str]) -> Verdict:
    """Return the verdict for one set's differences and p-values from comparison.json."""
    gains = {metric: METRICS[metric].sign * test[f"{metric}_difference"] for metric in metrics}
    if not any(gains.values()):
        return Verdict("unclear", "The same output" if test.get("equal") else "The same scores")
    significant = {
        METRICS[metric].title: "better" if gain > 0 else "worse"
        for metric, gain in gains.items()
        if gain and test[f"{metric}_p"] < LEVEL
    }
    if not significant:
        return Verdict("unclear", "Could be chance")
    (kind, *other_kinds), titles = set(significant.values()), listed(list(significant))
    if other_kinds:
        return Verdict("unclear", f"{titles} disagree")
    return Verdict(kind, kind.title() + f" by {titles} only" * (len(significant) < len(metrics)))


@dataclass(frozen=True, eq=False)
class System:
    """A system is the runs that differ only in their seed, or translations made elsewhere."""

    name: str
    runs: Sequence[Run]
    main: str
    """This is the metric that ranks."""

    @property
    def models(self) -> list[ReportedModel]:
        return [run for run in self.runs if isinstance(run, ReportedModel)]

    @property
    def trainings(self) -> list[str]:
        return [model.trained_as for model in self.models]

    @property
    def has_one_seed(self) -> bool:
        """This is whether it was trained here, and only once."""
        return len(self.models) == 1 and bool(self.models[0].training.get("step"))

    def _on_dev(self, run: Run) -> float:
        return METRICS[self.main].sign * float(run.scores["dev"][self.main])

    @property
    def on_dev(self) -> float:
        """This is higher for a better system."""
        return fmean(map(self._on_dev, self.runs))

    @cached_property
    def chosen(self) -> Run:
        """This is the run that is best on dev."""
        return max(self.runs, key=self._on_dev) if len(self.runs) > 1 else self.runs[0]


@dataclass(frozen=True)
class Row:
    """A row holds one system's scores on one held-out set."""

    system: System
    held_out: str
    test: Mapping[str, float] | None
    """This is the significance test against the baseline, if there is one."""
    verdict: Verdict | None

    def field(self, name: str) -> list[Any]:
        """Return one field of scores.json for each run."""
        return [run.scores[self.held_out][name] for run in self.system.runs]

    def mean(self, metric: str) -> float:
        return fmean(self.field(metric))

    def deviation(self, metric: str) -> float | None:
        """Return the sample standard deviation of the runs' scores, if there are several."""
        return stdev(self.field(metric)) if len(self.system.runs) > 1 else None

    @property
    def lines(self) -> int:
        return int(self.field("lines")[0])

    @property
    def interval(self) -> tuple[float, float]:
        """This is the first metric's 95% confidence interval, for a typical run."""
        main = self.system.main
        return self.mean(main) - self.mean(f"{main}_ci"), self.mean(main) + self.mean(f"{main}_ci")


@dataclass(frozen=True)
class Table:
    rows: list[Row]

    @cached_property
    def _ends(self) -> list[float]:
        ends = (e for row in self.rows for e in (*row.interval, *row.field(row.system.main)))
        return sorted(ends)

    def position(self, score: float) -> float:
        """Return where a score lies, in percent, on a scale that holds every run and interval."""
        low, high = self._ends[0], self._ends[-1]
        return round(100 * (score - low) / (high - low), 1) if high > low else 50

    def signatures(self, metric: str) -> list[str]:
        return list(dict.fromkeys(s for row in self.rows for s in row.field(f"{metric}_signature")))


@dataclass(frozen=True)
class Direction:
    """These are the systems that translate into one language. The first is the baseline."""

    systems: list[System]
    tables: dict[str, Table]
    """There is one for each held-out set. The test set comes first and the dev set last."""

    @property
    def first(self) -> Run:
        return self.systems[0].runs[0]

    @cached_property
    def ranked(self) -> list[System]:
        """These are our own systems, with the best on dev first. No test score has a say."""
        ours = (system for system in self.systems if system.models)
        return sorted(ours, key=lambda system: -system.on_dev)

    @property
    def by_set(self) -> Table:
        """This has a row for each set, for a system that is alone in its direction."""
        return Table([table.rows[0] for table in self.tables.values()])


def _direction(runs: list[Run], comparison: Mapping[str, Any], metrics: Sequence[str]) -> Direction:
    by_name: dict[str, list[Run]] = {}
    for run in runs:
        by_name.setdefault(getattr(run, "system", "") or run.name, []).append(run)
    systems = [System(name, own, metrics[0]) for name, own in by_name.items()]
    # An earlier release compared only runs, and then each of those is a system.
    tests = comparison.get("systems", comparison.get("experiments", {}))
    sets = dict.fromkeys(held_out for run in runs for held_out in run.scores)
    tables = {}
    for held_out in sorted(sets, key=lambda name: (name != "test", name == "dev")):
        rows = []
        for system in (each for each in systems if held_out in each.runs[0].scores):
            test = tests.get(system.name, {}).get("sets", {}).get(held_out)
            rows.append(Row(system, held_out, test, verdict(test, metrics) if test else None))
        tables[held_out] = Table(rows)
    return Direction(systems, tables)


def directions(
    runs: Sequence[Run], comparison: Mapping[str, Any], metrics: Sequence[str]
) -> list[Direction]:
    """Arrange the runs. `comparison` is the content of comparison.json, or is empty."""
    return [_direction(group, comparison, metrics) for group in grouped(runs, "target")]
