"""This module chooses which translations of the test set the report shows."""

import math
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from statistics import fmean

from sacrebleu import CHRF

from nmtflow.model.layout import hypotheses
from nmtflow.report.run import ReportedModel
from nmtflow.runtime.files import read_lines

_SHOWN = 4
_MOST_TRANSLATIONS_SCORED = 4000
_FEWEST_LINES_SCORED = 40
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
    reference: str
    translations: list[Translation]
    """Each distinct translation is listed once, and the best comes first."""

    @property
    def mean(self) -> float:
        return fmean(each.chrf for each in self.translations for _ in each.models)

    @property
    def spread(self) -> float:
        return self.translations[0].chrf - self.translations[-1].chrf


def _sample(path: Path, stride: int) -> list[str]:
    lines = islice(read_lines(path), 0, None, stride)
    return [line[:_LONGEST] + "…" * (len(line) > _LONGEST) for line in lines]


def _candidates(models: list[ReportedModel], split: Path) -> list[Example]:
    """Return evenly spaced lines of the test set, with the chrF of each translation."""
    first, metric = models[0], CHRF()
    most = max(_FEWEST_LINES_SCORED, _MOST_TRANSLATIONS_SCORED // len(models))
    stride = math.ceil(first.scores["test"]["lines"] / most)
    paths = [split / f"test.{first.source}", split / f"test.{first.target}"]
    paths += [model.folder / hypotheses("test") for model in models]
    found: dict[str, Example] = {}
    rows = zip(*(_sample(path, stride) for path in paths), strict=True)
    for number, (source, reference, *texts) in enumerate(rows):
        makers: dict[str, list[str]] = {}
        for model, text in zip(models, texts, strict=True):
            makers.setdefault(text, []).append(model.name)
        translations = [
            Translation(text, metric.sentence_score(text, [reference]).score, names)
            for text, names in makers.items()
        ]
        translations.sort(key=lambda each: -each.chrf)
        found.setdefault(source, Example(number * stride + 1, source, reference, translations))
    telling = [each for each in found.values() if len(each.reference.encode()) in _TELLING_SIZES]
    return telling if len(telling) >= 4 * _SHOWN else list(found.values())


def examples(models: list[ReportedModel], split: Path) -> dict[str, list[Example]]:
    """Return examples by heading, for the models of one direction. No line is shown twice."""
    candidates = _candidates(models, split)
    ranked = sorted(candidates, key=lambda each: each.mean)
    differing = [each for each in candidates if each.spread]
    orders = {
        "Where the models differ most": sorted(differing, key=lambda each: -each.spread),
        "Typical": ranked[max(0, len(ranked) - _SHOWN) // 2 :],
        "Closest to the reference": ranked[::-1],
        "Furthest from the reference": ranked,
    }
    found, used = {}, set[int]()
    for heading, order in orders.items():
        if chosen := [each for each in order if each.line not in used][:_SHOWN]:
            found[heading] = chosen
            used.update(each.line for each in chosen)
    return found
