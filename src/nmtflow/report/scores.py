"""Scores side by side, and what their differences amount to."""

from dataclasses import dataclass
from typing import Any

from nmtflow.evaluate.metrics import METRICS as METRICS
from nmtflow.report.run import Model

LEVEL = 0.05


@dataclass(frozen=True)
class Verdict:
    kind: str
    """`better`, `worse` or `unclear`."""
    words: str


def verdict(test: dict[str, float]) -> Verdict:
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
    model: Model
    held_out: str
    test: dict[str, float] | None
    """Against the baseline; None for the baseline itself."""

    @property
    def scores(self) -> dict[str, Any]:
        return self.model.scores[self.held_out]

    @property
    def verdict(self) -> Verdict | None:
        return verdict(self.test) if self.test else None

    @property
    def interval(self) -> tuple[float, float]:
        main = next(iter(METRICS))
        score, half = self.scores[main], self.scores[f"{main}_ci"]
        return score - half, score + half


@dataclass(frozen=True)
class Table:
    rows: list[Row]

    def best(self, metric: str) -> Row:
        return max(self.rows, key=lambda row: float(row.scores[metric]))

    def position(self, score: float) -> float:
        """In percent, on a scale that holds every row's interval."""
        ends = [end for row in self.rows for end in row.interval]
        low, high = min(ends), max(ends)
        return round(100 * (score - low) / (high - low), 1) if high > low else 50


def tables(models: list[Model], comparison: dict[str, Any]) -> dict[str, Table]:
    """For the models of one direction, by set: test first, and dev last."""
    found = {}
    for held_out in sorted(models[0].scores, key=lambda name: (name != "test", name == "dev")):
        tests = [None, *(comparison[model.name]["sets"][held_out] for model in models[1:])]
        found[held_out] = Table(
            [Row(model, held_out, test) for model, test in zip(models, tests, strict=True)]
        )
    return found


def by_set(found: dict[str, Table]) -> Table:
    """A lone model's sets as the rows of one table."""
    return Table([table.rows[0] for table in found.values()])
