"""The held-out sets: the user's own, those that are drawn, and their lines that a training saw.

No line of the user's own sets is dropped or moved. Pairs are drawn by a seeded hash of their text,
so whether a pair is drawn depends on neither its position nor the order of the corpora.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path

import numpy as np
import pyarrow as pa
from xxhash import xxh3_64_intdigest

from nmtflow.data import lines
from nmtflow.data.archives import File
from nmtflow.data.block import NO_PAIR, DropReason
from nmtflow.data.clean import pairs
from nmtflow.data.clean.filters import Cleaner, LeakDetector
from nmtflow.data.clean.inspection import Inspector
from nmtflow.data.clean.pairs import ORIGIN, SIDES, Pairs, column, mix
from nmtflow.data.clean.stats import Contents
from nmtflow.data.corpora import Corpus, Source
from nmtflow.data.lines import Hashes, Mask
from nmtflow.data.names import Languages
from nmtflow.data.read.corpus import CorpusReader, FaultCounter, normalize_block, readers
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import publish, write_json
from nmtflow.runtime.paths import DataFolder, further_references, references


@dataclass(frozen=True)
class HeldOutSet:
    references: list[Pairs]
    """Its pairs, once with each of its references as the target."""
    corpora: list[str]
    """The names of the corpora, to which the pairs refer by number."""
    warnings: list[str] = field(default_factory=list)

    @property
    def pairs(self) -> Pairs:
        return self.references[0]

    def write(self, data: DataFolder, name: str, languages: Languages) -> list[Path]:
        """Write the set's text and the corpus of each line. Return the files of its two sides."""
        sides = [Path(data.split, f"{name}.{code}") for code in languages]
        for stale in references(sides[1])[1:]:
            stale.unlink()
        texts = [self.pairs[SIDES[0]], *(each[SIDES[1]] for each in self.references)]
        for text, path in zip(texts, chain(sides, further_references(sides[1])), strict=False):
            with publish(path) as draft:
                draft.write_bytes(lines.to_bytes(text))
        origins = {"corpora": self.corpora, "lines": self.pairs["corpus"].to_pylist()}
        write_json(data.origins_of(name), {"format": 1, **origins})
        return sides


def _read(reading: CorpusReader, number: int, languages: Languages) -> tuple[Pairs, list[str]]:
    faults, inspector, lacking = FaultCounter(reading), Inspector(reading, languages), 0
    batches = []
    for raw in reading.blocks(languages, training=False):
        faults.add(normalized := normalize_block(raw, training=False))
        inspector.add(normalized.block)
        paired = ~np.isin(normalized.block.drop_reason, NO_PAIR)
        lacking += int((~paired).sum())
        batches.append(pairs.of_block(number, normalized.block).filter(paired))
    faults.check(0)
    left_out = (
        f"{reading.name}: left out {lacking:,} of its units, which lack a language or a finished "
        "translation."
    )
    return pa.concat_batches(batches), [*inspector.warnings(), *[left_out] * bool(lacking)]


def _references(
    reading: CorpusReader, number: int, languages: Languages
) -> Iterator[tuple[Pairs, list[str]]]:
    """Yield the pairs with each reference: those of further files, and those within one file."""
    further = ([reading.files[0], File(each.path)] for each in reading.options.files[2:])
    for files in (reading.files, *further):
        yield (first := _read(replace(reading, files=files), number, languages))
        for reference in count(1):
            found, _ = _read(replace(reading, files=files, reference=reference), number, languages)
            if found.equals(first[0]):  # A file gives its first for one that it lacks.
                break
            yield found, []


def read_own(corpora: Sequence[Corpus], languages: Languages) -> HeldOutSet:
    """Return one set of the user's."""
    parts, names, warnings = [], [], list[str]()
    for number, reading in enumerate(readers(corpora, languages)):
        versions, said = zip(*_references(reading, number, languages), strict=True)
        if len({len(each) for each in versions}) > 1:
            counts = " and ".join(f"{len(each):,}" for each in versions)
            raise UserError(
                f"the references of {reading.files[0]} have {counts} lines.\n"
                "Each needs one line for each line of the source."
            )
        parts.append(versions)
        names.append(reading.name)
        warnings += chain.from_iterable(said)
    if not any(len(each[0]) for each in parts):
        raise UserError(
            f"{corpora[0].files[0].path} has no text in both `{'` and `'.join(languages)}`.\n"
            "Check `source` and `target`, or name another set."
        )
    whole = [
        pa.concat_batches([each[n] if n < len(each) else each[0] for each in parts])
        for n in range(max(map(len, parts)))
    ]
    return HeldOutSet(whole, names, list(dict.fromkeys(warnings)))


def _of_files(paths: Iterable[Path]) -> Corpus:
    return Corpus(name="split", files=[Source(path=path) for path in paths])


def read_written(paths: Iterable[Path], languages: Languages) -> HeldOutSet:
    """Return a set that a split has written, from its source and its references."""
    return read_own([_of_files(paths)], languages)


