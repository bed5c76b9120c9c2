"""Draws dev and test from the pairs that nothing casts doubt on.

Pairs are drawn by a seeded hash of their text, so whether a pair is drawn depends on neither its
position nor the order of the corpora. A doubtful pair is drawn only when the others have run out.
The pairs of an aligned document are drawn together.
"""

from collections.abc import Callable, Iterable, Mapping
from enum import IntFlag, auto

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from nmtflow.config.corpus import Clean
from nmtflow.data import lines
from nmtflow.data.block import DropReason
from nmtflow.data.clean import pairs
from nmtflow.data.clean.filters import Cleaner
from nmtflow.data.clean.leaks import HashSet, in_common, is_distinctive, letter_hashes
from nmtflow.data.clean.pairs import SIDES, Pairs, column, mix
from nmtflow.data.clean.seen import Index
from nmtflow.data.clean.stats import Contents, Stats
from nmtflow.data.damage import matching
from nmtflow.data.lines import Hashes, Mask
from nmtflow.data.names import Languages
from nmtflow.runtime.errors import UserError

# The draw has limits of its own, so that every `filter` is scored on the same sets.
_MOST_TOKENS, _MOST_RATIO = 100, 9
# A document that has more than this share of all pairs cannot be spared. It is cut into passages.
_LARGEST_DOCUMENT, _PASSAGE_PAIRS = 0.2, 50
_STRICT = Clean(drop_mismatched=True, drop_wrong_language=True)


class _Doubt(IntFlag):
    """Why a pair is drawn only after others. A later reason weighs more than all before it."""

    FRESH = auto()
    """No other pair of languages holds it out already, so it would cost them a training pair."""
    RECURS = auto()
    """A side is too short to be dropped from training, which has it with another translation."""
    SUSPECT = auto()
    LENGTH = auto()
    CORPUS = auto()
    SEEN = auto()
    """A parent or a teacher from elsewhere was trained on it."""
    SHARED = auto()
    """Another held-out set has one of its sentences."""


class HeldOutSampler:
    """Gives each pair a random key, by its text and the same in both directions."""

    def __init__(self, seed: int, languages: Languages) -> None:
        self.seed = xxh3_64_intdigest(str(seed).encode())
        self._sides = SIDES if languages.source.lower() < languages.target.lower() else SIDES[::-1]

    def random_keys(self, batch: Pairs) -> Hashes:
        """Return each pair's key. The pairs with the lowest keys are held out."""
        return mix(self.seed, *(column(batch, f"{side}_hash") for side in self._sides))

    def lowest(self, batches: list[Pairs], count: int) -> Pairs:
        """Return the `count` pairs of the lowest keys, in order, and of equal pairs the first."""
        together = pa.concat_batches(batches)
        _, first = np.unique(self.random_keys(together), return_index=True)
        return together.take(first[:count])


class Documents:
    """Knows the document or the passage of each pair. One with no name is a corpus of lines."""

    def __init__(self, stats: Stats) -> None:
        found, most = list[tuple[int, str, int, bool]](), _LARGEST_DOCUMENT * stats.kept()
        for corpus, (title, totals) in enumerate(stats.corpora.items()):
            found.append((start := corpus << 40, "", 0, False))
            for each in (each for each in totals.documents if each.pairs):
                size = _PASSAGE_PAIRS if (is_cut := each.pairs > most) else each.pairs
                for first in range(1, each.pairs + 1, size):
                    name = f"{title}: {each.name}" + f", from pair {first}" * is_cut
                    found.append((start + first, name, size, is_cut))
                start += each.pairs
        self._starts = np.array([each[0] for each in found], np.int64)
        self.names = np.array([each[1] for each in found], object)
        self.hashes = np.array([xxh3_64_intdigest(each[1].encode()) for each in found], np.uint64)
        self.sizes = np.array([each[2] for each in found], np.uint64)
        self.is_cut = np.array([each[3] for each in found], bool)

    def of(self, batch: Pairs) -> NDArray[np.intp]:
        place = column(batch, "corpus").astype(np.int64) << 40 | column(batch, "line")
        return np.asarray(self._starts.searchsorted(place, "right") - 1)

    def names_in(self, batches: Iterable[Pairs]) -> list[str]:
        return sorted({name for batch in batches for name in self.names[self.of(batch)] if name})

    def among(self, names: Iterable[str]) -> Mask:
        """Return a mask of the documents, which `of` indexes."""
        return np.fromiter(map({*names}.__contains__, self.names), bool)


def _is_surely_long(batch: Pairs) -> Mask:
    found: Mask = np.zeros(len(batch), bool)
    for side in SIDES:
        found |= lines.count_words(batch[side]) > _MOST_TOKENS
    return found


