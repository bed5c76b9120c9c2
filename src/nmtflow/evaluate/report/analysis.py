"""Shows where the systems are weak: their scores on parts of a test set, and example lines."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice, pairwise
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray
from sacrebleu import CHRF

from nmtflow.data.clean.filters import numbers_kept
from nmtflow.data.words import count_words
from nmtflow.evaluate.report.run import Run
from nmtflow.evaluate.report.scores import Direction, System
from nmtflow.evaluate.scoring import measure
from nmtflow.runtime import paths
from nmtflow.runtime.files import read_json, read_lines
from nmtflow.runtime.paths import DataFolder

_FEWEST_LINES, _LENGTH_RANGES, _MOST_CORPORA = 10, 4, 6

Parts = dict[str, NDArray[np.bool_]]
"""A mask of the lines in each part of a set, by the part's name."""

_SHOWN, _MOST_SYSTEMS = 4, 5
_MOST_TRANSLATIONS_SCORED = 4000
# Of a reference, in bytes: a heading or a number is right or wrong by luck, and a page is not read.
_TELLING_SIZES = range(30, 600)
_LONGEST = 1000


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
    """Return the corpora that gave most lines, if the split has recorded them."""
    known = read_json(origins) if origins.exists() else {"lines": []}
    common = Counter(known["lines"]).most_common(_MOST_CORPORA)
    numbers = np.array(known["lines"])
    parts = {known["corpora"][n]: numbers == n for n, lines in common if lines >= _FEWEST_LINES}
    if parts and (rest := ~np.any(list(parts.values()), 0)).any():
        parts["All others"] = rest
    return parts if len(parts) > 1 else {}


@dataclass(frozen=True)
class Figures:
    """The figures of one system, each as the mean over its runs."""

    name: str
    signs: str
    by_length: list[float]
    by_corpus: list[float]
    length_ratio: float
    numbers_kept: float | None


class Breakdown:
    """Breaks the first metric down for one set, in one direction."""

    def __init__(self, systems: Sequence[System], held_out: str, bleu_tokenizer: str) -> None:
        scored, self._bleu_tokenizer = systems[0].runs[0].scored(held_out), bleu_tokenizer
        data = DataFolder.around(Path(scored.split))
        self._held_out, self._cache, self._main = held_out, data.statistics, systems[0].main
        self._reference, sources = scored.reference, list(read_lines(scored.source_file))
        self.lengths, self.corpora = _by_length(sources), _by_corpus(data.origins_of(held_out))
        # Where the reference spells a number out or converts it, so may a translation.
        counts = map(numbers_kept, sources, read_lines(self._reference))
        self._with_numbers = {
            n: sources[n] for n, (k, total) in enumerate(counts) if k == total > 0
        }
        self.numbers = sum(numbers_kept(each, each)[1] for each in self._with_numbers.values())
        self.rows = list(map(self._figures, systems))

    def _of_run(self, run: Run) -> list[float]:
        path = run.hypotheses(self._held_out)
        metrics = list({self._main, "bleu"})
        measured = measure(
            path, self._reference, run.target, metrics, self._bleu_tokenizer, self._cache
        )
        written, expected = measured["bleu"].statistics.sum(0)[:2]
        lines = ((self._with_numbers.get(n), line) for n, line in enumerate(read_lines(path)))
        kept = sum(numbers_kept(source, line)[0] for source, line in lines if source)
        parts = (*self.lengths.values(), *self.corpora.values())
        return [written / max(1, expected), kept, *map(measured[self._main].score_on, parts)]

    def _figures(self, system: System) -> Figures:
        ratio, kept, *scores = map(fmean, zip(*map(self._of_run, system.runs), strict=True))
        lengths, share = len(self.lengths), kept / self.numbers if self.numbers else None
        signs = system.marks(self._held_out).signs
        return Figures(system.name, signs, scores[:lengths], scores[lengths:], ratio, share)


