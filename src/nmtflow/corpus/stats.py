"""What became of every pair, by corpus."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
from pydantic import BaseModel

from nmtflow import console
from nmtflow.corpus.block import DropReason, DropReasons
from nmtflow.corpus.pairs import SIDES, Pairs, column

EXAMPLES = 3
EXAMPLE_CHARACTERS = 200


class Example(BaseModel):
    line: int
    source: str
    target: str


class Account(BaseModel):
    read: int = 0
    dropped: dict[str, int] = {}
    held_out: int = 0
    kept: int = 0
    examples: dict[str, list[Example]] = {}

    def summary(self) -> str:
        counts = {"read": self.read, **self.dropped, "held out": self.held_out, "kept": self.kept}
        return ", ".join(f"{what} {count:,}" for what, count in counts.items())


class Entry(NamedTuple):
    """So many pairs of one corpus met one drop_reason."""

    corpus: int
    drop_reason: DropReason
    pairs: int
    examples: list[Example]


def _example(pairs: Pairs, row: int) -> Example:
    texts = [pairs[side][row].as_py().decode()[:-1] for side in SIDES]
    source, target = (
        text[:EXAMPLE_CHARACTERS] + "…" * (len(text) > EXAMPLE_CHARACTERS) for text in texts
    )
    return Example(line=pairs["line"][row].as_py(), source=source, target=target)


def entries(pairs: Pairs, drop_reasons: DropReasons) -> list[Entry]:
    """For the pairs that are not kept."""
    rows = np.flatnonzero(drop_reasons)
    kinds = column(pairs, "corpus")[rows] * len(DropReason) + drop_reasons[rows]
    found = []
    for kind in np.unique(kinds).tolist():
        alike = rows[kinds == kind]
        first = alike[np.argsort(column(pairs, "line")[alike], kind="stable")[:EXAMPLES]]
        corpus, drop_reason = divmod(kind, len(DropReason))
        found.append(
            Entry(
                corpus, DropReason(drop_reason), len(alike), [_example(pairs, row) for row in first]
            )
        )
    return found


class Stats(BaseModel):
    """The content of `stats.json`. Until a pair is dropped or held out, it counts as kept."""

    format: Literal[1] = 1
    corpora: dict[str, Account] = {}
    sets: dict[str, int] = {}
    warnings: list[str] = []

    def kept(self) -> int:
        return sum(account.kept for account in self.corpora.values())

    def warn(self, warnings: Iterable[str]) -> None:
        for warning in warnings:
            if warning not in self.warnings:
                self.warnings.append(warning)
                console.warn(warning)

    def enter(self, found: Iterable[Entry]) -> None:
        accounts = list(self.corpora.values())
        for corpus, drop_reason, count, examples in found:
            account, reason = accounts[corpus], drop_reason.name.lower()
            account.kept -= count
            if drop_reason == DropReason.HELD_OUT:
                account.held_out += count
                continue
            # Sorted, so that the file does not show in what order the blocks came.
            dropped = {**account.dropped, reason: account.dropped.get(reason, 0) + count}
            account.dropped = dict(sorted(dropped.items()))
            known = sorted([*account.examples.get(reason, []), *examples], key=lambda e: e.line)
            account.examples = dict(sorted({**account.examples, reason: known[:EXAMPLES]}.items()))


class Contents(BaseModel):
    """What `concatenate` tells `split` beside the pairs themselves."""

    stats: Stats
    hold_out: list[bool]
