"""Reads corpora as the steps do, but writes none of their text. Slow to import."""

import io
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import redirect_stderr
from itertools import islice
from typing import Any

import numpy as np

from nmtflow.check.scratch import scratch_folder
from nmtflow.config.corpus import Clean
from nmtflow.config.schema import Config, Filter
from nmtflow.data import lines
from nmtflow.data.block import DropReason, DropReasons
from nmtflow.data.clean import pairs
from nmtflow.data.clean.concatenate import concatenate
from nmtflow.data.clean.draw import HeldOutSampler
from nmtflow.data.clean.filters import Cleaner
from nmtflow.data.clean.held_out import read_own, refuse_overlap
from nmtflow.data.clean.inspection import Inspector
from nmtflow.data.clean.monolingual import usable_lines
from nmtflow.data.clean.split import split
from nmtflow.data.clean.stats import CorpusStats, Stats
from nmtflow.data.corpora import Corpora, Corpus, text_bytes
from nmtflow.data.names import Languages
from nmtflow.data.normalize import normalize
from nmtflow.data.options import TOO_MANY_FAULTS
from nmtflow.data.read.corpus import FaultCounter, normalize_block, readers
from nmtflow.data.read.documents import segments
from nmtflow.plan.corpora import profile_of
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError, together
from nmtflow.tokenizers.length_filter import LengthFilter

_MOST_COUNTED = 1_000_000
_SAMPLE, _LENGTHS = 200, 500
_SAMPLE_CHARACTERS = 100


class _Tally:
    """Counts the distinct pairs that are not copies, up to a bound, and keeps a random few."""

    def __init__(self, languages: Languages) -> None:
        self._languages, self._sampler = languages, HeldOutSampler(0, languages)
        self._random_keys = np.zeros(0, np.uint64)
        self._sample = pairs.empty()

    def add(self, batch: pairs.Pairs) -> None:
        if len(self._random_keys) >= _MOST_COUNTED:
            return
        batch = batch.filter(
            Cleaner(Clean(), self._languages).drop_reasons(batch) == DropReason.NONE
        )
        # The stable sort merges sorted runs, and so takes little longer than a copy.
        random_keys = np.sort(
            np.concatenate([self._random_keys, np.sort(self._sampler.random_keys(batch))]),
            kind="stable",
        )
        self._random_keys = np.append(
            random_keys[:1], random_keys[1:][random_keys[1:] != random_keys[:-1]]
        )
        self._sample = self._sampler.lowest([self._sample, batch], _SAMPLE)

    def summary(self) -> dict[str, Any]:
        drop_reasons = Cleaner(Clean(drop_wrong_language=True), self._languages).drop_reasons(
            self._sample
        )
        sides = [lines.to_strings(self._sample[side]) for side in pairs.SIDES]
        return {
            "distinct": len(self._random_keys),
            "right_language": float((drop_reasons == DropReason.NONE).mean())
            if len(drop_reasons)
            else 0.0,
            "sample": [[t[:_SAMPLE_CHARACTERS] for t in pair] for pair in zip(*sides, strict=True)],
        }


class _Lengths:
    """Keeps the lengths of a random few distinct pairs of one corpus."""

    def __init__(self, languages: Languages) -> None:
        self._sampler, self._sample = HeldOutSampler(0, languages), pairs.empty()
        self._usable = self._too_long = 0

    def add(self, batch: pairs.Pairs, drop_reasons: DropReasons) -> None:
        differs = pairs.column(batch, "source_hash") != pairs.column(batch, "target_hash")
        usable = batch.filter((drop_reasons == DropReason.NONE) & differs)
        self._sample = self._sampler.lowest([self._sample, usable], _LENGTHS)
        self._usable += len(usable)
        self._too_long += int(np.count_nonzero(drop_reasons == DropReason.TOO_LONG))

    def summary(self) -> dict[str, Any]:
        """`too_long` is how many pairs that reading drops there are for those of the sample."""
        sides = [self._sample[side] for side in pairs.SIDES]
        scale = len(self._sample) / self._usable if self._usable else 1
        return {
            "words": [lines.count_words(side).tolist() for side in sides],
            "tokens": [lines.count_tokens(side).tolist() for side in sides],
            "too_long": round(scale * self._too_long),
        }


