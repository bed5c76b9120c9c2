"""Translates raw text with a model folder. It needs no torch."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Self, overload

from nmtflow.data.normalize import normalize
from nmtflow.model import layout
from nmtflow.model.decoder import Decoder
from nmtflow.model.n_best import best_of_line
from nmtflow.model.options import Options
from nmtflow.model.text import Sentence, Subwords, TextProcessor
from nmtflow.runtime.errors import UserError
from nmtflow.tokenizers import placeholder_subwords, tokenizer_class

_MOST_THREADS_UNASKED = 4  # A login node's cores are shared.
LINES_AT_ONCE = 5000


def _segments(chunk: list[list[Sentence]]) -> Iterator[Subwords]:
    return (each for line in chunk for sentence in line for each in sentence.to_translate())


class LineTranslator:
    """Translates lines with the given settings, whatever the model was scored with."""

    def __init__(
        self,
        folder: Path,
        manifest: layout.Manifest,
        search: layout.Search,
        threads: int,
        device: str,
    ) -> None:
        kind = tokenizer_class(manifest.tokenizer)
        never = set() if search.copy_through else set(placeholder_subwords(kind))
        self.decoder = Decoder(folder, manifest, search, threads, device, never)
        try:
            tokenizer = kind(folder, manifest.source)
        except ValueError as error:
            raise UserError(f"{folder} is damaged: {error}.\nCopy the model again.") from None
        self._text = TextProcessor(tokenizer, self.decoder.vocabulary, manifest, search)

    @classmethod
    def load(cls, folder: Path, options: Options) -> Self:
        """Load a model that translates as it was scored, apart from what `options` set."""
        manifest, search = layout.read_manifest(folder), options.search(folder)
        threads = min(options.threads or _MOST_THREADS_UNASKED, len(os.sched_getaffinity(0)))
        return cls(folder, manifest, search, threads, options.device)

    def _chunks(self, lines: Iterable[str]) -> Iterator[list[list[Sentence]]]:
        remaining = iter(lines)
        while chunk := [
            self._text.sentences(normalize(x)) for x in islice(remaining, LINES_AT_ONCE)
        ]:
            yield chunk

    def lines(self, lines: Iterable[str]) -> Iterator[str]:
        for chunk in self._chunks(lines):
            translated = self.decoder.decode(_segments(chunk))
            yield from (self._text.line(sentences, translated) for sentences in chunk)

    def output(self, lines: Iterable[str], n_best: int | None, before: int) -> Iterator[str]:
        """Yield what `nmtflow translate` writes for these lines, which follow `before` others."""
        if not n_best:
            yield from (f"{line}\n" for line in self.lines(lines))
            return
        for chunk in self._chunks(lines):
            found = self.decoder.hypotheses(_segments(chunk))
            for number, sentences in enumerate(chunk, before + 1):
                for text, score in best_of_line(self._text, sentences, found, n_best):
                    yield f"{number}\t{score:.4f}\t{text}\n"
            before += len(chunk)


class Translator:
    """Translates raw text with a model folder, as `nmtflow translate` does.

    `beam`, `length_penalty` and `split_sentences` default to what the model was scored with, and
    `threads` to the CPUs at hand, up to 4. `device` is `cpu`, `cuda` or `cuda:NUMBER`. On a CPU, a
    line's translation depends neither on the threads nor on the other lines.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        beam: int | None = None,
        threads: int | None = None,
        device: str = "cpu",
        split_sentences: bool | None = None,
        length_penalty: float | None = None,
    ) -> None:
        options = Options(beam, length_penalty, split_sentences, threads=threads, device=device)
        self._lines = LineTranslator.load(Path(folder), options).lines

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
