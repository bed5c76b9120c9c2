"""The `truecase` step does to word ids what sacremoses does to text with `use_known=True`."""

from functools import partial
from pathlib import Path

import numpy as np

from nmtflow.data.parallel import Workers
from nmtflow.tokenizers.moses_bpe import sentences, store, strings
from nmtflow.tokenizers.moses_bpe.casing import kinds_of, read_model
from nmtflow.tokenizers.moses_bpe.ids import PARTS, IdLines, IdText
from nmtflow.tokenizers.moses_bpe.store import Array
from nmtflow.tokenizers.moses_bpe.strings import Strings


def truecase(
    source: list[Path],
    target: list[Path],
    models: list[Path],
    outputs: list[Path],
    threads: int = 1,
) -> None:
    """Truecase each language with its model, and join its shards into one file in `outputs`."""
    sides = [list(map(IdText, shards)) for shards in (source, target)]
    total = sum(shard.line_count(*PARTS) for side in sides for shard in side)
    with Workers(threads).showing("truecase", total, "lines") as workers:
        workers.each_side(partial(_truecase_side, workers), sides, models, outputs)


def _cases(model: Path, shards: list[IdText]) -> tuple[Strings, list[Array], Array, Array]:
    """Return all words, each shard's words as ids into them, and two tables of ids.

    The first table says what a word becomes at the start of a sentence, and the second elsewhere.
    """
    forms, sizes = read_model(model)
    words, [known, *own] = strings.number([forms, *map(strings.read_words, shards)])
    best = known.take(sizes.cumsum() - sizes)
    unknown = np.delete(np.arange(len(words), dtype=np.int32), known)
    # The table is made of the unknown words, which are the fewer.
    lowered, [asked] = strings.number([strings.lower(words.take(unknown))])
    places = strings.find(strings.lower(words.take(best)), lowered)
    answers = np.full(len(lowered), -1, np.int32)
    answers[places[places >= 0]] = best[places >= 0]
    later = np.arange(len(words), dtype=np.int32)
    later[unknown] = np.where(answers[asked] >= 0, answers[asked], unknown)
    first = later.copy()
    first[known] = best.repeat(sizes)
    return words, own, first, later


def _truecase_side(workers: Workers, shards: list[IdText], model: Path, output: Path) -> None:
    words, own_ids, first, later = _cases(model, shards)
    kinds = kinds_of(words)
    with store.create(output) as writer:
        strings.write_words(writer, words)
        for shard, own in zip(shards, own_ids, strict=True):
            tables = kinds.take(own), first.take(own), later.take(own)
            for part in PARTS:
                recase = partial(_recase, *tables, shard, part)
                for lines in workers.map(recase, shard.blocks(part)):
                    lines.write(writer, part)
                    workers.advance(len(lines.lengths))


def _recase(
    kinds: Array, first: Array, later: Array, shard: IdText, part: str, block: int
) -> IdLines:
    lines = shard.lines(part, block)
    places, _ = sentences.starts(lines, kinds)
    ids = later.take(lines.ids)
    ids[places] = first.take(lines.ids.take(places))
    return IdLines(ids, lines.lengths)
