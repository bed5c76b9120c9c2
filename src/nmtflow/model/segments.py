"""Turns a sentence into the segment that a model reads, and what the model writes into text.

A segment shows each span of its sentence to the model in one `Way`. If the translation then lacks
the span, the sentence is translated again with the span shown in the next way. The last way of
every kind puts the span into the translation whatever the model writes.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from functools import cached_property, lru_cache
from itertools import count
from typing import NamedTuple

import regex

from nmtflow.config.search import Search
from nmtflow.data.normalize import normalize
from nmtflow.data.spans import UNASSIGNED, Kind, find_spans
from nmtflow.data.words import HAN_AND_KANA
from nmtflow.model import alignment, sentences
from nmtflow.model.casing import Recased
from nmtflow.model.checks import Checks, Flag, without_loops
from nmtflow.model.confidence import Signs
from nmtflow.model.decoder import Hypothesis, Pair, Subwords
from nmtflow.model.glossary import WORD, Glossary
from nmtflow.model.layout import Manifest
from nmtflow.model.numbers import NUMBER, Number
from nmtflow.model.sentences import MARK, Line, Marked
from nmtflow.runtime.languages import WITHOUT_SENTENCE_SPACES, base_language
from nmtflow.tokenizers import (
    MARKS,
    PLACEHOLDERS,
    TAG_MARKS,
    TERM_MARKS,
    Piece,
    Tokenizer,
    mark_subwords,
)
from nmtflow.tokenizers.vocabulary import Segmenter

_REMEMBERED_WORDS = 100_000
_LONG_LIST_WORDS = 40
_MOST_CHARACTERS = 3000  # No tokenizer fits more into one segment.
_PLAINER = {**dict.fromkeys("‘’‚‹›", "'"), **dict.fromkeys("“”„«»", '"'), "…": "..."}
_PLAINER |= dict.fromkeys("‐‑–—−", "-")
_WORD_OR_SIGN = regex.compile(rf"{WORD.pattern}|(?![\s{UNASSIGNED}])\X")
_NO_CHARACTER = re.compile("<0x|<unk>")
_RESPELT = regex.compile(r"[\p{P}\d]")
_UNSPACED = re.compile(f"[{HAN_AND_KANA}]")
_END_MARKS = ".!?…。！？।։።؟۔"


class Way(Enum):
    """How a model is shown a span."""

    PLAIN = auto()
    """As the source has it."""
    ANNOTATED = auto()
    """A term, followed by its translation."""
    TRANSLATED = auto()
    """A term's translation in its place, which a pretrained model tends to copy."""
    MASKED = auto()
    """A stand-in, which the model copies."""
    HIDDEN = auto()


class Draft(NamedTuple):
    """A hypothesis as text, with marks for the spans that were masked."""

    text: str
    hypothesis: Hypothesis
    flags: list[Flag]


