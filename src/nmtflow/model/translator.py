"""Translates raw text with a model folder. It needs no torch."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from heapq import nlargest
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Self, TypeVar, overload

from nmtflow.data.normalize import normalize
from nmtflow.model import layout
from nmtflow.model.decoder import Decoder, Hypothesis, parse_device
from nmtflow.model.segments import Sentence, Subwords, TextProcessor
from nmtflow.runtime.errors import UserError
from nmtflow.tokenizers import placeholder_subwords, tokenizer_class

_MOST_LENGTH_PENALTY = 5  # As for the config key.

_T = TypeVar("_T")
Candidate = tuple[str, float]
Found = Mapping[Subwords, list[Hypothesis]]

_MOST_THREADS_UNASKED = 4  # A login node's cores are shared.
LINES_AT_ONCE = 5000


@dataclass(frozen=True)
class Options:
    """The first three default to what the model was scored with."""

    beam: int | None = None
    length_penalty: float | None = None
    split_sentences: bool | None = None
    n_best: int | None = None
    threads: int | None = None
    device: str = "cpu"

    def __post_init__(self) -> None:
        parse_device(self.device)
        for name, number in {"beam": self.beam, "threads": self.threads}.items():
            if number is not None and number < 1:
                raise UserError(f"`{name}` needs a whole number from 1, not {number}.")
        if not 0 <= (self.length_penalty or 0) <= _MOST_LENGTH_PENALTY:
            raise UserError(
                f"the length penalty needs a number from 0 to {_MOST_LENGTH_PENALTY}, "
                f"not {self.length_penalty}."
            )
        if self.beam and self.n_best and self.beam < self.n_best:
            raise UserError(
                f"a beam of {self.beam} cannot find {self.n_best} translations.\n"
                "Leave out --beam, or make it at least as large as --n-best."
            )

    def search(self, folder: Path) -> layout.Search:
        """Return how a model is to search with these options."""
        search = layout.read_search(folder)
        search = search._replace(beam=self.beam or max(search.beam, self.n_best or 1))
        if self.length_penalty is not None:
            search = search._replace(length_penalty=self.length_penalty)
        if self.split_sentences is not None:
            search = search._replace(split_sentences=self.split_sentences)
        return search


def best_sums(
    choices: Iterable[Sequence[tuple[_T, float]]], most: int
) -> list[tuple[list[_T], float]]:
    """Return the ways to take one item from each list that have the highest sums of scores."""
    best: list[tuple[list[_T], float]] = [([], 0.0)]
    for items in choices:
        longer = ((taken, item, total + score) for taken, total in best for item, score in items)
        kept = nlargest(most, longer, key=itemgetter(2))
        best = [([*taken, item], total) for taken, item, total in kept]
    return best


def _distinct(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Keep the first, and so the best, of the candidates that have the same text."""
    scores: dict[str, float] = {}
    for text, score in candidates:
        scores.setdefault(text, score)
    return list(scores.items())


def _of_sentence(text: TextProcessor, sentence: Sentence, found: Found) -> list[Candidate]:
    if sentence.masked and sentence.unmasked:
        whole = _of_sentence(text, sentence.unmasked, found)
        if sentence.masked.is_copied_in(whole[0][0]):
            return [each for each in whole if sentence.masked.is_copied_in(each[0])]
        sentence = sentence._replace(unmasked=None)
    segments = list(dict.fromkeys(sentence.segments))  # A repeated one has one translation.
    choices = [
        [(subwords, score * sentence.segments.count(each)) for subwords, score in found[each]]
        for each in segments
    ]
    return _distinct(
        (text.line([sentence], dict(zip(segments, taken, strict=True))), score)
        for taken, score in best_sums(choices, max(map(len, choices), default=1))
    )


def _best_of_line(
    text: TextProcessor, sentences: list[Sentence], found: Found, most: int
) -> list[Candidate]:
    """Return from one to `most` different translations of a line, the best first.

    A line's score is the sum of its segments' scores. Hypotheses that differ only in their
    subwords, or in what is mended after the model, count as one translation.
    """
    ways = best_sums((_of_sentence(text, each, found) for each in sentences), most)
    # A sentence without segments is copied, so this only joins them as the language does.
    return _distinct(
        (text.line([Sentence(each, []) for each in taken], {}), score) for taken, score in ways
    )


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
                for text, score in _best_of_line(self._text, sentences, found, n_best):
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
