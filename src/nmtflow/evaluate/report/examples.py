"""This module chooses which translations of the test set the report shows."""

import math
from collections import defaultdict
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean

from sacrebleu import CHRF

from nmtflow.evaluate.report.run import Run
from nmtflow.evaluate.report.scores import Direction, System
from nmtflow.model.layout import hypotheses
from nmtflow.runtime import paths
from nmtflow.runtime.files import read_lines

_SHOWN, _MOST_SYSTEMS = 4, 5
_MOST_TRANSLATIONS_SCORED = 4000
# Of a reference, in bytes: a heading or a number is right or wrong by luck, and a page is not read.
_TELLING_SIZES = range(30, 600)
_LONGEST = 1000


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


def _candidates(runs: list[Run], split: Path) -> list[Example]:
    """Return evenly spaced lines of the test set, with the chrF of each translation."""
    first, metric = runs[0], CHRF()
    stride = math.ceil(first.scores["test"]["lines"] / (_MOST_TRANSLATIONS_SCORED // len(runs)))
    files = [split / f"test.{first.source}", *(run.folder / hypotheses("test") for run in runs)]
    files += paths.references(split / f"test.{first.target}")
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
    """Return the best system on dev, the baseline, the outside systems and the next best."""
    tested = [row.system for row in direction.tables["test"].rows]
    outside = (system for system in tested if not system.models)
    order = dict.fromkeys([*direction.ranked[:1], tested[0], *outside, *direction.ranked])
    return list(order)[:_MOST_SYSTEMS]


def examples(direction: Direction, split: Path) -> dict[str, list[Example]]:
    """Return examples by heading. A system's run that is best on dev stands for it."""
    if "test" not in direction.tables:
        return {}
    best, *others = systems = _shown(direction)
    candidates = _candidates([each.chosen for each in systems], split)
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