class TextProcessor:
    """Knows a model's tokenizer and what the model has learnt, and cuts lines into segments."""

    def __init__(
        self, tokenizer: Tokenizer, vocabulary: list[str], manifest: Manifest, search: Search
    ) -> None:
        self.tokenizer, self.manifest, self.search = tokenizer, manifest, search
        self.source, self.target = base_language(manifest.source), base_language(manifest.target)
        self.checks = Checks(self.source, self.target)
        self.glossary = Glossary(search.glossary, self.source, self.target)
        self.usual_case = lru_cache(_REMEMBERED_WORDS)(tokenizer.usual_case)
        self.can_write = lru_cache(_REMEMBERED_WORDS)(self._can_write)
        self._segmenter = Segmenter(type(tokenizer), vocabulary)
        self._letters = set(filter(str.isalpha, set("".join(vocabulary))))
        subwords = zip(MARKS, mark_subwords(type(tokenizer)), strict=True)
        self.learnt = {mark: each for mark, each in subwords if self._segmenter.knows([each])}
        """The subword of each of the tokenizers' `MARKS` that the model was trained with."""
        # The tokenizer was learnt without the placeholders, and so spells them in other ways.
        self._spellings = {
            f" {spelling} ": f" {self.learnt[each]} "
            for each in self.learnt.keys() & {*PLACEHOLDERS}
            for spelling in (
                " ".join(tokenizer.encode(each)[0]),
                tokenizer.marked(Piece(each, True, False)),
            )
        }

    def _can_write(self, character: str) -> bool:
        if self.manifest.template.prompt:  # A language model spells any character in bytes.
            return True
        if character.isalpha():  # Nobody would want a rare character of Chinese copied.
            is_rare = self.source in WITHOUT_SENTENCE_SPACES and _UNSPACED.match(character)
            return bool(is_rare) or not self._letters.isdisjoint(character + character.lower())
        [subwords] = self.encode(character) or [()]
        if not self._segmenter.knows(subwords) or any(map(_NO_CHARACTER.match, subwords)):
            return False
        # A tokenizer may read `，` as a comma. But `™` would come back as `TM`.
        written = self.tokenizer.decode([[*subwords]], character)
        return written.endswith(character) or bool(written and _RESPELT.match(character))

    def encode(self, text: str) -> list[Subwords]:
        segments = self.tokenizer.encode(text)
        for spelling, subword in self._spellings.items() if {*text} & {*PLACEHOLDERS} else ():
            segments = [f" {' '.join(s)} ".replace(spelling, subword).split() for s in segments]
        splits = self.manifest.split_unknown
        return [tuple(self._segmenter.known(each) if splits else each) for each in segments]

    def _sentence(self, line: Line) -> "list[str | Segment]":
        is_list = self.search.split_sentences and line.text.count(" ") >= _LONG_LIST_WORDS
        if is_list and len(items := sentences.clauses(line, [sentences.SEMICOLON])) > 1:
            return self.segments(items)
        if len(line.text) <= _MOST_CHARACTERS and (segment := Segment(self, line)).fits:
            return [segment]
        return self.smaller(line, sentences.ANYWHERE)

    def smaller(self, line: Line, breaks: Sequence[re.Pattern[str]]) -> "list[str | Segment]":
        """Return a part of a line as smaller parts, or nothing if it has no place for a cut."""
        parts = sentences.sentences(line, self.source)
        parts = parts if len(parts) > 1 else sentences.clauses(line, breaks)
        return self.segments(parts) if len(parts) > 1 else []

    def segments(self, parts: Iterable[str | Line]) -> "list[str | Segment]":
        """Return the segments for some parts, with the target's own space between sentences."""
        found: list[str | Segment] = []
        between = "" if self.target in WITHOUT_SENTENCE_SPACES else " "
        for part in parts:
            if isinstance(part, str):
                found.append(part)
                continue
            if found[-1:] == [" "] and isinstance(found[-2:][0], Segment):
                found.pop()
            found += [between] * (bool(found) and isinstance(found[-1], Segment))
            found += self._sentence(part)
        return found

    def parts(self, line: str) -> "list[str | Segment]":
        """Return a line as the segments that are translated, and the text between them."""
        if not normalize(line):
            return []
        line, parts = line.rstrip("\r\n"), list[str | Line]()
        body = line.strip(" \t") if self.search.copy_through else line
        if self.search.copy_through:
            body = sentences.without_bullet(body, self.source)
        before, _, after = line.partition(body)
        for start in range(0, len(body), sentences.MOST_CHARACTERS):
            text = body[start : start + sentences.MOST_CHARACTERS]
            if self.search.copy_through:
                whole = sentences.marked(text, self.search.protect)
            else:
                whole = Line(MARK.sub("", normalize(text)), {}, {})
            splits = self.search.split_sentences
            parts += sentences.sentences(whole, self.source) if splits else sentences.cut(whole, ())
        return [before, *self.segments(parts), after]


