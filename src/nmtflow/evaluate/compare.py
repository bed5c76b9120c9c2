"""The `compare` step tests whether scores differ by more than chance.

A score varies with the choice of test lines and with the seed of the training (Clark et al. 2011).
A bootstrap sees only the first, and so finds two seeds of one system different. For a system with
several runs, Welch's t-test takes in both: the variance of the runs' scores, and the bootstrap's
variance of the difference.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nmtflow.evaluate.scoring import DIGITS, Measurement, measure
from nmtflow.evaluate.system import System
from nmtflow.model.layout import ScoredSet, hypotheses
from nmtflow.runtime import console
from nmtflow.runtime.files import sha256, write_json

_NEARLY_NORMAL = 1000  # Degrees of freedom.

_REMEMBERED = 256  # Files of translations, whose counts are in memory.
FORMAT = 1


class Runs(NamedTuple):
    """The runs of one system, measured by one metric on one set."""

    scores: NDArray[np.float64]
    samples: NDArray[np.float64]
    """A row of bootstrap scores for each run."""
    has_seed: bool
    """False for a system that was not trained here, and so has only one outcome."""

    @classmethod
    def of(cls, measured: Sequence[Measurement], has_seed: bool) -> Self:
        samples = np.array([each.samples for each in measured], float)
        return cls(np.array([each.score for each in measured]), samples, has_seed)

    @property
    def line_noise(self) -> float:
        """The variance between runs that comes of their luck on single lines."""
        if (count := len(self.scores)) == 1:
            return 0
        return float((self.samples - self.samples.mean(0)).var(1).sum() / (count - 1))

    @property
    def seed_variance(self) -> float:
        """A few runs may agree by chance, but their true variance is at least the line noise."""
        return max(float(self.scores.var(ddof=1)), self.line_noise)


def beyond(t: float, freedom: float) -> float:
    """Return the chance that Student's t lies further from 0 than `t`."""
    angles = np.linspace(0, math.pi / 2, 100_001)  # With t = sqrt(freedom) * tan(angle).
    density = np.cos(angles) ** (freedom - 1)
    return float(density[angles >= math.atan(abs(t) / math.sqrt(freedom))].sum() / density.sum())


def p_value(own: Runs, baseline: Runs, paired: bool = False) -> float:
    """Return the chance of so large a difference between two systems that are equally good.

    One of them must have several runs. They are `paired` if they have the same trainings, in the
    same order. Only the spread of their differences then counts.
    """
    if paired:
        own = Runs(own.scores - baseline.scores, own.samples - baseline.samples, has_seed=True)
        baseline = Runs(np.zeros(1), np.zeros_like(own.samples[:1]), has_seed=False)
    repeated = [each for each in (own, baseline) if len(each.scores) > 1]
    difference = float(own.scores.mean() - baseline.scores.mean())
    # A single run is taken to vary as the other system's runs do.
    lone = sum(each.has_seed and len(each.scores) == 1 for each in (own, baseline))
    weights = [1 / len(each.scores) + lone for each in repeated]
    of_seeds = [w * each.seed_variance for w, each in zip(weights, repeated, strict=True)]
    # The line noise is in both variances, and must count only once.
    twice = sum(w * each.line_noise for w, each in zip(weights, repeated, strict=True))
    of_lines = max(0, float((own.samples.mean(0) - baseline.samples.mean(0)).var()) - twice)
    if not (variance := of_lines + sum(of_seeds)):
        return float(not difference)
    doubt = sum(v**2 / (len(e.scores) - 1) for v, e in zip(of_seeds, repeated, strict=True))
    freedom = variance**2 / max(doubt, variance**2 / _NEARLY_NORMAL)
    return beyond(difference / math.sqrt(variance), freedom)


class Tester:
    """Tests systems against each other. It measures each run once."""

    def __init__(self, metrics: list[str], bleu_tokenizer: str, cache: Path) -> None:
        self._metrics = metrics

        @functools.lru_cache(_REMEMBERED)
        def measured(folder: Path, scored: ScoredSet) -> dict[str, Measurement]:
            files = folder / hypotheses(scored.name), scored.reference
            return measure(*files, scored.target, metrics, bleu_tokenizer, cache)

        self._measured = measured

    def test(self, own: System, baseline: System, held_out: str) -> dict[str, Any] | None:
        """Return the differences and their p-values, unless one of them lacks the set."""
        both = [(e, s) for e in (own, baseline) for s in e.sets if s.held_out == held_out]
        if len(both) < 2:
            return None
        found: dict[str, Any] = {}
        for metric in self._metrics:
            ours, theirs = (
                [self._measured(folder, scored)[metric] for folder in each.folders]
                for each, scored in both
            )
            runs = Runs.of(ours, bool(own.trainings)), Runs.of(theirs, bool(baseline.trainings))
            difference = float(runs[0].scores.mean() - runs[1].scores.mean())
            found[f"{metric}_difference"] = round(difference, DIGITS)
            if len(ours) == len(theirs) == 1:
                found[f"{metric}_p"] = ours[0].p_value(theirs[0])
            else:
                is_paired = bool(own.trainings) and own.trainings == baseline.trainings
                found[f"{metric}_p"] = p_value(*runs, is_paired)
        texts = [{sha256(f / hypotheses(s.name)) for f in each.folders} for each, s in both]
        return found | {"equal": texts[0] == texts[1]}


def _against_the_first(systems: Sequence[System]) -> Iterator[tuple[System, System]]:
    """Yield each system with the first of its direction."""
    first: dict[tuple[str, str], System] = {}
    for system in systems:
        if (baseline := first.setdefault(system.sets[0].direction, system)) is not system:
            yield system, baseline


def compare(
    comparison: Path,
    runs: list[System],
    systems: list[System],
    metrics: list[str],
    bleu_tokenizer: str,
    cache: Path,
    without: list[str] = [],  # noqa: B006 (never changed)
) -> None:
    """Test each run, and each system, against the first of its direction.

    Both are in the order of the config. One of several directions is filed under its name with the
    direction's ending. `without` names the cancelled runs, which the recovery job adds.
    """
    every, tester = (
        {"experiments": runs, "systems": systems},
        Tester(metrics, bleu_tokenizer, cache),
    )
    cancelled = {each.folders[0] for each in runs if each.name in without}
    found: dict[str, dict[str, Any]] = {part: {} for part in every}
    for part, listed in every.items():
        left = (each.without(cancelled) for each in listed)
        for own, baseline in _against_the_first([each for each in left if each.folders]):
            tests = {e.held_out: tester.test(own, baseline, e.held_out) for e in own.sets}
            sets = {name: test for name, test in tests.items() if test}
            found[part][own.name + own.sets[0].ending] = {"against": baseline.name, "sets": sets}
    for name, entry in found["systems"].items():
        console.log(f"{name} against {entry['against']}: {entry['sets']}")
    write_json(comparison, {"format": FORMAT, **found})
