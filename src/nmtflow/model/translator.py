"""Translates raw text with a model folder. It needs no torch."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from heapq import nlargest
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, Self, TypeVar, overload

from nmtflow.config.search import Search, check
from nmtflow.model import layout
from nmtflow.model.checks import COPY, Flag
from nmtflow.model.confidence import Calibration, Signs
from nmtflow.model.decoder import Decoder, parse_device
from nmtflow.model.generator import Generator
from nmtflow.model.glossary import read_glossary
from nmtflow.model.segments import Draft, Segment, TextProcessor
from nmtflow.runtime.errors import UserError
from nmtflow.tokenizers import MARKS, TERM_MARKS, mark_subwords, tokenizer_class

_T = TypeVar("_T")
Parts = Sequence[str | Segment]

_MOST_THREADS_UNASKED = 4  # A login node's cores are shared.
LINES_AT_ONCE = 5000


class Candidate(NamedTuple):
    """One translation of a line, or of a part of one."""

    text: str
    score: float = 0
    flags: Sequence[Flag] = ()
    signs: Sequence[Signs] = ()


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
        source: str | None = None,
        target: str | None = None,
        **changes: Any,
    ) -> None:
        self.direction = source, target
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

    def manifest(self, folder: Path) -> layout.Manifest:
        """Return a model's manifest for the direction that is asked for."""
        return layout.read_manifest(folder, verify=False).towards(*self.direction)

    @property
    def has_own_glossary(self) -> bool:
        return bool(self._changes.get("glossary"))

    def towards(self, source: str, target: str, **changes: Any) -> Self:
        other = copy(self)
        other.direction, other._changes = (source, target), self._changes | changes  # noqa: SLF001
        return other

    def search(self, folder: Path) -> Search:
        """Return the search with which a model was scored, apart from what these options set."""
        manifest = self.manifest(folder)
        search = layout.read_search(folder, manifest.ending)._replace(**self._changes)
        if isinstance(glossary := self._changes.get("glossary"), str | os.PathLike):
            source, target, *_ = manifest
            terms = read_glossary(Path(glossary), source, target) if glossary else ()
            search = search._replace(glossary=terms)
        elif isinstance(glossary, Mapping):
            search = search._replace(glossary=tuple(glossary.items()))
        return search.as_tuples()._replace(beam=max(search.beam, self.n_best or 1))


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