class HeldOutSampler:
    """Gives each pair a random key, by its text and the same in both directions."""

    def __init__(self, seed: int, languages: Languages) -> None:
        self._seed = xxh3_64_intdigest(str(seed).encode())
        self._sides = SIDES if languages.source.lower() < languages.target.lower() else SIDES[::-1]

    def random_keys(self, batch: Pairs) -> Hashes:
        """Return each pair's key. The pairs with the lowest keys are held out."""
        return mix(self._seed, *(column(batch, f"{side}_hash") for side in self._sides))

    def lowest(self, batches: list[Pairs], count: int) -> Pairs:
        """Return the `count` pairs of the lowest keys, in order, and of equal pairs the first."""
        together = pa.concat_batches(batches)
        _, first = np.unique(self.random_keys(together), return_index=True)
        return together.take(first[:count])


def _candidates(
    batches: Iterable[Pairs],
    count: int,
    hold_out: Sequence[bool],
    sampler: HeldOutSampler,
    cleaner: Cleaner,
) -> Pairs:
    """Return the `count` pairs with the lowest keys among the clean ones that may be held out."""
    allowed, held = np.array(hold_out, bool), list[Pairs]()
    highest = np.iinfo(np.uint64).max
    for batch in batches:
        is_low = sampler.random_keys(batch) <= highest
        eligible = batch.filter(allowed[column(batch, "corpus")] & is_low)
        held.append(eligible.filter(cleaner.drop_reasons(eligible) == DropReason.NONE))
        if sum(map(len, held)) > 1.5 * count:
            held = [sampler.lowest(held, count)]
            if len(held[0]) == count:
                highest = int(sampler.random_keys(held[0])[-1])
    return sampler.lowest(held, count) if held else pairs.empty()


def draw(
    batches: Iterable[Pairs],
    counts: Mapping[str, int],
    own: list[Pairs],
    hold_out: Sequence[bool],
    sampler: HeldOutSampler,
    cleaner: Cleaner,
) -> dict[str, Pairs]:
    """Return held-out sets of the sizes in `counts`, by name.

    Each set shares as little text as it can with the user's `own` sets and those drawn before it.
    """
    wanted = sum(counts.values())
    if not wanted:
        return {}
    spare = min(wanted + sum(map(len, own)), 20_000) + 2000
    left = _candidates(batches, wanted + spare, hold_out, sampler, cleaner)
    if len(left) < wanted or (len(left) == wanted and all(hold_out)):
        asked = " and ".join(f"`{name}` asks for {counts[name]:,}" for name in sorted(counts))
        which = "corpora" if all(hold_out) else "corpora without `hold_out: false`"
        raise UserError(
            f"{asked} pairs, but the {which} hold only {len(left):,} distinct, usable ones.\n"
            "Some must be left to train on: hold out fewer, or add corpora."
        )
    drawn: dict[str, Pairs] = {}
    # Test comes first, so that the size of dev has no bearing on it.
    for name in sorted(counts, reverse=True):
        order = np.argsort(LeakDetector([*own, *drawn.values()]).among(left), kind="stable")
        drawn[name] = left.take(order[: counts[name]])
        left = left.take(np.sort(order[counts[name] :]))
    return drawn


def made_lines(data: DataFolder) -> Mask:
    """Return a mask of the lines of a split's training text that a model made."""
    made = Contents.model_validate_json(Path(data.contents).read_bytes()).made
    return np.isin(np.fromfile(data.origins, ORIGIN), made)


def shared_lines(
    sets: Mapping[str, Sequence[Pairs]],
    train: list[Path],
    languages: Languages,
    made: Mask | None = None,
) -> dict[str, int]:
    """Count the lines of each set for which `split` would drop a pair of these two files.

    A set has its pairs with each of its references. In `made` lines, a short one counts too.
    """
    seen = {name: np.zeros(len(each[0]), bool) for name, each in sets.items()}
    detector = LeakDetector([each for own in sets.values() for each in own], [0])
    [reading] = readers([_of_files(train)], languages)
    for block in reading.blocks(languages, training=True) if train[0].stat().st_size else ():
        batch = pairs.of_block(0, block)
        is_made = np.zeros(len(batch), bool) if made is None else made[block.line - 1]
        hits = [
            batch.filter(detector.among(batch)),
            batch.filter(detector.among_made(batch) & is_made),
        ]
        if any(map(len, hits)):
            long, short = LeakDetector(hits[:1]), LeakDetector(hits[1:], [0])
            for name, versions in sets.items():
                for each in versions:
                    seen[name] |= long.among(each) | short.shares_a_line(each)
    return {name: int(each.sum()) for name, each in seen.items()}


def shared_with_split(sets: Sequence[Path], train: Path, languages: Languages) -> dict[str, int]:
    """Return `shared_lines` for text that has been written. Each path lacks only its language."""
    texts = {}
    for prefix in sets:
        source, target = (Path(f"{prefix}.{code}") for code in languages)
        texts[prefix.name] = read_written([source, *references(target)], languages).references
    return shared_lines(texts, [Path(f"{train}.{code}") for code in languages], languages)
