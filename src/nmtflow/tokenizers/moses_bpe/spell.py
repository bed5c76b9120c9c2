"""This module writes lines of word ids back out as text."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nmtflow.data.parallel import Workers
from nmtflow.runtime import files
from nmtflow.tokenizers.moses_bpe import strings
from nmtflow.tokenizers.moses_bpe.ids import IdText
from nmtflow.tokenizers.moses_bpe.store import Array
from nmtflow.tokenizers.moses_bpe.strings import Strings


class Spelling:
    """This is a table that turns word ids into text."""

    def __init__(self, words: Strings) -> None:
        """Build the table from `words`, which has the text for each id."""
        self._blank = len(words)
        self._spaced = strings.joined(pa.concat_arrays([words, pa.array([""], strings.TYPE)]), " ")

    def block(self, text: IdText, part: str, block: int) -> Array:
        """Return one block of lines as the bytes of a text file."""
        ids, lengths = text.lines(part, block)
        if not lengths.all():
            ids = np.insert(ids, lengths.cumsum()[lengths == 0], self._blank)
        offsets, data = strings.to_buffers(pc.take(self._spaced, ids))
        data = np.require(data, requirements="W")
        data[offsets.take(np.maximum(lengths, 1).cumsum()) - 1] = ord("\n")
        return data


def write(
    workers: Workers, shards: Iterable[tuple[IdText, Spelling]], part: str, output: Path
) -> None:
    """Write one part of the shards, such as `train`, to `output` as text."""
    with files.publish(output) as draft, draft.open("wb") as file:
        for text, spelling in shards:
            blocks = workers.map(partial(spelling.block, text, part), text.blocks(part))
            for block, data in enumerate(blocks):
                file.write(data.data)
                workers.advance(text.lines_in(part, block))


def as_text(
    shards: list[Path], part: str, output: Path, keep: list[Path], threads: int = 1
) -> None:
    """Write a stage's text, for a user who asks to see it.

    `keep` holds the filter's file if the dropped lines are to be left out, and is empty otherwise.
    """
    texts = [IdText(path, *keep) for path in shards]
    total = sum(text.line_count(part) for text in texts)
    with Workers(threads).showing(output.name, total, "lines") as workers:
        spelt = ((text, Spelling(strings.read_words(text))) for text in texts)
        write(workers, spelt, part, output)