@dataclass(frozen=True)
class Translation:
    text: str
    chrf: float
    models: list[str]


@dataclass(frozen=True)
class Example:
    """An example is one line of the test set, with the models' translations of it."""

    line: int
    source: str
    references: list[str]
    translations: list[Translation]
    """Each distinct translation is listed once, and the best comes first."""

    @property
    def mean(self) -> float:
        return fmean(each.chrf for each in self.translations for _ in each.models)

    def chrf_of(self, name: str) -> float:
        return next(each.chrf for each in self.translations if name in each.models)


def _sample(path: Path, stride: int) -> list[str]:
    lines = islice(read_lines(path), 0, None, stride)
    return [line[:_LONGEST] + "…" * (len(line) > _LONGEST) for line in lines]


def _candidates(runs: list[Run], directions: int) -> list[Example]:
    """Return evenly spaced lines of the test set, with the chrF of each translation."""
    first, metric = runs[0], CHRF()
    most = max(_MOST_TRANSLATIONS_SCORED // max(1, directions // 2), 20 * _SHOWN * len(runs))
    stride, scored = (
        math.ceil(first.scores["test"]["lines"] / (most // len(runs))),
        first.scored("test"),
    )
    files = [scored.source_file, *(run.hypotheses("test") for run in runs)]
    files += paths.references(scored.reference)
    found: dict[str, Example] = {}
    rows = zip(*(_sample(path, stride) for path in files), strict=True)
    for number, (source, *texts) in enumerate(rows):
        makers, references = defaultdict(list), texts[len(runs) :]
        for run, text in zip(runs, texts, strict=False):
            makers[text].append(run.name)
        translations = [
            Translation(text, metric.sentence_score(text, references).score, names)
            for text, names in makers.items()
        ]
        translations.sort(key=lambda each: -each.chrf)
        found.setdefault(source, Example(number * stride + 1, source, references, translations))
    telling = [e for e in found.values() if len(e.references[0].encode()) in _TELLING_SIZES]
    return telling if len(telling) >= 4 * _SHOWN else list(found.values())


def _shown(direction: Direction) -> list[System]:
    """Return the best system on dev, the baseline, the external systems and the next best."""
    tested = [row.system for row in direction.tables["test"].rows]
    external = (system for system in tested if not system.models)
    order = dict.fromkeys([*direction.ranked[:1], tested[0], *external, *direction.ranked])
    return list(order)[:_MOST_SYSTEMS]


def examples(direction: Direction, directions: int = 1) -> dict[str, list[Example]]:
    """Return examples by heading. A system's run that is best on dev stands for it.

    The more `directions` the page has, the fewer lines are looked at in each.
    """
    if "test" not in direction.tables:
        return {}
    best, *others = systems = _shown(direction)
    candidates = _candidates([each.chosen for each in systems], directions)
    ranked = sorted(candidates, key=lambda each: each.mean)
    orders = {}
    rivals = [*others[:1], *(each for each in others[1:] if not each.models)]
    for one, other in (way for each in rivals for way in ((best, each), (each, best))):
        gains = ((e.chrf_of(one.chosen.name) - e.chrf_of(other.chosen.name), e) for e in candidates)
        ahead = sorted((each for each in gains if each[0] > 0), key=lambda each: -each[0])
        orders[f"Where {one.name} is furthest ahead of {other.name}"] = [e for _, e in ahead]
    orders |= {
        "Typical": ranked[max(0, len(ranked) - _SHOWN) // 2 :],
        "Closest to the reference": ranked[::-1],
        "Furthest from the reference": ranked,
    }
    found, used = {}, set[int]()
    for heading, order in orders.items():
        # The lines of a pair of systems are its own, even if they have been shown for another.
        fresh = order if heading.startswith("Where") else [e for e in order if e.line not in used]
        if chosen := fresh[:_SHOWN]:
            found[heading] = chosen
            used.update(each.line for each in chosen)
    return found
