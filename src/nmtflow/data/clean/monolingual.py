"""The `read_monolingual` step reads the text to translate, and drops its duplicates."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from nmtflow.data import lines
from nmtflow.data.block import Block, DropReason
from nmtflow.data.clean import pairs, shuffle
from nmtflow.data.clean.draw import HeldOutSampler
from nmtflow.data.clean.inspection import Inspector
from nmtflow.data.clean.stats import CorpusStats, Stats
from nmtflow.data.corpora import Corpus, as_submitted, text_bytes
from nmtflow.data.identify import LanguageIdentifier
from nmtflow.data.names import Languages
from nmtflow.data.options import TOO_MANY_FAULTS
from nmtflow.data.parallel import Workers
from nmtflow.data.read.corpus import CorpusReader, FaultCounter, normalize_block, readers
from nmtflow.runtime import console, files
from nmtflow.runtime.errors import UserError

_BYTES_WITH_HASHES = 1.5
_ROWS_JUDGED = 200


def _refuse_wrong_column(
    reading: CorpusReader, block: Block, side: int, languages: Languages
) -> None:
    """Refuse a table that was taken for a parallel corpus, but whose first rows are not pairs."""
    sides = (lines.to_strings(each) for each in (block.source, block.target))
    rows = [row for row in zip(*sides, strict=True) if all(row)]
    own = sum(any(map(str.isalpha, row[side])) for row in rows)
    other = sum(map(LanguageIdentifier(languages[side]).confirms, (row[1 - side] for row in rows)))
    if 2 * own < len(rows) or 2 * other > len(rows):
        raise UserError(
            f"{reading.files[0]} has columns, but they do not seem to be `{languages.source}` "
            f"and `{languages.target}`. It starts with: {' | '.join(rows[0])[:100]}\n"
            f"If its tabs are part of the sentences, give its name the ending `.{languages[side]}`."
        )


def _one_side(reading: CorpusReader, languages: Languages, side: int) -> Iterator[Block]:
    """Yield normalised blocks that have the text of one side as both of theirs."""
    faults = FaultCounter(reading)
    is_guessed = len(reading.files) == 1 and not reading.options.columns
    try:
        for number, block in enumerate(reading.blocks(languages, training=True)):
            if is_guessed and not number:
                start = normalize_block(block[:_ROWS_JUDGED], True).block
                _refuse_wrong_column(reading, start, side, languages)
            text = (block.source, block.target)[side]
            normalized = normalize_block(replace(block, source=text, target=text), True)
            faults.add(normalized)
            yield normalized.block
        faults.check(TOO_MANY_FAULTS)
    except UserError as error:
        key = "back_translate" if side else "forward_translate"
        advice = (
            f"\nFor text in one language, name its column alone, as in {{{key}: ..., columns: 2}} "
            "or `columns: text`. Or save it as plain text, with a sentence on each line."
        )
        said = str(error).replace("{path: ", f"{{{key}: ")
        raise UserError(said + advice * (len(reading.files) == 1)) from None


def usable_lines(
    corpora: Sequence[Corpus], languages: Languages, side: int, stats: Stats
) -> Iterator[pairs.Pairs]:
    """Yield the lines of one side as both sides of pairs, and count all as the first corpus's."""
    [(name, totals)] = stats.corpora.items()
    for reading in readers(corpora, languages):
        inspector = Inspector(reading, languages)
        for block in _one_side(reading, languages, side):
            inspector.add(block)
            batch = pairs.of_block(0, block)
            stats.add_read(name, batch, block.drop_reason)
            yield batch.filter(block.drop_reason == DropReason.NONE)
        stats.warnings += inspector.findings().warnings
        totals.add_mends(reading.mends)
    if not totals.kept:
        raise UserError(
            f"{corpora[0].files[0].path} has no line to translate: {totals.summary()}.\n"
            "Name a file with one sentence on each line."
        )


def read(
    corpora: list[Corpus], languages: list[str], side: int, name: str, text: Path, stats_file: Path
) -> None:
    """Write the distinct lines of one side to `text`.

    They are shuffled, which finds the duplicates in fixed memory and gives each shard equal work.
    """
    both, stats = Languages(*languages), Stats(corpora={name: CorpusStats()})
    size = int(_BYTES_WITH_HASHES * text_bytes(corpora))
    with (
        files.publish(text) as draft,
        draft.open("wb") as file,
        as_submitted(corpora),
        shuffle.buckets(text.with_name("buckets"), size, HeldOutSampler(0, both), True) as buckets,
        Workers(1) as workers,
    ):
        batches = usable_lines(corpora, both, side, stats)
        buckets.fill(batches, lambda batch: np.zeros(len(batch), np.uint8), stats, workers)
        for batch, _ in buckets.drain(stats, workers):
            file.write(lines.to_bytes(batch["source"]))
    console.log(f"{name}: {stats.corpora[name].summary()}")
    files.write_json(stats_file, stats.model_dump())
