"""Translates raw text with a model folder. It needs no torch."""

import json
import math
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from heapq import nlargest
from itertools import chain, islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar, overload

from nmtflow.config.search import Search, check
from nmtflow.data.normalize import normalize
from nmtflow.model import layout
from nmtflow.model.decoder import Decoder, Hypothesis, parse_device
from nmtflow.model.segments import Sentence, Subwords, TextProcessor, without_loops
from nmtflow.runtime.errors import UserError
from nmtflow.tokenizers import placeholder_subwords, tokenizer_class

_T = TypeVar("_T")
Candidate = tuple[str, float]
Found = Mapping[Subwords, list[Hypothesis]]

_MOST_THREADS_UNASKED = 4  # A login node's cores are shared.
LINES_AT_ONCE = 5000


class Result(NamedTuple):
    """A line's translation, with what a person who reviews it needs to know."""

    translation: str
    confidence: float
    """From 0 to 1."""
    flags: list[str]
    """Each check that it fails, as `KIND: reason`."""
    alternatives: list[str]
    """The next best translations, if any were asked for."""


class Options:
    """What a user chooses beside the model. `changes` are options of `Search`, or None."""

    def __init__(
        self,
        n_best: int | None = None,
        threads: int | None = None,
        device: str = "cpu",
        jsonl: bool = False,
        **changes: Any,
    ) -> None:
        self.n_best, self.threads, self.device, self.jsonl = n_best, threads, device, jsonl
        self._changes = {name: value for name, value in changes.items() if value is not None}
        check(self._changes)
        parse_device(device)
        if threads is not None and threads < 1:
            raise UserError(f"`threads` needs a whole number from 1, not {threads}.")
        if (beam := changes.get("beam")) and n_best and beam < n_best:
            raise UserError(
                f"a beam of {beam} cannot find {n_best} translations.\n"
                "Leave out --beam, or make it at least as large as --n-best."
            )

    def search(self, folder: Path) -> Search:
        """Return the search with which a model was scored, apart from what these options set."""
        search = layout.read_search(folder)._replace(**self._changes)
        return search._replace(beam=max(search.beam, self.n_best or 1))


def best_sums(
    choices: Iterable[Sequence[tuple[_T, float]]], most: int
) -> list[tuple[list[_T], float]]:
    """Return the ways to take one item from each list that have the highest sums of scores."""
    totals, steps = [0.0], []
    for items in choices:
        longer = (
            (way, item, total + score) for way, total in enumerate(totals) for item, score in items
        )
        steps.append(kept := nlargest(most, longer, key=itemgetter(2)))
        totals = [total for _, _, total in kept]

    def taken(way: int) -> Iterator[_T]:
        """Each step names the way that it continues, since copying ways would be quadratic."""
        for step in reversed(steps):
            way, item, _ = step[way]
            yield item

    return [([*taken(way)][::-1], total) for way, total in enumerate(totals)]


def _distinct(candidates: Iterable[Candidate]) -> Iterator[Candidate]:
    """Keep the first, and so the best, of the candidates that have the same text."""
    seen = set()
    for text, score in candidates:
        if text not in seen:
            seen.add(text)
            yield text, score


def _of_sentence(text: TextProcessor, sentence: Sentence, found: Found) -> Iterator[Candidate]:
    if (masked := sentence.masked) and sentence.unmasked:
        best = next(others := _of_sentence(text, sentence.unmasked, found))
        if masked.is_copied_in(best[0]):
            return chain([best], (each for each in others if masked.is_copied_in(each[0])))
        sentence = sentence._replace(unmasked=None)
    segments = Counter(sentence.segments)  # A repeated one has one translation.
    choices = [
        [(subwords, score * times) for subwords, score in found[each]]
        for each, times in segments.items()
    ]
    return _distinct(
        (text.line([sentence], dict(zip(segments, taken, strict=True))), score)
        for taken, score in best_sums(choices, max(map(len, choices), default=1))
    )


def _best_of_line(
    text: TextProcessor, sentences: list[Sentence], found: Found, most: int
) -> Iterator[Candidate]:
    """Return from one to `most` different translations of a line, the best first.

    A line's score is the sum of its segments' scores. Hypotheses that differ only in their
    subwords, or in what is mended after the model, count as one translation.
    """
    ways = best_sums(([*islice(_of_sentence(text, each, found), most)] for each in sentences), most)
    # A sentence without segments is copied, so this only joins them as the language does.
    return _distinct(
        (text.line([Sentence(each, []) for each in taken], {}), score) for taken, score in ways
    )


