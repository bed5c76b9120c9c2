"""Turns pairs of lines into the arrays that `forward` reads.

For each `source` and `target`, a batch has the token ids, their `_positions` in their sentences,
and their `_pairs`: the number of the pair within its row, from 1, or 0 for padding. `labels` has
the token that follows each one of `target`.
"""

from dataclasses import dataclass
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from onmt.constants import CorpusTask, DefaultTokens
from onmt.inputters.text_utils import process

from nmtflow.train.backend import Arrays, Lines

_WIDTH_MULTIPLE = 16


class Grid(NamedTuple):
    """How the shape of a packed batch is rounded up."""

    usual_width: int
    rows_multiple: int


# Attention costs more in longer rows. On a GPU, it counts more that a few graphs serve all batches.
ON_CPUS, ON_GPUS = Grid(32, 1), Grid(128, 2)

Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class _Layout:
    """Where each pair lies. `lengths` and `starts` have a column for each side."""

    lengths: Numbers
    rows: Numbers
    starts: Numbers
    numbers: Numbers
    height: int
    widths: tuple[int, ...]

    def side(self, side: int, name: str, ids: dict[str, list[list[int]]], padding: int) -> Arrays:
        """Return the arrays of one side, with one for each of `ids`."""
        lengths, shape = self.lengths[:, side], (self.height, self.widths[side])
        positions = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
        places = np.repeat(self.rows * shape[1] + self.starts[:, side], lengths) + positions

        def placed(values: Numbers, elsewhere: int) -> Numbers:
            array = np.full(shape, elsewhere, np.int64)
            array.ravel()[places] = values
            return array

        arrays = {k: placed(np.fromiter(chain(*v), np.int64), padding) for k, v in ids.items()}
        return arrays | {
            f"{name}_positions": placed(positions, 0),
            f"{name}_pairs": placed(np.repeat(self.numbers, lengths), 0),
        }


def _one_in_each_row(lengths: Numbers) -> _Layout:
    rows, widths = np.arange(len(lengths)), tuple(lengths.max(0))
    return _Layout(lengths, rows, np.zeros_like(lengths), np.ones_like(rows), len(rows), widths)


def _packed(lengths: Numbers, grid: Grid) -> _Layout:
    """Put each pair, from the longest down, in the first row that has room for both its sides."""
    longest = int(lengths.max())
    width = max(1, grid.usual_width // longest) * longest
    width += -width % _WIDTH_MULTIPLE
    rows, numbers, sources, targets, held = np.zeros((5, len(lengths)), np.int64)
    starts = np.zeros_like(lengths)
    for pair in np.argsort(-lengths.max(1), kind="stable"):
        source, target = lengths[pair]
        row = ((sources <= width - source) & (targets <= width - target)).argmax()
        held[row] += 1
        rows[pair], numbers[pair], starts[pair] = row, held[row], (sources[row], targets[row])
        sources[row] += source
        targets[row] += target
    height = int(rows.max()) + 1
    return _Layout(
        lengths, rows, starts, numbers, height + -height % grid.rows_multiple, (width, width)
    )


class Collator:
    """Follows the trainer's `Collator`. It applies OpenNMT's transforms, if there are any.

    Without a `grid`, each pair has its own row.
    """

    def __init__(
        self, vocabs: dict[str, Any], transforms: Any, training: bool, grid: Grid | None
    ) -> None:
        vocab = vocabs["src"]  # Both sides share it.
        self._ids = {token.encode(): number for token, number in vocab.tokens_to_ids.items()}
        self._unknown, self._padding = vocab[DefaultTokens.UNK], vocab[DefaultTokens.PAD]
        self._start, self._end = vocab[vocabs["decoder_start_token"]], vocab[DefaultTokens.EOS]
        self._transforms, self._training, self._grid = transforms, training, grid

    def _transformed(self, pairs: Lines) -> Lines:
        name, examples = "corpus_1" if self._training else "valid", []
        for number, pair in enumerate(pairs):
            source, target = (line.decode().split(" ") for line in pair)
            example = {"src": source, "tgt": target, "cid": name, "cid_line_number": number}
            example |= {"src_original": source.copy(), "tgt_original": target.copy()}
            examples.append((example, self._transforms, name))
        kept = process(CorpusTask.TRAIN if self._training else CorpusTask.VALID, examples) or []
        return [(each["src"]["src"].encode(), each["tgt"]["tgt"].encode()) for each in kept]

    def _numbered(self, line: bytes) -> list[int]:
        ids, unknown = self._ids, self._unknown
        return [ids.get(subword, unknown) for subword in line.split(b" ")]

    def __call__(self, pairs: Lines) -> Arrays | None:
        if not (pairs := self._transformed(pairs) if self._transforms else pairs):
            return None
        sources, targets = (list(map(self._numbered, side)) for side in zip(*pairs, strict=True))
        shifted = {"target": [[self._start, *each] for each in targets]}
        shifted["labels"] = [[*each, self._end] for each in targets]
        lengths = np.array([list(map(len, side)) for side in (sources, shifted["target"])]).T
        layout = _packed(lengths, self._grid) if self._grid else _one_in_each_row(lengths)
        arrays = layout.side(0, "source", {"source": sources}, self._padding)
        return arrays | layout.side(1, "target", shifted, self._padding)