def refuse_losses(lengths: dict[str, Any], limits: Filter, unit: str) -> None:
    """Refuse a corpus of which the length filter, counting in this `unit`, will drop too much."""
    for name, sample in lengths.items():
        length_filter, too_long = LengthFilter("train", **dict(limits)), sample["too_long"]
        count = len(length_filter.keeps([np.array(side, int) for side in sample[unit]]))
        dropped = length_filter.dropped + Counter(too_long=too_long)
        length_filter.refuse_loss(name, dropped, count + too_long)


def refuse_shared_sets(sets: dict[str, list[Corpus]], languages: Languages) -> None:
    refuse_overlap({name: read_own(each, languages) for name, each in sets.items()})


def read_training(corpus: Corpus, languages: Languages) -> dict[str, Any]:
    tally, warnings, count = _Tally(languages), [], 0
    lengths = defaultdict[str, _Lengths](lambda: _Lengths(languages))
    with console.progress(corpus.name, text_bytes([corpus]), "bytes") as advance:
        for reading in readers([corpus], languages):
            faults, inspector = FaultCounter(reading), Inspector(reading, languages)
            for block in reading.blocks(languages, training=True):
                faults.add(normalized := normalize_block(block, training=True))
                inspector.add(normalized.block)
                batch = pairs.of_block(0, normalized.block)
                tally.add(batch.filter(normalized.block.drop_reason == DropReason.NONE))
                lengths[reading.name].add(batch, normalized.block.drop_reason)
                count += len(batch)
                advance(pairs.text_bytes(batch))
            faults.check(TOO_MANY_FAULTS)
            warnings += inspector.findings().warnings
            if reading.mends.counts:
                console.tell(f"{reading.name}: will be mended: {reading.mends.summary()}")
    sampled = {name: each.summary() for name, each in lengths.items()}
    return {"pairs": count, "lengths": sampled, "warnings": warnings, **tally.summary()}


def read_documents(documents: Sequence[Corpus], languages: Languages) -> dict[str, Any]:
    """Raise one error for all that cannot be read. The sample's sides are not aligned."""
    sample, faults = list[list[str]](), list[UserError]()
    with console.progress("reading", len(documents), "documents") as advance:
        for pair in documents:
            try:
                rows = islice(zip(*segments(pair, languages), strict=False), _SAMPLE - len(sample))
                sample += [[normalize(x.plain)[:_SAMPLE_CHARACTERS] for x in row] for row in rows]
            except UserError as fault:
                faults.append(fault)
            advance(1)
    if faults:
        raise together(faults)
    count = 1e6 * profile_of(documents, languages).pairs
    return {"pairs": count, "lengths": {}, "warnings": [], "sample": sample}


def read_held_out(corpora: Sequence[Corpus], languages: Languages) -> dict[str, Any]:
    found = read_own(corpora, languages)
    return {"pairs": len(found.pairs), "warnings": found.warnings}


def read_monolingual(corpora: Sequence[Corpus], languages: Languages, side: int) -> dict[str, Any]:
    stats = Stats(corpora={"": CorpusStats()})
    with console.progress(corpora[0].name, text_bytes(corpora), "bytes") as advance:
        for batch in usable_lines(corpora, languages, side, stats):
            advance(pairs.text_bytes(batch))
    return {"warnings": stats.warnings}


def try_split(config: Config, corpora: Corpora, counts: dict[str, int], on: Languages) -> None:
    """Run the first two steps themselves, for corpora that may hold too few pairs."""
    with scratch_folder() as folder, redirect_stderr(io.StringIO()):
        made = folder / "pairs.arrow", folder / "contents.json"
        concatenate(corpora.train, *on, *made)
        split(*made, corpora, *on, counts, config.seed, config.clean, folder / "stats.json")