class Segment:
    """A sentence as the model reads it. It has no `subwords` if there is nothing to translate."""

    def __init__(self, model: TextProcessor, line: Line, failed: Sequence[str] = ()) -> None:
        """`failed` has a span's mark once for each way of showing it that has failed."""
        self._model, self._line, self._failed = model, line, failed
        # Tagged words are often the names of buttons, and their capitals make no headline.
        has_pairs = any(line.spans[mark].partner for mark in MARK.findall(line.text))
        matches_case = model.search.match_case and (line.text.isupper() or not has_pairs)
        self._recased = Recased(line.text, model.source, model.usual_case) if matches_case else None
        self._text = self._recased.text if self._recased else line.text
        self._spans = {mark: line.spans[mark] for mark in MARK.findall(line.text)}
        self._numbers: dict[str, Number] = {}
        self._unused = map(chr, count(sentences.LATER_MARKS))
        has_words = self._find_spans()
        self._ways = {mark: self._ways_of(mark)[failed.count(mark) :] for mark in self._spans}
        self._stand_ins = self._choose_stand_ins()
        self.shown, self._places = self._show()
        segments = model.encode(self.shown) if has_words else []
        self.fits, self._plain = len(segments) < 2, segments[0] if segments else ()
        self.subwords = self._annotated() if self._plain and self.fits else ()

    def _mark(self, found: Sequence[tuple[int, int, Kind, str]]) -> list[str]:
        """Put a mark in the place of each of these spans, which have their target's text."""
        marks = [next(self._unused) for _ in found]
        for mark, (start, end, kind, target) in zip(marks[::-1], found[::-1], strict=True):
            self._spans[mark] = Marked(kind, self._text[start:end], target)
            self._text = self._text[:start] + mark + self._text[end:]
        return marks

    def _is_writable(self, text: str) -> bool:
        return all(map(self._model.can_write, {*MARK.sub("", text)} - {" "}))

    def _mark_unwritable(self) -> int:
        """Mark each run of words and signs that the model cannot write. Count their letters."""
        plainer = {ord(a): b for a, b in _PLAINER.items() if not self._model.can_write(a)}
        self._text, runs = self._text.translate(plainer), list[tuple[int, int]]()
        for each in _WORD_OR_SIGN.finditer(self._text):
            if not self._is_writable(each[0]):
                goes_on = runs and not self._text[runs[-1][1] : each.start()].strip()
                runs.append((runs.pop()[0] if goes_on else each.start(), each.end()))
        marks = self._mark([(start, end, Kind.CODE, self._text[start:end]) for start, end in runs])
        return sum(each.isalpha() for mark in marks for each in self._spans[mark].source)

    def _find_spans(self) -> bool:
        """Mark terms, numbers, and what the model cannot write. Return whether words are left."""
        model, letters = self._model, sum(map(str.isalpha, self._text))
        terms = model.glossary.find(self._text)
        self._mark([(start, end, Kind.TERM, target) for start, end, target in terms])
        if not model.search.copy_through:
            return True
        found = list(NUMBER.finditer(self._text))
        numbers = [Number(each, model.manifest.source, model.manifest.target) for each in found]
        pairs = zip(found, numbers, strict=True)
        spans = [
            (m.start(), m.end(), Kind.NUMBER, m["sign"] + own.target + m["ending"])
            for m, own in pairs
        ]
        self._numbers = dict(zip(self._mark(spans), numbers, strict=True))
        foreign = 0 if self._is_writable(self._text) else self._mark_unwritable()
        # The model may know some letters of another script by chance, but not its language.
        return 2 * foreign < letters or bool(re.search("[A-Za-z]", self._text))

    def _ways_of(self, mark: str) -> tuple[Way, ...]:
        kind, source, target, _ = self._spans[mark]
        if kind is Kind.NUMBER:
            return *[Way.PLAIN] * self._is_writable(source), Way.MASKED
        if kind is Kind.TERM and self._is_writable(source + target):
            if TERM_MARKS[0] in self._model.learnt:
                return Way.ANNOTATED, Way.MASKED
            return Way.PLAIN, *[Way.TRANSLATED] * (not self._model.learnt), Way.MASKED
        return (Way.MASKED if kind in (Kind.CODE, Kind.TERM) else Way.HIDDEN,)

    def _shown_as(self, *ways: Way) -> list[str]:
        return [mark for mark in MARK.findall(self._text) if self._ways[mark][0] in ways]

    def _choose_stand_ins(self) -> dict[str, str]:
        """A span for which no stand-in is left is hidden from the model."""
        stand_ins: Iterable[str] = [each for each in PLACEHOLDERS if each in self._model.learnt]
        if not stand_ins and any(self._model.manifest.template[1:]):  # A pretrained model's.
            text = "".join([self._text, *(each.source for each in self._spans.values())]).upper()
            stand_ins = (each for n in count(1) if (each := f"X{n}") not in text)
        return dict(zip(self._shown_as(Way.MASKED), stand_ins, strict=False))

    def _show(self) -> tuple[str, dict[str, range]]:
        """Return the text that the tokenizer gets, and where each span is in that."""
        text, places, needs_space = "", {}, False
        for part in filter(None, re.split(f"({MARK.pattern})", self._text)):
            shown, stand_in = part, self._stand_ins.get(part, "")
            if span := self._spans.get(part):
                by_way = {Way.MASKED: stand_in, Way.HIDDEN: "", Way.TRANSLATED: span.target}
                shown = (
                    " " if span.kind is Kind.GAP else by_way.get(self._ways[part][0], span.source)
                )
            starts_word = text[-1:].isalnum() or stand_in in PLACEHOLDERS
            # Only a tag parts the two words of `<b>File</b><b>Open</b>`.
            needs_space |= text[-1:].islower() and shown[:1].isupper() and not span
            if (stand_in and starts_word) or (needs_space and shown[:1].isalnum()):
                text = f"{text.rstrip()} ".lstrip()
            shown = shown.lstrip() if text[-1:] in ("", " ") else shown
            places[part] = range(len(text), len(text := text + shown))
            needs_space = bool(stand_in) or (needs_space and not shown)
        return text.rstrip(), places

    @cached_property
    def _owners(self) -> list[tuple[int, ...]]:
        return alignment.subwords_at(self.shown, self._plain, self._model.tokenizer)

    def _subwords_of(self, mark: str) -> range:
        """Return which of the plain subwords spell a term, or what a pair of tags holds."""
        start, end = self._places[mark].start, self._places[self._spans[mark].partner or mark].stop
        found = zip(self._owners[start:end], self.shown[start:end], strict=False)
        owners = [owner for own, each in found if each != " " for owner in own]
        return range(min(owners), max(owners) + 1) if owners else range(0)

    @cached_property
    def _tags(self) -> dict[str, tuple[str, str]]:
        """The model's two subwords for each pair of tags that it is shown."""
        learnt = self._model.learnt
        subwords = [(learnt[a], learnt[b]) for a, b in TAG_MARKS if a in learnt]
        marks = (m for m in self._shown_as(Way.HIDDEN) if self._spans[m].kind is Kind.OPEN)
        return (
            dict(zip(filter(self._subwords_of, marks), subwords, strict=False)) if subwords else {}
        )

    def _annotated(self) -> Subwords:
        around = {mark: ([a], [b]) for mark, (a, b) in self._tags.items()}
        for mark in filter(self._subwords_of, self._shown_as(Way.ANNOTATED)):
            first, middle, last = (self._model.learnt[each] for each in TERM_MARKS)
            around[mark] = [first], [middle, *self._model.encode(self._spans[mark].target)[0], last]
        before, after = ([[each] * is_own for each in self._plain] for is_own in (True, False))
        for mark in sorted(around, key=self._text.index, reverse=True):  # The inner ones first.
            places = self._subwords_of(mark)
            before[places[0]][:0] = around[mark][0]
            after[places[-1]] += around[mark][1]
        return tuple(each for pair in zip(before, after, strict=True) for s in pair for each in s)

    def _without_tags(self, hypothesis: Hypothesis) -> list[str]:
        tags = {self._model.learnt.get(each) for pair in TAG_MARKS for each in pair}
        return [each for each in hypothesis.subwords if each not in tags]

    def _unmasked(self, text: str) -> str:
        """Put each masked span's mark in the place of its stand-in, and drop any other code."""
        for mark, stand_in in self._stand_ins.items():
            spelling = stand_in if stand_in in MARKS else rf"[Xx] ?{stand_in[1:]}(?!\d)"
            first, *rest = re.split(spelling, text)
            text = first + mark * bool(rest) + "".join(rest)
        spans = find_spans(MARK.sub(" ", text)) if self._model.search.copy_through else []
        numbers = {each.source for each in self._numbers.values()}
        for _, start, end, _ in reversed(spans):
            is_amount = text[start + 1 : end] in numbers  # As `$1`, or `%5` in Turkish.
            if not (text[start].isalnum() or is_amount or text[start:end] in self.shown):
                text = text[:start] + "".join(MARK.findall(text, start, end)) + text[end:]
        return re.sub(f"(?: *[{MARKS}])+| (?= )", "", text).strip()

    def _spaced(self, text: str, mark: str) -> str:
        """Let a span touch what it touches in the source, and no word that it does not."""
        hidden = "|".join(m for m, each in self._spans.items() if each.partner)
        source = [self._as_source(re.sub(hidden, "", each)) for each in self._text.split(mark)]
        left, right = text.split(mark)
        before, after = source[0][-1:].strip(), source[1][:1].strip()
        last, first = left.rstrip()[-1:], right.lstrip()[:1]
        if self._spans[mark].kind is Kind.GAP:
            space = " " * (not after and first not in _END_MARKS)
            return left.rstrip() + " " * (not before and bool(last)) + mark + space + right.lstrip()
        if (before and last in (before, *"([„“\"'")) or _UNSPACED.match(last):
            left = left.rstrip()
        elif left[-1:].isalnum():
            left += " "
        if (first and first in (after, *".,")) or _UNSPACED.match(first):
            right = right.lstrip()
        elif right[:1].isalnum():
            right = f" {right}"
        return left + mark + right

    def _as_source(self, text: str) -> str:
        """Write out the spans that the model sees as text."""
        shown = self._shown_as(Way.PLAIN, Way.ANNOTATED, Way.TRANSLATED)
        return text.translate({ord(mark): self._spans[mark].source for mark in shown})

    def _with_numbers(self, text: str) -> tuple[str, list[Flag]]:
        """Return the text with its numbers spelt right, and a flag for each that it lacks."""
        shown = {m: number for m, number in self._numbers.items() if self._ways[m][0] is Way.PLAIN}
        spelt, flags = {}, []
        for mark, number in shown.items():
            if found := number.find(text):
                start, end, spelt[ord(mark)] = found
                text = text[:start] + mark + text[end:]
            elif not number.is_reworded_in(text):
                flags.append(Flag("number", f"{number.source} is missing", mark))
        twice = (m for m, number in shown.items() if ord(m) in spelt and number.find(text))
        flags += [Flag("number", f"{shown[m].source} is repeated", m) for m in twice]
        return text.translate(spelt), flags

    def check(self, text: str) -> tuple[str, list[Flag]]:
        """Return what the model wrote with its spans as marks, and all that is wrong with it."""
        flags = list(self._model.checks.flags(self.shown, text))
        text, lacking = self._with_numbers(self._unmasked(text))
        for mark in self._shown_as(Way.MASKED):
            if mark not in text:
                kind, source = self._spans[mark][:2]
                lacking.append(Flag(kind.name.lower(), f"the place of {source} is a guess", mark))
        for mark in self._shown_as(Way.PLAIN, Way.ANNOTATED, Way.TRANSLATED):
            kind, source, target, _ = self._spans[mark]
            if kind is Kind.TERM and not self._model.glossary.is_used(target, text):
                lacking.append(Flag("term", f"{source} is not translated as {target}", mark))
        return text, flags + lacking

    def drafts(self, hypotheses: Iterable[Hypothesis]) -> Iterator[Draft]:
        for each in hypotheses:
            text, flags = self.check(
                self._model.tokenizer.decode([self._without_tags(each)], self.shown)
            )
            yield Draft(text, each, [*each.flags, *flags])

    def signs(self, draft: Draft, beam: Sequence[Hypothesis]) -> Signs:
        subwords, score, _ = draft.hypothesis
        likelihood = score * max(1, len(subwords)) ** (self._model.search.length_penalty - 1)
        return Signs(
            self.shown, self._plain, draft.text, likelihood, [subwords, *(h[0] for h in beam)]
        )

    @property
    def source(self) -> str:
        return self._line.written(self._line.text)

    @property
    def terms(self) -> list[tuple[str, str]]:
        """The glossary's terms as the sentence has them, each with its translation."""
        spans = (self._spans[mark] for mark in MARK.findall(self._text))
        return [(each.source, each.target) for each in spans if each.kind is Kind.TERM]

    def again(self, flags: Sequence[Flag]) -> "list[str | Segment]":
        """Return what to translate in its place after these faults, or nothing if nothing helps."""
        if self._model.search.split_sentences and any(each.kind == "omission" for each in flags):
            breaks = sentences.SEMICOLON, sentences.COMMA
            if parts := self._model.smaller(self._line, breaks):
                return parts
        failed = [each.mark for each in flags if each.mark and self._ways[each.mark][1:]]
        if failed and (again := Segment(self._model, self._line, [*self._failed, *failed])).fits:
            return [again]
        return []

    def _completed(self, text: str) -> str:
        """Return a draft without loops, with each span that is no pair, in the source's case."""
        text = without_loops(text, self.shown) if self._model.search.drop_loops else text
        if self._text[-1] in ",;" and text[-1:].isascii():
            text = text.rstrip(".,;") + self._text[-1]
        marks = [m for m in self._shown_as(Way.MASKED, Way.HIDDEN) if not self._spans[m].partner]
        body = text.rstrip(_END_MARKS)
        words, end = [[each] for each in re.findall("[^ ]+ ?", body)] + [[""]], text[len(body) :]
        whole = len(self.shown.rstrip(_END_MARKS).rstrip()) or 1
        for mark in (each for each in marks if each not in text):
            at = round(min(1, self._places[mark].start / whole) * (len(words) - 1))
            words[at].insert(-1, f" {mark} ")
        text = re.sub(" +", " ", "".join(each for word in words for each in word)).strip() + end
        for mark in marks:
            text = self._spaced(text, mark)
            if (span := self._spans[mark]).kind is Kind.TERM:
                starts = text.startswith(mark) and self._line.text[0].isupper()
                text = text.replace(mark, span.target[:starts].upper() + span.target[starts:])
        for source, target in self.terms:  # A truecaser takes the name `Word` for a word.
            if not (target.islower() or (source.islower() and target.istitle())):
                start = (
                    r"(?!^)" * target.partition(" ")[0].islower()
                )  # A sentence keeps its capital.
                spelt = target.replace("\\", r"\\")
                text = re.sub(rf"(?i){start}\b{re.escape(target)}", spelt, text)
        return self._recased.restore(text, self._model.target) if self._recased else text

    @cached_property
    def _pairs(self) -> list[alignment.Pair]:
        found, around = [], [""]
        for mark in self._shown_as(Way.HIDDEN):
            if (span := self._spans[mark]).kind is Kind.OPEN:
                before, inside, after = re.split(f"[{mark}{span.partner}]", self._text)
                tags = {ord(m): "" for m, each in self._spans.items() if each.partner}
                inside = self._as_source(inside).translate(tags).strip()
                is_in_a_word = before[-1:].isalnum() or after[:1].isalnum()
                place = len(before) / len(self._text)
                found.append(
                    alignment.Pair(mark, span.partner, around[-1], inside, is_in_a_word, place)
                )
                around.append(mark)
            elif span.kind is Kind.CLOSE:
                around.pop()
        return found

    def _tagged(self, mark: str, hypothesis: Hypothesis) -> list[float] | None:
        """Return 1 for each subword that the model has put inside a pair, if it has placed that."""
        opening, closing = self._tags.get(mark, ("", ""))
        subwords, plain = hypothesis.subwords, set(self._without_tags(hypothesis))
        if not subwords.count(opening) == subwords.count(closing) == 1:
            return None
        inside = range(subwords.index(opening), subwords.index(closing))
        found = [float(at in inside) for at, each in enumerate(subwords) if each in plain]
        return found if any(found) else None

    def to_score(self, draft: Draft) -> dict[str, Pair]:
        """Return the sources and the target whose scores align the pairs of tags, by mark."""
        target, found = tuple(self._without_tags(draft.hypothesis)), dict[str, Pair]()
        for pair in self._pairs if target else ():
            is_placed = self._tagged(pair.opening, draft.hypothesis)
            if not (is_placed or alignment.copied(pair, draft.text)):
                # With a gap in their place, the word after them would become unlikely too.
                inside, [blank] = self._subwords_of(pair.opening), self._model.encode("X")
                others = (*self._plain[: inside.start], *blank, *self._plain[inside.stop :])
                found |= {"": (self._plain, target), pair.opening: (others, target)}
        return found

    def _as_written(self, pair: alignment.Pair, text: str) -> str:
        """Return what a pair holds, with its masked terms as a completed text has them."""
        terms = {ord(m): each.target for m, each in self._spans.items() if each.kind is Kind.TERM}
        if (inside := pair.inside.translate(terms)) == pair.inside:
            return inside
        return found[0] if (found := re.search(re.escape(inside), text, re.IGNORECASE)) else inside

    def written(self, draft: Draft, scores: dict[str, list[float]]) -> str:
        """Return the finished translation. `scores` has the answers to `to_score`."""
        text, evidence = self._completed(draft.text), {}
        if self._pairs:
            subwords = self._without_tags(draft.hypothesis)
            owners = alignment.subwords_at(text, subwords, self._model.tokenizer)
            words = [set[int]().union(*owners[a:b]) for a, b in alignment.word_spans(text)]
            for mark in (pair.opening for pair in self._pairs):
                found = self._tagged(mark, draft.hypothesis)
                if mark in scores:
                    found = [a - b for a, b in zip(scores[""], scores[mark], strict=True)]
                if found:
                    evidence[mark] = [sum(found[n] for n in w) for w in words]
            pairs = [each._replace(inside=self._as_written(each, text)) for each in self._pairs]
            text = alignment.with_pairs(text, pairs, evidence)
        return self._line._replace(spans=self._spans).written(text)
