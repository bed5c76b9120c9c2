"""The `join_synthetic` step pairs the monolingual text with its translations."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path

from nmtflow.data import lines
from nmtflow.data.block import DropReason, Record, in_blocks
from nmtflow.data.clean import pairs
from nmtflow.data.clean.stats import Stats, count_drops
from nmtflow.model.checks import without_loops
from nmtflow.model.generator import FAULT
from nmtflow.runtime import console
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.files import publish, read_lines, write_json


def _records(both: Iterable[tuple[str, str]], side: int, drop_loops: bool) -> Iterator[Record]:
    for number, (line, written) in enumerate(both, 1):
        (translation, _, fault), reason = written.partition(FAULT), DropReason.NONE
        lacks_letters = any(map(str.isalpha, line)) and not any(map(str.isalpha, translation))
        if not translation or (drop_loops and lacks_letters):
            reason = DropReason.EMPTY_TRANSLATION
        elif drop_loops and fault:
            reason = DropReason[fault.upper()]
        elif drop_loops and without_loops(translation, line) != translation:
            reason = DropReason.LOOPING_TRANSLATION
        source, target = (translation, line) if side else (line, translation)
        yield number, source, target, reason


def join(
    text: Path,
    text_stats: Path,
    translations: list[Path],
    side: int,
    drop_loops: bool,
    outputs: list[Path],
    stats_file: Path,
) -> None:
    """Write the source and the target to `outputs`. `side` says which of them is `text`."""
    stats = Stats.model_validate_json(text_stats.read_bytes())
    [(name, totals)] = stats.corpora.items()
    if sum(1 for path in translations for _ in read_lines(path)) != totals.kept:
        raise UserError(
            f"{translations[0].parent} does not have a translation for each line of {text}.\n"
            "Delete that folder, and run again."
        )
    both = zip(read_lines(text), chain.from_iterable(map(read_lines, translations)), strict=True)
    with ExitStack() as stack:
        files = [stack.enter_context(stack.enter_context(publish(p)).open("wb")) for p in outputs]
        for block in in_blocks(_records(both, side, drop_loops)):
            stats.add_drops(count_drops(pairs.of_block(0, block), block.drop_reason))
            for file, each in zip(files, (block.source, block.target), strict=True):
                file.write(lines.to_bytes(each.filter(block.drop_reason == DropReason.NONE)))
        if not totals.kept:
            raise UserError(
                f"{name}: no translation can be used ({totals.summary()}).\n"
                "Train that model for longer, or name a better one in `with`."
            )
    console.log(f"{name}: {totals.summary()}")
    write_json(stats_file, stats.model_dump())
