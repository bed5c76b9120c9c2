"""From ids back to text."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nmtflow import console
from nmtflow.corpus.parallel import Workers
from nmtflow.runtime import files
from nmtflow.tokenizers.moses_bpe import strings
from nmtflow.tokenizers.moses_bpe.ids import IdText
from nmtflow.tokenizers.moses_bpe.store import Array
from nmtflow.tokenizers.moses_bpe.strings import Strings


class Spelling:
    def __init__(self, words: Strings) -> None:
        """`words` has the text for each id."""
        self._blank = len(words)
        self._spaced = strings.joined(pa.concat_arrays([words, pa.array([""], strings.TYPE)]), " ")

    def block(self, text: IdText, part: str, block: int) -> Array:
        ids, lengths = text.lines(part, block)
        if not lengths.all():
            ids = np.insert(ids, lengths.cumsum()[lengths == 0], self._blank)
        offsets, data = strings.to_buffers(pc.take(self._spaced, ids))
        data = np.require(data, requirements="W")
        data[offsets.take(np.maximum(lengths, 1).cumsum()) - 1] = ord("\n")
        return data


def write(
    workers: Workers,
    advance: Callable[[int], None],
    shards: Iterable[tuple[IdText, Spelling]],
    part: str,
    output: Path,
) -> None:
    with files.publish(output) as draft, draft.open("wb") as file:
        for text, spelling in shards:
            blocks = workers.map(partial(spelling.block, text, part), text.blocks(part))
            for block, data in enumerate(blocks):
                file.write(data.data)
                advance(text.lines_in(part, block))


def as_text(
    shards: list[Path], part: str, output: Path, keep: list[Path], threads: int = 1
) -> None:
    """A stage's text, for a user who asks for it. `keep` has the filter's verdicts, or nothing."""
    texts = [IdText(path, *keep) for path in shards]
    total = sum(text.line_count(part) for text in texts)
    with Workers(threads) as workers, console.progress(output.name, total, "lines") as advance:
        spelt = ((text, Spelling(strings.read_words(text))) for text in texts)
        write(workers, advance, spelt, part, output)
