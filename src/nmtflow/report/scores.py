"""This module arranges the scores in tables, and judges the differences between models."""

from dataclasses import dataclass
from typing import Any

from nmtflow.evaluate.metrics import METRICS as METRICS
from nmtflow.report.run import ReportedModel

LEVEL = 0.05


@dataclass(frozen=True)
class Verdict:
    """A verdict says how a model compares with the baseline."""

    kind: str
    """This is `better`, `worse` or `unclear`."""
    words: str


def verdict(test: dict[str, float]) -> Verdict:
    """Return the verdict for one set's differences and p-values from comparison.json."""
    differences = {metric: test[f"{metric}_difference"] for metric in METRICS}
    if not any(differences.values()):
        return Verdict("unclear", "The same scores")
    # sacreBLEU gives two equal outputs its smallest p, so p alone would call them different.
    significant = {
        METRICS[metric].title: "better" if difference > 0 else "worse"
        for metric, difference in differences.items()
        if difference and test[f"{metric}_p"] < LEVEL
    }
    if not significant:
        return Verdict("unclear", "Could be chance")
    (kind, *other_kinds), titles = set(significant.values()), " and ".join(significant)
    if other_kinds:
        return Verdict("unclear", f"{titles} disagree")
    only = f" by {titles} only" if len(significant) < len(METRICS) else ""
    return Verdict(kind, kind.title() + only)


@dataclass(frozen=True)
class Row:
    """A row holds one model's scores on one held-out set."""

    model: ReportedModel
    held_out: str
    test: dict[str, float] | None
    """This is the significance test against the baseline. It is None for the baseline itself."""

    @property
    def scores(self) -> dict[str, Any]:
        return self.model.scores[self.held_out]

    @property
    def verdict(self) -> Verdict | None:
        return verdict(self.test) if self.test else None

    @property
    def interval(self) -> tuple[float, float]:
        """Return the ends of the 95% confidence interval of the first metric."""
        main = next(iter(METRICS))
        score, half = self.scores[main], self.scores[f"{main}_ci"]
        return score - half, score + half


@dataclass(frozen=True)
class Table:
    rows: list[Row]

    def best(self, metric: str) -> Row:
        return max(self.rows, key=lambda row: float(row.scores[metric]))

    def position(self, score: float) -> float:
        """Return where a score lies, in percent, on a scale that holds every row's interval."""
        ends = [end for row in self.rows for end in row.interval]
        low, high = min(ends), max(ends)
        return round(100 * (score - low) / (high - low), 1) if high > low else 50


def tables(models: list[ReportedModel], comparison: dict[str, Any]) -> dict[str, Table]:
    """Return a table for each held-out set, for the models of one direction.

    The test set comes first and the dev set last.
    """
    found = {}
    for held_out in sorted(models[0].scores, key=lambda name: (name != "test", name == "dev")):
        tests = [None, *(comparison[model.name]["sets"][held_out] for model in models[1:])]
        rows = [Row(model, held_out, test) for model, test in zip(models, tests, strict=True)]
        found[held_out] = Table(rows)
    return found


def by_set(found: dict[str, Table]) -> Table:
    """Return one table with a row for each set, for a model that is alone in its direction."""
    return Table([table.rows[0] for table in found.values()])
