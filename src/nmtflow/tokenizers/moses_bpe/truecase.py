"""The steps `train_truecaser` and `truecase`, and the file of Moses' truecase model.

They do to word ids what sacremoses does to text with `use_known=True`.
"""

from functools import partial
from importlib.machinery import SourceFileLoader
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nmtflow.data.parallel import Workers
from nmtflow.runtime import console, files
from nmtflow.runtime.errors import UserError
from nmtflow.tokenizers.moses_bpe import OPENERS, SENTENCE_ENDS, store, strings
from nmtflow.tokenizers.moses_bpe.store import PARTS, IdLines, IdText
from nmtflow.tokenizers.moses_bpe.strings import Array, Strings

_WORD, _END, _OPENER = range(3)


def _starts(lines: IdLines, kinds: Array) -> tuple[Array, Array]:
    """Return the positions of the words that start a sentence, and how many signs say so for each.

    `kinds` has _WORD, _END or _OPENER for each id. A sign is an _END or the start of a line.
    """
    kind = kinds.take(lines.ids)
    line_ends = lines.lengths.cumsum()
    line_starts = (line_ends - lines.lengths)[lines.lengths > 0]
    signs = np.sort(np.concatenate((line_starts, np.flatnonzero(kind == _END))), kind="stable")
    # A sign's word is the first at or after it: the end of the run of marks that it stands in.
    is_mark = np.append(kind != _WORD, False)
    run_ends = np.flatnonzero(is_mark[:-1] & ~is_mark[1:]) + 1
    words = signs.copy()
    in_run = is_mark.take(signs)
    words[in_run] = run_ends.take(run_ends.searchsorted(signs[in_run], "right"))
    same_line = words < line_ends.take(line_ends.searchsorted(signs, "right"))
    return np.unique(words[same_line], return_counts=True)


def train_truecaser(
    source: list[Path], target: list[Path], models: list[Path], threads: int
) -> None:
    """Count how each word is cased inside sentences, and write a model for each language.

    `source` and `target` are each language's shards, in order.
    """
    sides = [list(map(IdText, shards)) for shards in (source, target)]
    total = sum(shard.line_count("train") for side in sides for shard in side)
    with Workers(threads).showing("count case", total, "lines") as workers:
        workers.each_side(partial(_train_side, workers), sides, models)


def _kinds_of(words: Strings) -> Array:
    """Return for each word whether it is a `_WORD`, a sentence's `_END` or an `_OPENER`."""
    kinds = np.full(len(words), _WORD, np.uint8)
    marks = {_END: SENTENCE_ENDS, _OPENER: OPENERS}
    for kind, tokens in marks.items():
        kinds[strings.find(words, pa.array(tokens, strings.TYPE)) >= 0] = kind
    return kinds


def cased_letters() -> str:
    """Return a pattern for the letters that make sacremoses count a token.

    Its tables are loaded alone: importing the package takes as long as counting a million lines.
    """
    package = find_spec("sacremoses")
    assert package and package.origin
    file = Path(package.origin).with_name("_data_perluniprops.py")
    loader = SourceFileLoader("tables", str(file))
    tables = ModuleType(loader.name)
    loader.exec_module(tables)
    return "[{Lowercase_Letter}{Uppercase_Letter}]".format_map(tables.PERLUNIPROPS)


def _count(workers: Workers, shard: IdText) -> tuple[Strings, Array]:
    """Return the words inside sentences, in order of first appearance, and their counts."""
    words = shard.words()
    kinds = _kinds_of(words)

    def inside(block: int) -> Array:
        lines = shard.lines("train", block)
        places, signs = _starts(lines, kinds)
        # In training only, a second sign undoes the first: `? !` starts no sentence.
        return np.delete(lines.ids, places[signs % 2 == 1])

    counts = np.zeros(len(words), np.int64)
    have_case = pc.match_substring_regex(words, cased_letters()).to_numpy(zero_copy_only=False)
    unseen = have_case & (kinds == _WORD)
    order = [np.zeros(0, np.int32)]
    for block, ids in enumerate(workers.map(inside, shard.blocks("train"))):
        np.add.at(counts, ids, 1)
        order.append(pc.unique(ids[unseen.take(ids)]).to_numpy())
        unseen[order[-1]] = False
        workers.advance(shard.lines_in("train", block))
    seen = np.concatenate(order)
    return words.take(seen), counts.take(seen)


def _train_side(workers: Workers, shards: list[IdText], model: Path) -> None:
    counted = [_count(workers, shard) for shard in shards]
    forms, ids = strings.number([words for words, _ in counted])
    counts = np.zeros(len(forms), np.int64)
    for own in reversed(ids):
        counts[own] += counted.pop()[1]
    _write_model(model, forms, counts)


def _write_model(model: Path, forms: Strings, counts: Array) -> None:
    """Write a line for each word, with its commonest form first: `the (90/100) The (9) THE (1)`."""
    _, [entry] = strings.number([strings.lower(forms)])
    totals = np.bincount(entry, counts).astype(np.int64)
    order = np.lexsort((-counts, entry))  # Stable, so a tie goes to the form seen first.
    entry = entry.take(order)
    opens = np.diff(entry, prepend=-1) != 0
    closes = np.diff(entry, append=-1) != 0
    nothing, space, newline = (pa.scalar(text, strings.TYPE) for text in ("", " ", "\n"))
    with files.publish(model) as draft, draft.open("wb") as file:
        for rows in strings.slices(len(order)):
            count = pa.array(counts.take(order[rows])).cast(strings.TYPE)
            total = strings.joined("/", pa.array(totals.take(entry[rows])).cast(strings.TYPE))
            total = pc.if_else(opens[rows], total, nothing)
            after = pc.if_else(closes[rows], newline, space)
            text = strings.joined(forms.take(order[rows]), " (", count, total, ")", after)
            file.write(strings.to_buffers(text)[1].data)
    console.log(f"{model}: {len(totals):,} words in {len(forms):,} forms")


def _read_model(model: Path) -> tuple[Strings, Array]:
    """Return every form in a model, and how many each word has. A word's best form is its first."""
    forms, sizes = [], [np.zeros(0, np.int32)]
    with model.open("rb") as file:
        while text := file.read(4_000_000) + file.readline():
            fields = pc.split_pattern(strings.from_text(text.decode()), " ")
            lengths = fields.value_lengths().to_numpy()
            if (lengths % 2).any():
                raise UserError(f"{model} is not a truecase model.\nDelete it and run again.")
            forms.append(fields.values.take(np.arange(0, len(fields.values), 2)))
            sizes.append(lengths // 2)
    return strings.concatenate(forms), np.concatenate(sizes)


def truecase(
    source: list[Path], target: list[Path], models: list[Path], outputs: list[Path], threads: int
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
    forms, sizes = _read_model(model)
    words, [known, *own] = strings.number([forms, *(shard.words() for shard in shards)])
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
    kinds = _kinds_of(words)
    with store.create(output) as writer:
        writer.write_words(words)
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
    places, _ = _starts(lines, kinds)
    ids = later.take(lines.ids)
    ids[places] = first.take(lines.ids.take(places))
    return IdLines(ids, lines.lengths)
