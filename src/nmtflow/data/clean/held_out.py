"""The held-out sets, what they share with each other, and their lines that a training saw.

No line of the user's own sets is dropped or moved.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count, islice, product
from pathlib import Path

import numpy as np
import pyarrow as pa

from nmtflow.data import lines
from nmtflow.data.archives import File
from nmtflow.data.block import NO_PAIR
from nmtflow.data.clean import pairs
from nmtflow.data.clean.inspection import Inspector
from nmtflow.data.clean.leaks import LeakDetector, in_common
from nmtflow.data.clean.pairs import SIDES, Pairs
from nmtflow.data.clean.stats import Contents
from nmtflow.data.corpora import VALIDATION, Corpus, Source
from nmtflow.data.lines import Mask
from nmtflow.data.names import Languages
from nmtflow.data.origins import ORIGIN
from nmtflow.data.read.corpus import CorpusReader, FaultCounter, normalize_block, readers
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import publish, write_json
from nmtflow.runtime.paths import DataFolder, further_references, references

# Sets that were cut from one corpus at random share some stock phrases, but far fewer than this.
_MOST_SHARED = 0.2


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
        for stale in (path for side in sides for path in references(side)[1:]):
            stale.unlink()
        # A set that was read backwards has its references on the first side.
        own = int(all(each[SIDES[0]].equals(self.pairs[SIDES[0]]) for each in self.references))
        texts = [
            *(self.pairs[s] for s in SIDES),
            *(each[SIDES[own]] for each in self.references[1:]),
        ]
        for text, path in zip(texts, chain(sides, further_references(sides[own])), strict=False):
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
    warnings = inspector.findings(is_held_out=True).warnings
    return pa.concat_batches(batches), [*warnings, *[left_out] * bool(lacking)]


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
    files = [Source(path=path) for path in paths]
    return Corpus(name="split", files=files, repair=["none"], trust=True)


def read_written(paths: Iterable[Path], languages: Languages) -> HeldOutSet:
    """Return a set that a split has written, from its source and its references."""
    return read_own([_of_files(paths)], languages)


def refuse_overlap(sets: Mapping[str, HeldOutSet]) -> None:
    """Refuse a set that chooses the weights if it shares much with one that is to score them."""
    keys = {"dev": "dev", VALIDATION: "train.dev"}
    for dev, test in product(sorted(sets.keys() & keys), sorted(sets.keys() - keys)):
        smaller, larger = sorted((sets[dev], sets[test]), key=lambda each: len(each.pairs))
        found = np.any([in_common(each, larger.references) for each in smaller.references], axis=0)
        if found.mean() > _MOST_SHARED:
            advice = f"\nTo score on it all the same, give `{test}` the key `allow_overlap: true`."
            raise UserError(
                f"`{keys[dev]}` and `{test}` share {found.sum():,} of {len(found):,} lines. The "
                f"weights are chosen on `{keys[dev]}`, so the score on `{test}` would be too high."
                f"\nGive `{keys[dev]}` other text. `dev: 1000` draws it from the corpora."
                + advice
                * (test != "test")
            )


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
    [reading] = readers([_of_files(train)], languages)
    blocks = reading.raw_blocks(languages, training=True) if train[0].stat().st_size else ()
    batches = ((pairs.of_block(0, b), None if made is None else made[b.line - 1]) for b in blocks)
    seen = iter(LeakDetector([each for own in sets.values() for each in own]).seen_in(batches))
    return {name: int(np.any([*islice(seen, len(own))], 0).sum()) for name, own in sets.items()}