def _segments(chunk: list[list[Sentence]]) -> Iterator[Subwords]:
    return (each for line in chunk for sentence in line for each in sentence.to_translate())


class Sampling(NamedTuple):
    top: int
    """Each subword is drawn from so many of the likeliest."""
    seed: int


class LineTranslator:
    """Translates lines with the given settings, whatever the model was scored with."""

    def __init__(
        self,
        folder: Path,
        search: Search,
        threads: int,
        device: str,
        sampling: Sampling | None = None,
        jsonl: bool = False,
    ) -> None:
        self._jsonl = jsonl
        manifest, self.sampling = layout.read_manifest(folder), sampling
        kind = tokenizer_class(manifest.tokenizer)
        never = set() if search.copy_through else set(placeholder_subwords(kind))
        self._decoder = Decoder(folder, manifest, search, threads, device, never)
        try:
            tokenizer = kind(folder, manifest.source)
        except ValueError as error:
            raise UserError(f"{folder} is damaged: {error}.\nCopy the model again.") from None
        self._text = TextProcessor(tokenizer, self._decoder.vocabulary, manifest, search)

    @classmethod
    def load(cls, folder: Path, options: Options) -> Self:
        """Load a model that translates as it was scored, apart from what `options` set."""
        threads = min(options.threads or _MOST_THREADS_UNASKED, len(os.sched_getaffinity(0)))
        return cls(folder, options.search(folder), threads, options.device, jsonl=options.jsonl)

    def _chunks(self, lines: Iterable[str]) -> Iterator[list[list[Sentence]]]:
        remaining = iter(lines)
        while chunk := [
            self._text.sentences(normalize(x)) for x in islice(remaining, LINES_AT_ONCE)
        ]:
            yield chunk

    def lines(self, lines: Iterable[str]) -> Iterator[str]:
        for chunk in self._chunks(lines):
            translated = self._decoder.decode(_segments(chunk))
            yield from (self._text.line(sentences, translated) for sentences in chunk)

    def results(self, lines: Iterable[str], alternatives: int = 0) -> Iterator[Result]:
        for chunk in self._chunks(lines):
            found = self._decoder.hypotheses(_segments(chunk))
            for sentences in chunk:
                (text, score), *others = _best_of_line(
                    self._text, sentences, found, 1 + alternatives
                )
                loops = without_loops(text, " ".join(each.text for each in sentences)) != text
                flags = ["loop: it repeats itself"] * loops
                confidence = round(math.exp(score / max(1, len(sentences))), 3)
                yield Result(text, confidence, flags, [other for other, _ in others])

    def output(self, lines: Iterable[str], n_best: int | None, before: int) -> Iterator[str]:
        """Yield what `nmtflow translate` writes for these lines, which follow `before` others."""
        if self.sampling:
            self._decoder.sample(self.sampling.top, [self.sampling.seed, before])
        if self._jsonl:
            for result in self.results(lines, (n_best or 1) - 1):
                fields = {
                    k: v for k, v in result._asdict().items() if n_best or k != "alternatives"
                }
                yield json.dumps(fields, ensure_ascii=False) + "\n"
            return
        if not n_best:
            yield from (f"{line}\n" for line in self.lines(lines))
            return
        for chunk in self._chunks(lines):
            found = self._decoder.hypotheses(_segments(chunk))
            for number, sentences in enumerate(chunk, before + 1):
                for text, score in _best_of_line(self._text, sentences, found, n_best):
                    yield f"{number}\t{score:.4f}\t{text}\n"
            before += len(chunk)


class Translator:
    """Translates raw text with a model folder, as `nmtflow translate` does.

    Each `translate` key, such as `beam`, `length_penalty` or `split_sentences`, is a keyword that
    defaults to what the model was scored with. `threads` defaults to the CPUs at hand, up to 4.
    `device` is `cpu`, `cuda` or `cuda:NUMBER`. On a CPU, a line's translation depends neither on
    the threads nor on the other lines.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        threads: int | None = None,
        device: str = "cpu",
        **search: Any,
    ) -> None:
        options = Options(None, threads, device, **search)
        self._translator = LineTranslator.load(Path(folder), options)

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
            return "\n".join(self._translator.lines(text.split("\n")))
        return self._translator.lines(text)

    def results(self, lines: str | Iterable[str], alternatives: int = 0) -> Iterator[Result]:
        """Yield each line's `translation`, `confidence`, `flags` and any `alternatives`."""
        each = lines.split("\n") if isinstance(lines, str) else lines
        return self._translator.results(each, alternatives)
