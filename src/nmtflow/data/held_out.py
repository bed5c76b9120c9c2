"""This module reads and writes the held-out sets, of which no line is dropped or moved."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, count
from pathlib import Path

import numpy as np
import pyarrow as pa

from nmtflow.data import lines, pairs
from nmtflow.data.archives import File
from nmtflow.data.block import NO_PAIR
from nmtflow.data.corpora import Corpus
from nmtflow.data.inspection import Inspector
from nmtflow.data.names import Languages
from nmtflow.data.pairs import SIDES, Pairs
from nmtflow.data.read.corpus import CorpusReader, FaultCounter, normalize_block, readers
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import publish, write_json
from nmtflow.runtime.paths import DataFolder, further_references, references


@dataclass(frozen=True)
class HeldOutSet:
    references: list[Pairs]
    """These are its pairs, once with each of its references as the target."""
    corpora: list[str]
    """These are the names of the corpora, to which the pairs refer by number."""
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
