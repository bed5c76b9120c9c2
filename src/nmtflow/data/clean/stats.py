"""Counts, for each corpus, the pairs that were read, dropped, held out and kept."""

from collections.abc import Iterable
from operator import not_
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel, Field

from nmtflow.data.block import DropReason, DropReasons
from nmtflow.data.clean.pairs import SIDES, Pairs, column
from nmtflow.data.repair import EXAMPLES, Mend, Mends, shown
from nmtflow.runtime import console


class Example(BaseModel):
    """A dropped pair, as `stats.json` shows it."""

    line: int
    source: str
    target: str


class ScoredExample(Example):
    score: float


class DocumentExample(Example):
    """Its `line` is the number of a sentence in that document."""

    document: str


class DocumentStats(BaseModel):
    """What aligning found in one document. A sentence that has no partner counts as read."""

    name: str
    read: int = 0
    pairs: int = 0
    left_out: str | None = None
    """The reason, if all of it is."""


class Spread(BaseModel):
    """Says how similar the sides of a corpus's pairs are."""

    threshold: float
    counts: list[int]
    """The pairs in equal ranges from 0 to 1. The first also has those below 0."""
    below: list[ScoredExample] = []
    above: list[ScoredExample] = []


class CorpusStats(BaseModel):
    """The counts of one corpus. `read` is the sum of all the others."""

    read: int = 0
    dropped: dict[str, int] = {}
    held_out: int = 0
    kept: int = 0
    examples: dict[str, list[DocumentExample | Example]] = {}
    mended: dict[str, int] = {}
    """The pairs that each repair changed. They are among those that were read."""
    mended_examples: dict[str, list[Mend]] = {}
    doubted: bool = False
    """Whether dev and test must not be drawn from it: it is trusted against our suspicion, keeps
    damage that was seen, or was mended by guesswork."""
    similarity: Spread | None = Field(default=None, exclude_if=lambda spread: spread is None)
    documents: list[DocumentStats] = Field(default=[], exclude_if=not_)
    """Those that it was aligned from, in the order of its pairs."""
    found: list[DocumentExample] = Field(default=[], exclude_if=not_)

    def add_mends(self, mends: Mends) -> None:
        for repair, count in mends.counts.items():
            self.mended[repair] = self.mended.get(repair, 0) + count
            self.mended_examples.setdefault(repair, mends.examples[repair])

    def summary(self) -> str:
        counts = {"read": self.read, **self.dropped, "held out": self.held_out, "kept": self.kept}
        return ", ".join(f"{what} {count:,}" for what, count in counts.items())


class DropCount(NamedTuple):
    """Counts the pairs of one corpus that were left out for one reason."""

    corpus: int
    drop_reason: DropReason
    pairs: int
    examples: list[Example]


def example(pairs: Pairs, row: int) -> Example:
    source, target = (shown(pairs[side], row) for side in SIDES)
    return Example(line=pairs["line"][row].as_py(), source=source, target=target)


def count_drops(pairs: Pairs, drop_reasons: DropReasons) -> list[DropCount]:
    """Count the pairs that are not kept, by corpus and reason, with the first few as examples."""
    rows = np.flatnonzero(drop_reasons)
    kinds = column(pairs, "corpus")[rows] * len(DropReason) + drop_reasons[rows]
    found = []
    for kind in np.unique(kinds).tolist():
        alike = rows[kinds == kind]
        first = alike[np.argsort(column(pairs, "line")[alike], kind="stable")[:EXAMPLES]]
        corpus, reason = divmod(kind, len(DropReason))
        examples = [example(pairs, row) for row in first]
        found.append(DropCount(corpus, DropReason(reason), len(alike), examples))
    return found


class Stats(BaseModel):
    """The content of `stats.json`. A pair counts as kept until dropped or held out."""

    format: Literal[1] = 1
    corpora: dict[str, CorpusStats] = {}
    sets: dict[str, int] = {}
    held_out_documents: list[str] = Field(default=[], exclude_if=not_)
    warnings: list[str] = []

    def kept(self) -> int:
        return sum(totals.kept for totals in self.corpora.values())

    def warn(self, warnings: Iterable[str]) -> None:
        """Record and print each warning that has not been given before."""
        for warning in warnings:
            if warning not in self.warnings:
                self.warnings.append(warning)
                console.warn(warning)

    def add_read(self, corpus: str, pairs: Pairs, drop_reasons: DropReasons) -> None:
        """Count pairs that have just been read from a corpus."""
        self.corpora[corpus].read += len(pairs)
        self.corpora[corpus].kept += len(pairs)
        self.add_drops(count_drops(pairs, drop_reasons))

    def add_drops(self, found: Iterable[DropCount]) -> None:
        """Move these pairs from the count of kept ones to that of dropped or held-out ones."""
        by_corpus = list(self.corpora.values())
        for corpus, drop_reason, count, examples in found:
            totals, reason = by_corpus[corpus], drop_reason.name.lower()
            totals.kept -= count
            if drop_reason == DropReason.HELD_OUT:
                totals.held_out += count
                continue
            # Sorted, so that the file does not show in what order the blocks came.
            dropped = {**totals.dropped, reason: totals.dropped.get(reason, 0) + count}
            totals.dropped = dict(sorted(dropped.items()))
            known = sorted([*totals.examples.get(reason, []), *examples], key=lambda e: e.line)
            totals.examples = dict(sorted({**totals.examples, reason: known[:EXAMPLES]}.items()))


class Contents(BaseModel):
    """What `concatenate` tells `split`, apart from the pairs themselves."""

    stats: Stats
    hold_out: list[bool]
    made: list[int] = []
    """The indices of the corpora that a model made."""