def _has_odd_length(batch: Pairs) -> Mask:
    """Return a mask of the pairs that the usual length filter of some tokenizer may drop."""
    found: Mask = np.zeros(len(batch), bool)
    for count in (lines.count_words, lines.count_tokens):
        shorter, longer = np.sort([count(batch[side]) for side in SIDES], axis=0)
        found |= longer > np.minimum(_MOST_TOKENS, _MOST_RATIO * shorter)
    return found


class Elsewhere:
    """What the other pairs of languages hold out and train on. By default there are none."""

    def holds(self, batch: Pairs, name: str | None = None) -> Mask:
        """Return a mask of the rows that they have in the set of this name, or in any."""
        return np.zeros(len(batch), bool)

    def is_fresh(self, batch: Pairs, name: str | None = None) -> Mask:
        return np.zeros(len(batch), bool)

    def rules_out(self, batch: Pairs) -> Mask:
        """Return a mask of the rows that they train on, and will not give up."""
        return np.zeros(len(batch), bool)


class Draw:
    """The pairs that dev and test may be drawn from. `read` yields all pairs, each time anew."""

    def __init__(
        self,
        read: Callable[[], Iterable[Pairs]],
        contents: Contents,
        sampler: HeldOutSampler,
        cleaner: Cleaner,
        languages: Languages,
        ancestors: Index,
        elsewhere: Elsewhere = Elsewhere(),  # noqa: B008 (it has no state)
    ) -> None:
        self._elsewhere = elsewhere
        self._documents, self._most_of_one = Documents(contents.stats), 0
        self._read, self._sampler, self._cleaner = read, sampler, cleaner
        self._strict, self._ancestors = Cleaner(_STRICT, languages), ancestors
        self._allowed = np.array(contents.hold_out, bool)
        self._doubted = np.array([each.doubted for each in contents.stats.corpora.values()], bool)

    def _is_seen(self, batch: Pairs) -> Mask:
        return self._ancestors.has_seen([batch[side] for side in SIDES])

    def _is_doubted(self, batch: Pairs) -> Mask:
        is_cut = self._documents.is_cut[self._documents.of(batch)]
        found: Mask = self._doubted[column(batch, "corpus")] | is_cut
        return found

    def _may_be_drawn(self, batch: Pairs) -> Mask:
        """A long document offers only a sample, so that it does not crowd out all the others."""
        sizes = self._documents.sizes[self._documents.of(batch)].clip(1)
        is_offered = self._sampler.random_keys(batch) % sizes < self._most_of_one
        found: Mask = self._allowed[column(batch, "corpus")] & is_offered
        return found

    def _places(self, batch: Pairs, is_long: Mask | bool, is_seen: Mask | bool) -> Hashes:
        """Return the random keys, with the doubts that are quick to see as their highest bits."""
        rank = 4 * is_seen + 2 * self._is_doubted(batch) + is_long
        rank = 2 * rank + self._elsewhere.is_fresh(batch)
        keys, own = self._sampler.random_keys(batch), self._documents.of(batch)
        shared = mix(self._sampler.seed, self._documents.hashes[own]) << 32 | keys >> 32
        by_document = np.where(self._documents.sizes[own], shared, keys)
        return np.asarray(rank.astype(np.uint64) << 60 | by_document >> 4, np.uint64)

    def _first(self, batches: list[Pairs], count: int) -> Pairs:
        together = pa.concat_batches(batches)
        order = np.argsort(column(together, "place"), kind="stable")
        _, distinct = np.unique(self._sampler.random_keys(together)[order], return_index=True)
        return together.take(order[np.sort(distinct)[:count]])

    def _candidates(self, count: int) -> Pairs:
        """Return the first `count` distinct pairs of those that the `clean` keys let pass."""
        held, last = list[Pairs](), np.iinfo(np.uint64).max
        for batch in self._read():
            batch = batch.filter(
                self._may_be_drawn(batch) & (self._places(batch, False, False) <= last)
            )
            places = self._places(batch, _is_surely_long(batch), self._is_seen(batch))
            batch = batch.append_column("place", pa.array(places)).filter(places <= last)
            batch = batch.filter(~self._elsewhere.rules_out(batch))
            held.append(batch.filter(self._cleaner.drop_reasons(batch) == DropReason.NONE))
            if sum(map(len, held)) > 1.5 * count:
                held = [self._first(held, count)]
                if len(held[0]) == count:
                    last = int(column(held[0], "place")[-1])
        return self._first(held, count).drop_columns("place") if held else pairs.empty()

    def _recurs(self, candidates: Pairs) -> Mask:
        """Return a mask of the pairs with a short side that has another partner elsewhere."""
        own = letter_hashes(candidates)
        is_short = [~is_distinctive(candidates[side]) for side in SIDES]
        wanted = HashSet(hashes[rows] for hashes, rows in zip(own, is_short, strict=True))
        # For each sentence, the lowest and the highest of its partners' hashes.
        sentences = np.unique(np.concatenate(own))
        lowest = np.full(len(sentences), np.iinfo(np.uint64).max, np.uint64)
        highest = np.zeros(len(sentences), np.uint64)
        for batch in self._read() if np.any(is_short) else ():
            source, target = letter_hashes(batch)
            is_copy = np.equal(*(column(batch, f"{side}_hash") for side in SIDES))
            for one, other in ((source, target), (target, source)):
                rows = wanted.holds(one) & self._allowed[column(batch, "corpus")] & ~is_copy
                places = sentences.searchsorted(one[rows])
                np.minimum.at(lowest, places, other[rows])
                np.maximum.at(highest, places, other[rows])
        with_several = HashSet([sentences[lowest < highest]])
        return with_several.holds(own[0]) | with_several.holds(own[1])

    def _doubts(self, candidates: Pairs) -> NDArray[np.int64]:
        is_suspect = np.equal(*letter_hashes(candidates))
        for side in SIDES:
            is_suspect |= ~matching(candidates[side].view(pa.string()), r"[\pL\pN]")
        is_suspect |= self._strict.drop_reasons(candidates) != DropReason.NONE
        found = {
            _Doubt.RECURS: self._recurs(candidates),
            _Doubt.SUSPECT: is_suspect,
            _Doubt.LENGTH: _has_odd_length(candidates),
            _Doubt.CORPUS: self._is_doubted(candidates),
            _Doubt.SEEN: self._is_seen(candidates),
        }
        doubts: NDArray[np.int64] = np.sum([int(why) * rows for why, rows in found.items()], 0)
        return doubts

    def _choose(
        self, left: Pairs, counts: Mapping[str, int], own: list[Pairs], may_share: bool
    ) -> tuple[dict[str, Pairs], bool]:
        """Return the sets, which may be too small, and whether more candidates may help."""
        doubts, drawn, is_best = self._doubts(left), dict[str, Pairs](), True
        # Test comes first, so that the size of dev has no bearing on it.
        for name in sorted(counts, reverse=True):
            doubts |= int(_Doubt.SHARED) * in_common(left, [*own, *drawn.values()])
            fresh = self._elsewhere.is_fresh(left, name)
            here = doubts | int(_Doubt.FRESH) * fresh
            here |= int(_Doubt.SHARED) * (fresh & self._elsewhere.holds(left))
            usable = len(left) if may_share else np.count_nonzero(here < _Doubt.SHARED)
            rows = np.argsort(here, kind="stable")[: min(counts[name], usable)]
            drawn[name] = left.take(rows)
            is_best &= np.count_nonzero(doubts[rows] & ~int(_Doubt.CORPUS) == 0) == counts[name]
            taken = self._documents.among(self._documents.names_in([drawn[name]]))
            others = np.setdiff1d(np.flatnonzero(~taken[self._documents.of(left)]), rows)
            left, doubts = left.take(others), doubts[others]
        return drawn, not is_best

    def sets(
        self, counts: Mapping[str, int], own: list[Pairs], may_share: bool, exactly: bool = True
    ) -> dict[str, Pairs]:
        """Return held-out sets of the sizes in `counts`, by name.

        They share no sentence with each other or with the user's `own` sets, unless they
        `may_share` and there are no other pairs. Unless `exactly`, they may be smaller.
        """
        if not (wanted := sum(counts.values())):
            return {}
        enough, self._most_of_one = 3 * wanted // 2 + 500, 2 * wanted
        for count in (enough, 4 * enough + min(sum(map(len, own)), 20_000)):
            candidates = self._candidates(count)
            drawn, wants_more = self._choose(candidates, counts, own, may_share)
            if len(candidates) < count or not wants_more:
                break
        found = sum(map(len, drawn.values()))
        if exactly and (found < wanted or (len(candidates) == wanted and self._allowed.all())):
            asked = " and ".join(f"`{name}` asks for {counts[name]:,}" for name in sorted(counts))
            which = "corpora" if self._allowed.all() else "corpora without `hold_out: false`"
            apart = " that share no sentence with another set" * (found < len(candidates))
            raise UserError(
                f"{asked} pairs, but the {which} hold only {found:,} distinct, usable ones{apart}."
                "\nSome must be left to train on: hold out fewer, or add corpora."
            )
        return drawn
