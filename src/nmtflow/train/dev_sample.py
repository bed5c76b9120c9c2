"""Translates a fixed sample of dev during a training, so that users can see it learn."""

import html
import time
from collections.abc import Callable
from typing import Any

from sacrebleu import CHRF

from nmtflow.train.corpus import ParallelCorpus

_LINES, _LINES_SHOWN, _MOST_SUBWORDS = 100, 3, 60
_MOST_SHARE = 0.05
_FIRST_COST_IN_UPDATES = 5

Sentences = list[list[str]]


class DevSample:
    """Its translations are greedy, and are scored as the tokenizer left the text."""

    def __init__(
        self,
        dev: ParallelCorpus,
        translate: Callable[[Sentences], Sentences],
        join: Callable[[list[str]], str],
    ) -> None:
        self._translate, self._join = translate, join
        pairs = [p for p in dev.spread(50 * _LINES) if min(map(len, p)) > 0]
        pairs = [p for p in pairs if max(map(len, p)) <= _MOST_SUBWORDS] or pairs
        pairs = pairs[:: max(1, len(pairs) // _LINES)][:_LINES]
        self._sources = [source[:_MOST_SUBWORDS] for source, _ in pairs]
        self._references = [self._text(target) for _, target in pairs]
        self._spent, self._last = 0.0, 0.0

    def _text(self, subwords: list[str]) -> str:
        return html.unescape(self._join(subwords))

    def is_affordable(self, trained_seconds: float, updates: int) -> bool:
        """Whether translating it now would keep it within its share of this job's time."""
        cost = self._last or _FIRST_COST_IN_UPDATES * trained_seconds / max(1, updates)
        return bool(updates) and self._spent + cost <= _MOST_SHARE * trained_seconds

    def translated(self) -> tuple[float, list[dict[str, Any]]]:
        """Return the chrF of its translation, and a few of the lines."""
        start = time.perf_counter()
        hypotheses = list(map(self._text, self._translate(self._sources)))
        chrf = CHRF().corpus_score(hypotheses, [self._references]).score
        rows = list(zip(self._sources, hypotheses, self._references, strict=True))
        shown = rows[:: max(1, len(rows) // _LINES_SHOWN)][:_LINES_SHOWN]
        self._last = time.perf_counter() - start
        self._spent += self._last
        lines = [{"source": self._text(s), "translation": h, "reference": r} for s, h, r in shown]
        return round(float(chrf), 1), lines