def _joined(parts: Parts, found: Mapping[Segment, list[Candidate]], most: int) -> list[Candidate]:
    """Return from one to `most` different translations of some parts, the best first.

    A score is the sum of the segments' scores. Hypotheses that differ only in their subwords, or
    in what is mended after the model, count as one translation.
    """
    choices = ([Candidate(each)] if isinstance(each, str) else found[each] for each in parts)
    distinct: dict[str, Candidate] = {}
    for taken, score in best_sums(([(c, c.score) for c in each] for each in choices), most):
        text = "".join(each.text for each in taken)
        flags = [flag for each in taken for flag in each.flags]
        signs = [sign for each in taken for sign in each.signs]
        distinct.setdefault(text, Candidate(text, score, flags, signs))
    return list(distinct.values())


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
        direction: tuple[str | None, str | None] = (None, None),
        sharing: "LineTranslator | None" = None,
    ) -> None:
        """`sharing` is a translator for another direction, whose weights are not loaded again."""
        self._jsonl, self.sampling = jsonl, sampling
        manifest = layout.read_manifest(folder, verify=not sharing).towards(*direction)
        kind = tokenizer_class(manifest.tokenizer)
        has_spans = search.copy_through or search.glossary
        never = set(mark_subwords(kind, TERM_MARKS if has_spans else MARKS))
        self.calibration = Calibration.read(folder, manifest.ending)
        # With its switches off, the model's own best translation is taken.
        self._tolerated = ["omission"] * (not search.split_sentences)
        self._tolerated += ["loop", "copy", "language"] * (not search.drop_loops)
        given = folder, manifest, search, threads, device
        self._decoder: Decoder
        if sharing:
            self._decoder = sharing._decoder.towards(manifest, search, never)  # noqa: SLF001
        else:
            self._decoder = (
                Generator(*given) if manifest.template.prompt else Decoder(*given, never)
            )
        try:
            tokenizer = kind(folder, manifest.source, manifest.tokenizer_files)
        except ValueError as error:
            raise UserError(f"{folder} is damaged: {error}.\nCopy the model again.") from None
        self.text = TextProcessor(tokenizer, self._decoder.vocabulary, manifest, search)

    @classmethod
    def load(cls, folder: Path, options: Options, sharing: Self | None = None) -> Self:
        """Load a model that translates as it was scored, apart from what `options` set."""
        threads = min(options.threads or _MOST_THREADS_UNASKED, len(os.sched_getaffinity(0)))
        search, device = options.search(folder), options.device
        return cls(folder, search, threads, device, None, options.jsonl, options.direction, sharing)

    def _best_drafts(self, drafts: Iterable[Draft], most: int) -> list[Draft]:
        """Return the likeliest drafts among those with the fewest faults."""
        by_faults = defaultdict[int, dict[str, Draft]](dict)
        for draft in drafts:
            faults = sum(each.kind not in self._tolerated for each in draft.flags)
            by_faults[faults].setdefault(draft.text, draft)
            if len(by_faults.get(0, ())) == most:
                break
        return list(by_faults[min(by_faults)].values())[:most]

    def _translated(self, lines: Sequence[Parts], most: int) -> list[list[Candidate]]:
        """Return the best translations of each line. A segment that fails is translated again."""
        segments = [each for parts in lines for each in parts if isinstance(each, Segment)]
        beams = self._decoder.hypotheses(each.subwords for each in segments if each.subwords)
        found, chosen, again = dict[Segment, list[Candidate]](), {}, {}
        for each in segments:
            if not each.subwords:
                found[each] = [Candidate(each.source, 0, [COPY])]
                continue
            drafts = self._best_drafts(each.drafts(beams[each.subwords]), most)
            if parts := each.again(drafts[0].flags):
                again[each] = parts
            else:
                chosen[each] = [(draft, each.to_score(draft)) for draft in drafts]
        asked = (pairs for drafts in chosen.values() for _, pairs in drafts)
        scores = self._decoder.scores(pair for pairs in asked for pair in pairs.values())
        for each, own in chosen.items():
            found[each] = [
                Candidate(
                    each.written(draft, {mark: scores[pair] for mark, pair in pairs.items()}),
                    draft.hypothesis.score,
                    draft.flags,
                    [each.signs(draft, beams[each.subwords])],
                )
                for draft, pairs in own
            ]
        if again:
            found.update(zip(again, self._translated(list(again.values()), most), strict=True))
        return [_joined(parts, found, most) for parts in lines]

    def seed(self, before: int) -> None:
        """If it samples, start the random numbers for the lines that follow `before` others."""
        if self.sampling:
            self._decoder.sample(self.sampling.top, [self.sampling.seed, before])

    def candidates(self, lines: Iterable[str], most: int = 1) -> Iterator[list[Candidate]]:
        """Yield from one to `most` translations of each line, the best first."""
        remaining = iter(lines)
        while chunk := [self.text.parts(line) for line in islice(remaining, LINES_AT_ONCE)]:
            yield from self._translated(chunk, most)

    def lines(self, lines: Iterable[str]) -> Iterator[str]:
        return (best.text for [best] in self.candidates(lines))

    def results(self, lines: Iterable[str], alternatives: int = 0) -> Iterator[Result]:
        for best, *others in self.candidates(lines, 1 + alternatives):
            flags = list(dict.fromkeys(map(str, best.flags)))
            confidence = self.calibration.confidence(best.signs, best.flags)
            yield Result(best.text, confidence, flags, [each.text for each in others])

    def output(self, lines: Iterable[str], n_best: int | None, before: int) -> Iterator[str]:
        """Yield what `nmtflow translate` writes for these lines, which follow `before` others."""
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
        for number, found in enumerate(self.candidates(lines, n_best), before + 1):
            yield from (f"{number}\t{each.score:.4f}\t{each.text}\n" for each in found)


class Translator:
    """Translates raw text with a model folder, as `nmtflow translate` does.

    Each `translate` key, such as `beam`, `length_penalty` or `split_sentences`, is a keyword that
    defaults to what the model was scored with. `threads` defaults to the CPUs at hand, up to 4.
    `device` is `cpu`, `cuda` or `cuda:NUMBER`. On a CPU, a line's translation depends neither on
    the threads nor on the other lines. `source` and `target` choose among a model's directions.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        *,
        threads: int | None = None,
        device: str = "cpu",
        source: str | None = None,
        target: str | None = None,
        **search: Any,
    ) -> None:
        options = Options(None, threads, device, False, source, target, **search)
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
