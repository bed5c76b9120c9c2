"""This module holds the `train_truecaser` step, and reads and writes Moses' truecase model."""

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
from nmtflow.tokenizers.moses_bpe import sentences, strings
from nmtflow.tokenizers.moses_bpe.ids import IdText
from nmtflow.tokenizers.moses_bpe.store import Array
from nmtflow.tokenizers.moses_bpe.strings import Strings


def train_truecaser(
    source: list[Path], target: list[Path], models: list[Path], threads: int = 1
) -> None:
    """Count how each word is cased inside sentences, and write a model for each language.

    `source` and `target` are each language's shards, in order.
    """
    sides = [list(map(IdText, shards)) for shards in (source, target)]
    total = sum(shard.line_count("train") for side in sides for shard in side)
    with Workers(threads).showing("count case", total, "lines") as workers:
        workers.each_side(partial(_train_side, workers), sides, models)


def kinds_of(words: Strings) -> Array:
    """Return for each word whether it is a `WORD`, a sentence's `END` or an `OPENER`."""
    kinds = np.full(len(words), sentences.WORD, np.uint8)
    marks = {sentences.END: sentences.SENTENCE_ENDS, sentences.OPENER: sentences.OPENERS}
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
    words = strings.read_words(shard)
    kinds = kinds_of(words)

    def inside(block: int) -> Array:
        lines = shard.lines("train", block)
        places, signs = sentences.starts(lines, kinds)
        # In training only, a second sign undoes the first: `? !` starts no sentence.
        return np.delete(lines.ids, places[signs % 2 == 1])

    counts = np.zeros(len(words), np.int64)
    have_case = pc.match_substring_regex(words, cased_letters()).to_numpy(zero_copy_only=False)
    unseen = have_case & (kinds == sentences.WORD)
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


def read_model(model: Path) -> tuple[Strings, Array]:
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
