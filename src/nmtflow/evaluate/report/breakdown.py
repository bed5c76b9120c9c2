"""This module shows where the systems are weak, by scoring parts of a test set."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from nmtflow.data.clean.filters import numbers_kept
from nmtflow.data.words import count_words
from nmtflow.evaluate.measure import measure
from nmtflow.evaluate.report.run import Run
from nmtflow.evaluate.report.scores import System
from nmtflow.model.layout import hypotheses
from nmtflow.runtime.files import read_json, read_lines
from nmtflow.runtime.paths import DataFolder

_FEWEST_LINES, _LENGTH_RANGES, _MOST_CORPORA = 10, 4, 6

Parts = dict[str, NDArray[np.bool_]]
"""This has a mask of the lines in each part of a set, by the part's name."""


def _by_length(sources: list[str]) -> Parts:
    """Return ranges of the source's length in words, each with about as many lines."""
    words = np.array(list(map(count_words, sources)))
    ranges = min(_LENGTH_RANGES, len(words) // _FEWEST_LINES)
    tops = np.unique(np.quantile(words, np.linspace(0, 1, ranges + 1)[1:], method="lower"))
    parts = {}
    for low, high in pairwise([-1, *tops]):
        own = (words > low) & (words <= high)
        parts["–".join(dict.fromkeys(map(str, (words[own].min(), high))))] = own
    return parts if len(parts) > 1 else {}


def _by_corpus(origins: Path) -> Parts:
    """Return the corpora that gave most lines. A split of the first release did not record them."""
    known = read_json(origins) if origins.exists() else {"lines": []}
    common = Counter(known["lines"]).most_common(_MOST_CORPORA)
    numbers = np.array(known["lines"])
    parts = {known["corpora"][n]: numbers == n for n, lines in common if lines >= _FEWEST_LINES}
    if parts and (rest := ~np.any(list(parts.values()), 0)).any():
        parts["All others"] = rest
    return parts if len(parts) > 1 else {}


@dataclass(frozen=True)
class Figures:
    """These are the figures of one system, each as the mean over its runs."""

    name: str
    by_length: list[float]
    by_corpus: list[float]
    length_ratio: float
    numbers_kept: float | None


class Breakdown:
    """This breaks the first metric down for one set, in one direction."""

    def __init__(self, systems: Sequence[System], held_out: str, data: DataFolder) -> None:
        first = systems[0].runs[0]
        self._held_out, self._cache, self._main = held_out, data.statistics, systems[0].main
        self._reference = Path(data.split, f"{held_out}.{first.target}")
        sources = list(read_lines(Path(data.split, f"{held_out}.{first.source}")))
        self.lengths, self.corpora = _by_length(sources), _by_corpus(data.origins_of(held_out))
        # Where the reference spells a number out or converts it, so may a translation.
        counts = map(numbers_kept, sources, read_lines(self._reference))
        self._with_numbers = {
            n: sources[n] for n, (k, total) in enumerate(counts) if k == total > 0
        }
        self.numbers = sum(numbers_kept(each, each)[1] for each in self._with_numbers.values())
        self.rows = list(map(self._figures, systems))

    def _of_run(self, run: Run) -> list[float]:
        path = run.folder / hypotheses(self._held_out)
        metrics = list({self._main, "bleu"})
        measured = measure(path, self._reference, run.target, metrics, self._cache)
        written, expected = measured["bleu"].statistics.sum(0)[:2]
        lines = ((self._with_numbers.get(n), line) for n, line in enumerate(read_lines(path)))
        kept = sum(numbers_kept(source, line)[0] for source, line in lines if source)
        parts = (*self.lengths.values(), *self.corpora.values())
        return [written / max(1, expected), kept, *map(measured[self._main].score_on, parts)]

    def _figures(self, system: System) -> Figures:
        ratio, kept, *scores = map(fmean, zip(*map(self._of_run, system.runs), strict=True))
        lengths, share = len(self.lengths), kept / self.numbers if self.numbers else None
        return Figures(system.name, scores[:lengths], scores[lengths:], ratio, share)
