"""Translates raw text with a model folder. It needs no torch."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import overload

from nmtflow.corpus.normalize import normalize
from nmtflow.errors import UserError
from nmtflow.model import layout
from nmtflow.model.decoder import Decoder
from nmtflow.tokenizers import tokenizer_class

_MOST_THREADS_UNASKED = 4  # A login node's cores are shared.
_LINES_AT_ONCE = 5000


def _default_beam() -> int:
    from nmtflow.config.schema import Translate  # Slow to import, and seldom needed.

    return Translate().beam


class Translator:
    """Translates raw text with a model folder, as `nmtflow translate` does.

    `beam` defaults to the one that the model was scored with, and `threads` to the CPUs at hand,
    up to 4. `device` is `cpu`, `cuda` or `cuda:NUMBER`. On a CPU, a line's translation depends
    neither on the threads nor on the other lines.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        beam: int | None = None,
        threads: int | None = None,
        device: str = "cpu",
    ) -> None:
        for name, number in {"beam": beam, "threads": threads}.items():
            if number is not None and number < 1:
                raise UserError(f"`{name}` needs a whole number from 1, not {number}.")
        folder = Path(folder)
        manifest = layout.read_manifest(folder)
        beam = beam or layout.beam_used(folder) or _default_beam()
        threads = min(threads or _MOST_THREADS_UNASKED, len(os.sched_getaffinity(0)))
        self._decoder = Decoder(folder, beam, threads, device)
        try:
            self._tokenizer = tokenizer_class(manifest.tokenizer)(folder, manifest.source)
        except ValueError as error:
            raise UserError(f"{folder} is damaged: {error}.\nCopy the model again.") from None

    @overload
    def translate(self, text: str) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def translate(self, text: Iterable[str]) -> Iterator[str]: ...
    def translate(self, text: str | Iterable[str]) -> str | Iterator[str]:
        """Translate text line for line. A string gives a string.

        Any other iterable, such as a list or an open file, gives an iterator with one line for
        each of its items, and is read some thousands of items ahead.
        """
        if isinstance(text, str):
            return "\n".join(self._lines(text.split("\n")))
        return self._lines(text)

    def _lines(self, lines: Iterable[str]) -> Iterator[str]:
        remaining = iter(lines)
        while chunk := [normalize(line) for line in islice(remaining, _LINES_AT_ONCE)]:
            cut = [list(map(tuple, self._tokenizer.encode(line))) for line in chunk]
            translated = self._decoder.decode(each for segments in cut for each in segments)
            for line, segments in zip(chunk, cut, strict=True):
                yield self._tokenizer.decode([translated[each] for each in segments], line)
