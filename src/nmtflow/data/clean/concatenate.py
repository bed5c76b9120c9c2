"""The `concatenate` step reads, mends and normalises every training corpus into one file."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter
from pathlib import Path

import numpy as np

from nmtflow.data.block import Block, DropReason
from nmtflow.data.clean import pairs
from nmtflow.data.clean.inspection import Findings, Inspector, published_splits
from nmtflow.data.clean.stats import Contents, CorpusStats, Stats, count_drops
from nmtflow.data.corpora import Corpus, as_submitted, text_bytes
from nmtflow.data.lines import Mask
from nmtflow.data.names import Languages
from nmtflow.data.options import TOO_MANY_FAULTS
from nmtflow.data.parallel import Workers
from nmtflow.data.read.corpus import (
    CorpusReader,
    FaultCounter,
    NormalizedBlock,
    normalize_block,
    readers,
)
from nmtflow.data.words import relevant
from nmtflow.runtime import console, files
from nmtflow.runtime.paths import MadeFolder


def _prepare(item: tuple[int, Block]) -> tuple[int, NormalizedBlock, pairs.Pairs]:
    corpus, block = item
    normalized = normalize_block(block, training=True)
    return corpus, normalized, pairs.of_block(corpus, normalized.block)


def _add_earlier_drops(made: CorpusReader, stats: Stats) -> None:
    """Start the counts of a synthetic or aligned corpus with what was dropped while it was made."""
    path = Path(MadeFolder(made.files[0].path.parent).stats)
    earlier = Stats.model_validate_json(path.read_bytes())
    [totals] = earlier.corpora.values()
    totals.read, totals.kept = totals.read - totals.kept, 0
    stats.corpora[made.name] = totals
    stats.warn(earlier.warnings)


def _record(reading: CorpusReader, findings: Findings, totals: CorpusStats) -> None:
    totals.add_mends(reading.mends)
    totals.doubted = findings.doubted
    mended = f"; mended: {reading.mends.summary()}" if reading.mends.counts else ""
    console.log(f"{reading.name}: read {totals.read:,} pairs{mended}")


def _leave_out(path: Path, misaligned: dict[int, Mask], stats: Stats) -> None:
    """Write the pairs again without the misaligned ones, which are known only once all are read.

    `misaligned` has a mask of the pairs in the file for each such corpus.
    """
    with files.publish(path) as draft, pairs.writer(draft) as writer:
        for batch in filter(len, pairs.read(path)):
            if (corpus := batch["corpus"][0].as_py()) not in misaligned:
                writer.write_batch(batch)
                continue
            rows, misaligned[corpus] = np.split(misaligned[corpus], [len(batch)])
            stats.add_drops(count_drops(batch, rows * np.uint8(DropReason.MISALIGNED)))
            writer.write_batch(batch.filter(~rows))


def concatenate(
    corpora: list[Corpus],
    source: str,
    target: str,
    output: Path,
    contents: Path,
    threads: int = 1,
    needs_spaces: bool = True,
) -> None:
    """Write the usable pairs of all corpora to `output`, and their statistics to `contents`."""
    languages = Languages(source, target)
    found = list(readers(corpora, languages))
    stats = Stats(corpora={reading.name: CorpusStats() for reading in found})
    stats.warn(published_splits(list(stats.corpora)))
    made = [corpus for corpus, reading in enumerate(found) if reading.options.is_synthetic]
    for reading in (each for each in found if each.options.is_made):
        _add_earlier_drops(reading, stats)

    def blocks() -> Iterator[tuple[int, Block]]:
        for corpus, reading in enumerate(found):
            for block in reading.blocks(languages, training=True, threads=threads):
                yield corpus, block

    misaligned: dict[int, Mask] = {}
    with files.publish(output) as draft, as_submitted(corpora):
        with (
            pairs.writer(draft) as writer,
            Workers(threads).showing("reading", text_bytes(corpora), "bytes") as workers,
        ):
            for corpus, results in groupby(workers.map(_prepare, blocks()), itemgetter(0)):
                reading = found[corpus]
                faults, inspector = FaultCounter(reading), Inspector(reading, languages)
                for _, normalized, batch in results:
                    drop_reasons = normalized.block.drop_reason
                    stats.add_read(reading.name, batch, drop_reasons)
                    faults.add(normalized)
                    inspector.add(normalized.block)
                    kept = drop_reasons == DropReason.NONE
                    writer.write_batch(batch if kept.all() else batch.filter(kept))
                    workers.advance(pairs.text_bytes(batch))
                faults.check(TOO_MANY_FAULTS)
                findings = Findings() if corpus in made else inspector.findings()
                _record(reading, findings, stats.corpora[reading.name])
                stats.warn(relevant(findings.warnings, needs_spaces))
                if findings.misaligned is not None:
                    misaligned[corpus] = findings.misaligned
        if misaligned:
            _leave_out(draft, misaligned, stats)
    hold_out = [reading.options.hold_out for reading in found]
    files.write_json(contents, Contents(stats=stats, hold_out=hold_out, made=made).model_dump())
