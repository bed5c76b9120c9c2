"""Raw text to raw text with a model folder, on CPUs and without torch."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import ctranslate2

from nmtflow.corpus.normalize import normalize
from nmtflow.errors import UserError
from nmtflow.files import read_json
from nmtflow.model import layout
from nmtflow.text.encode import Encoder
from nmtflow.text.restore import Restorer

MAX_SUBWORDS = 200
"""A longer line is translated in pieces: a model skips much of what outruns its training text."""

_LINES_AT_ONCE = 2000
_BATCH_SUBWORDS = 512
_SENTENCE_ENDS = {".", "!", "?", "…", "。", "।", "؟"}
_PADDING = "averyunlikelytoken"  # OpenNMT rounds its vocabulary up with these.


def pieces(subwords: list[str]) -> Iterator[list[str]]:
    """Cut to MAX_SUBWORDS, after a sentence if there is one, else after a word."""
    start = 0
    while len(subwords) - start > MAX_SUBWORDS:
        ends = range(start + MAX_SUBWORDS, start, -1)
        word = next((end for end in ends if not subwords[end - 1].endswith("@@")), ends[0])
        end = next((end for end in ends if subwords[end - 1] in _SENTENCE_ENDS), word)
        yield subwords[start:end]
        start = end
    if subwords:
        yield subwords[start:]


def _batches(sources: list[list[str]]) -> Iterator[list[int]]:
    """Positions in `sources`, grouped by length, the longest of each group last."""
    batch: list[int] = []
    for position in sorted(range(len(sources)), key=lambda position: len(sources[position])):
        if batch and (len(batch) + 1) * len(sources[position]) > _BATCH_SUBWORDS:
            yield batch
            batch = []
        batch.append(position)
    if batch:
        yield batch


class Translator:
    def __init__(self, folder: Path, beam: int, threads: int) -> None:
        language = layout.source_language(folder)
        self._beam = beam
        self._encoder = Encoder(language, folder / layout.TRUECASER, folder / layout.CODES)
        self._restorer = Restorer(folder / layout.RESTORER)
        try:
            self._model = ctranslate2.Translator(
                str(folder / layout.CTRANSLATE2),
                compute_type="int8",
                inter_threads=threads,
                intra_threads=1,
            )
        except RuntimeError as error:
            raise UserError(f"{folder} is damaged: {error}.\nCopy the model again.") from None
        self._never = [
            [token]
            for token in read_json(folder / layout.VOCABULARY)
            if token in ("<s>", "<blank>") or token.startswith(_PADDING)
        ]

    def translate(self, lines: Iterable[str]) -> Iterator[str]:
        """One line for each line; an empty one stays empty."""
        remaining = iter(lines)
        while chunk := [normalize(line) for line in islice(remaining, _LINES_AT_ONCE)]:
            cut = [list(pieces(self._encoder.encode(line))) for line in chunk]
            translated = iter(self._decode([piece for line in cut for piece in line]))
            for line, parts in zip(chunk, cut, strict=True):
                subwords = [subword for _ in parts for subword in next(translated)]
                yield self._restorer.restore(subwords, line)

    def _decode(self, sources: list[list[str]]) -> list[list[str]]:
        results: dict[int, Any] = {}
        for batch in _batches(sources):
            started = self._model.translate_batch(
                [sources[position] for position in batch],
                asynchronous=True,
                beam_size=self._beam,
                disable_unk=True,
                suppress_sequences=self._never,
                # Ends the loops of a weak model long before CTranslate2's fixed limit would.
                max_decoding_length=3 * len(sources[batch[-1]]) + 10,
            )
            results.update(zip(batch, started, strict=True))
        return [results[position].result().hypotheses[0] for position in range(len(sources))]
