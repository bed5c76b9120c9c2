"""Varies the training pairs, so that a model meets text as people really write it.

The sampler has each bucket varied anew in each epoch, from the seed alone, so a training still
resumes exactly. Dev is never varied.
"""

import html
import re
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from itertools import accumulate, groupby, product
from operator import itemgetter
from random import Random
from typing import NamedTuple

from nmtflow.data.spans import Kind, Span, find_spans
from nmtflow.tokenizers import MARKS, PLACEHOLDERS, TAG_MARKS, TERM_MARKS, Piece, mark_subwords
from nmtflow.tokenizers.vocabulary import Segmenter, Word
from nmtflow.train.corpus import ParallelCorpus

_COMMONEST = 12  # These are articles and prepositions, for which no placeholder would stand.
_LEAST_COUNT, _LEAST_DICE = 3, 0.25
_PAIRS, _MOST_WORDS = 3000, 30

Pair = tuple[list[Word], list[Word]]

_END_MARKS = frozenset(".!?。！？।։።؟۔")
_INSERTED_SHARE = 0.2  # Of the placeholders. The others replace a word and its translation.
_SWAPPED_SHARE = 0.5  # Of the terms. A model ignores an annotation that it could have guessed.
_ENDINGS, _SHORTEST_STEM = 8, 4
_MAY_HAVE_CODES = re.compile(rb"[%{$\\]|<(?!0x)|&lt;|: ?/ ?/")


class Lexicon:
    """Each source word's translation: the target word that stands in the same pairs most surely."""

    def __init__(self, segmenter: Segmenter, corpus: ParallelCorpus) -> None:
        sample = [list(map(segmenter.words, pair)) for pair in corpus.spread(_PAIRS)]
        pairs = ([[word.piece.text for word in side] for side in pair] for pair in sample)
        sources: Counter[str] = Counter()
        targets: Counter[str] = Counter()
        together: Counter[tuple[str, str]] = Counter()
        for pair in (each for each in pairs if max(map(len, each)) <= _MOST_WORDS):
            source, target = (sorted(set(filter(str.isalnum, side))) for side in pair)
            sources.update(source)
            targets.update(target)
            together.update(product(source, target))
        common = {word for side in (sources, targets) for word, _ in side.most_common(_COMMONEST)}
        scored = (
            (2 * count / (sources[source] + targets[target]), source, target)
            for (source, target), count in together.items()
            if count >= _LEAST_COUNT and not {source, target} & common
        )
        self._translations = {s: t for dice, s, t in sorted(scored) if dice >= _LEAST_DICE}
        marked = segmenter.tokenizer.marked
        whole = (
            {
                word.piece.text: word
                for pair in sample
                for word in pair[side]
                if word.piece.text.isalpha()
                and marked(word.piece) == marked(Piece(word.piece.text, True, True))
            }
            for side in (0, 1)
        )
        self.sources, self._targets = list(next(whole).values()), next(whole)
        # Without a lemmatizer, a word's base form is the word that it has without a common ending.
        endings = Counter(w[-n:] for w in self._targets for n in (1, 2, 3) if self._has_base(w, n))
        self._endings = [ending for ending, _ in endings.most_common(_ENDINGS)]
        self.by_ending = defaultdict[str, list[Word]](list)
        for word in self._targets.values():
            self.by_ending[self.ending(word)].append(word)

    def _has_base(self, text: str, letters: int) -> bool:
        return len(text) - letters >= _SHORTEST_STEM and text[:-letters] in self._targets

    def ending(self, word: Word) -> str:
        text = word.piece.text
        return next(
            (e for e in self._endings if text.endswith(e) and self._has_base(text, len(e))), ""
        )

    def base(self, word: Word) -> Word:
        ending = self.ending(word)
        return self._targets[word.piece.text.removesuffix(ending)] if ending else word

    def aligned(self, source: list[str], target: list[str]) -> list[tuple[int, int]]:
        """Return the places of the words that stand once on each side, translated or unchanged."""
        found = {}
        for at, word in enumerate(source):
            is_name_or_number = word.isalnum() and not word.islower()
            translation = self._translations.get(word, word if is_name_or_number else None)
            if translation and source.count(word) == 1 and target.count(translation) == 1:
                found[target.index(translation)] = at
        return [(at, place) for place, at in found.items()]


def _misspelt(text: str, random: Random) -> str:
    """Return the word with a letter left out, doubled, swapped with the next, or replaced."""
    at = random.randrange(1, len(text) - 1)
    left, letter, following, rest = text[:at], text[at], text[at + 1], text[at + 2 :]
    middle = ("", letter * 2, None, random.choice(text[1:]))[random.randrange(4)]
    return left + (following + letter if middle is None else middle + following) + rest


class _Spelt(NamedTuple):
    """One side of a pair as text."""

    text: str
    owners: list[int | None]
    """The index of the word that each character is from."""
    spans: list[Span]
    names: list[tuple[str, int, Kind]]
    """What each span is known by on both sides: its text, its count so far, and its kind."""


def _spelt(words: list[Word]) -> _Spelt:
    """Moses puts spaces around every sign, so only those between two words are kept."""
    text, owners = "", list[int | None]()
    for number, ((own, starts, ends), _) in enumerate(words):
        own = html.unescape(own) if ends else own
        is_apart = number and words[number - 1].piece.ends and (text[-1:] + own[:1]).isalnum()
        gap = int(bool(starts or is_apart))
        text += " " * gap + own
        owners += [None] * gap + [number] * len(own)
    spans = find_spans(text)
    texts = [text[each.start : each.end] for each in spans]
    names = [(each, texts[:n].count(each), spans[n].kind) for n, each in enumerate(texts)]
    return _Spelt(text, owners, spans, names)


class Augmenter:
    """Changes at most one thing in a pair, and then splits some of its subwords in two."""

    def __init__(
        self,
        segmenter: Segmenter,
        lexicon: Lexicon | None,
        subword_dropout: float,
        marks: str = MARKS,
    ) -> None:
        """With no `lexicon`, it only splits subwords. `marks` are those that the model has."""
        self._segmenter, self._lexicon, self._dropout = segmenter, lexicon, subword_dropout
        self._marks = {
            mark: Word(Piece(mark, True, True), [subword])
            for mark, subword in zip(marks, mark_subwords(segmenter.tokenizer, marks), strict=True)
        }
        self._placeholders = [self._marks[each] for each in PLACEHOLDERS if each in marks]
        self._has_spans = marks == MARKS
        self._halves: dict[bytes, list[bytes]] = {}

    def _respelt(self, word: Word, change: Callable[[str], str]) -> Word:
        """Return a changed word, unless it is an escape or a byte, or would be unknown."""
        piece = word.piece._replace(text=change(word.piece.text))
        if piece == word.piece or {*word.piece.text} & {*"&<"}:
            return word
        subwords = self._segmenter.segment(piece)
        return Word(piece, subwords) if self._segmenter.knows(subwords) else word

    def _capitals(self, pair: Pair, random: Random) -> Pair:
        source, target = ([self._respelt(word, str.upper) for word in side] for side in pair)
        return source, target

    def _title_case(self, pair: Pair, random: Random) -> Pair:
        return [self._respelt(word, str.capitalize) for word in pair[0]], pair[1]

    def _one_word(self, pair: Pair, random: Random, change: Callable[[str], str]) -> Pair:
        source = list(pair[0])
        texts = enumerate(word.piece.text for word in source)
        if places := [at for at, text in texts if len(text) > 3 and text[0].isalpha()]:
            at = random.choice(places)
            source[at] = self._respelt(source[at], change)
        return source, pair[1]

    def _other_case(self, pair: Pair, random: Random) -> Pair:
        return self._one_word(pair, random, lambda t: t.capitalize() if t.islower() else t.lower())

    def _typo(self, pair: Pair, random: Random) -> Pair:
        return self._one_word(pair, random, lambda text: _misspelt(text, random))

    def _no_end_mark(self, pair: Pair, random: Random) -> Pair:
        def ends_in_one(side: list[Word]) -> bool:
            whole = len(side) > 1 and self._is_closed(side[-2])
            return whole and side[-1].piece.text in _END_MARKS

        return (pair[0][:-1], pair[1][:-1]) if all(map(ends_in_one, pair)) else pair

    def _is_closed(self, word: Word) -> bool:
        """Whether a line may end after this word, unlike after `Mr@@` in `Mr@@ .`."""
        marked = self._segmenter.tokenizer.marked
        return marked(word.piece) == marked(word.piece._replace(ends=True))

    def _aligned(self, pair: Pair) -> list[tuple[int, int]]:
        assert self._lexicon
        places = self._lexicon.aligned(*([word.piece.text for word in side] for side in pair))
        return [(s, t) for s, t in places if self._is_closed(pair[0][s])]

    def _with_placeholders(self, pair: Pair, random: Random) -> Pair:
        source, target = map(list, pair)
        aligned = self._aligned(pair)
        placeholders = random.sample(self._placeholders, random.choice((1, 1, 2, 3)))
        if not aligned or random.random() < _INSERTED_SHARE:
            at_start = random.random() < 0.5
            for side in (source, target):
                end = len(side) - (side[-1].piece.text in _END_MARKS)
                side.insert(0 if at_start else end, placeholders[0])
            return source, target
        random.shuffle(aligned)
        for (s, t), placeholder in zip(aligned, placeholders, strict=False):
            source[s] = target[t] = placeholder
        return source, target

    def _single_word(self, pair: Pair, random: Random) -> Pair:
        if not (aligned := self._aligned(pair)):
            return pair
        s, t = random.choice(aligned)
        return [pair[0][s]], [pair[1][t]]

    def _phrases(self, pair: Pair, random: Random, most: int, longest: int) -> list[list[range]]:
        """Return up to `most` separate runs of source words, each with its translation."""
        links, found = sorted(self._aligned(pair)), list[list[range]]()
        for first in random.sample(range(len(links)), min(most, len(links))):
            own = links[first : first + random.randint(1, longest)]
            runs = [range(min(side), max(side) + 1) for side in zip(*own, strict=True)]
            has_others = sum(s in runs[0] or t in runs[1] for s, t in links) > len(own)
            if has_others or max(map(len, runs)) > min(2 * len(own), min(map(len, runs)) + 1):
                runs = [range(at, at + 1) for at in own[0]]
            if all({*a}.isdisjoint(b) for other in found for a, b in zip(runs, other, strict=True)):
                found.append(runs)
        return found

    def _with_tags(self, pair: Pair, random: Random) -> Pair:
        phrases = self._phrases(pair, random, random.choice((1, 1, 2, 3)), longest=3)
        sides = [[[word] for word in side] for side in pair]
        for phrase, (opening, closing) in zip(phrases, random.sample(TAG_MARKS, 3), strict=False):
            for side, places in zip(sides, phrase, strict=True):
                side[places[0]].insert(0, self._marks[opening])
                side[places[-1]].append(self._marks[closing])
        source, target = ([word for words in side for word in words] for side in sides)
        return source, target

    def _with_terms(self, pair: Pair, random: Random) -> Pair:
        lexicon = self._lexicon
        assert lexicon
        source, target = [[word] for word in pair[0]], list(pair[1])
        first, middle, last = (self._marks[each] for each in TERM_MARKS)
        for own, theirs in self._phrases(pair, random, random.choice((1, 2)), longest=2):
            for at in theirs if random.random() < _SWAPPED_SHARE else ():
                ending = lexicon.ending(target[at])
                target[at] = random.choice(lexicon.by_ending[ending] or [target[at]])
                if not ending and lexicon.sources and random.random() < 0.5:
                    source[own[0]] = [random.choice(lexicon.sources)]
            source[own[0]].insert(0, first)
            source[own[-1]] += [middle, *(lexicon.base(target[at]) for at in theirs), last]
        return [word for words in source for word in words], target

    def _replaced(self, words: list[Word], side: _Spelt, marks: dict[int, str]) -> list[Word]:
        """Return the words with these marks, or with nothing, in the place of some spans."""
        owners, found = list(side.owners), []
        for number in marks:
            _, start, end, _ = side.spans[number]
            owners[start:end] = [~number] * (end - start)
        for owner, run in groupby(zip(owners, side.text, strict=True), itemgetter(0)):
            text = "".join(character for _, character in run)
            if owner is not None and owner < 0:
                found += [self._marks[each] for each in marks[~owner]]
            elif owner is not None and len(text) == side.owners.count(owner):
                found.append(words[owner])
            elif owner is not None:  # As the full stop of `</b>.`, which was one word with `>`.
                piece = words[owner].piece._replace(text=text)
                found.append(Word(piece, self._segmenter.segment(piece)))
        return found

    def _with_own_codes(self, pair: Pair, random: Random) -> Pair:
        """Show the corpus's own codes and tags as a translator will show them."""
        sides = list(map(_spelt, pair))
        shared = [name for name in sides[0].names if name in sides[1].names]
        codes, tags = iter(random.sample(PLACEHOLDERS, 4)), iter(random.sample(TAG_MARKS, 3))
        given: dict[tuple[str, int, Kind], Sequence[str]] = {}
        for name in shared:
            given[name] = next({Kind.CODE: codes, Kind.OPEN: tags}.get(name[2], iter("")), "")
        found = []
        for words, side in zip(pair, sides, strict=True):
            # A code that only one side has may be text there. Such a tag is not.
            marks = {n: "" for n, (_, _, kind) in enumerate(side.names) if kind is not Kind.CODE}
            for number, (name, span) in enumerate(zip(side.names, side.spans, strict=True)):
                marks |= zip((number, span.partner or 0), given.get(name, ""), strict=False)
            found.append(self._replaced(words, side, marks) if marks else words)
        return (found[0], found[1]) if all(found) else pair

    _CHANGES = (
        (_no_end_mark, 0.05),
        (_with_placeholders, 0.04),
        (_typo, 0.03),
        (_other_case, 0.02),
        (_single_word, 0.02),
        (_title_case, 0.005),
        (_capitals, 0.002),
    )
    """Each change, with the share of the pairs that get it."""
    _SPANS = ((_with_tags, 0.04), (_with_terms, 0.08))

    def _split(self, line: bytes, random: Random) -> bytes:
        subwords = line.split(b" ")
        for at, subword in enumerate(subwords):
            if random.random() < self._dropout:
                if subword not in self._halves:
                    ways = self._segmenter.halves(subword.decode())
                    self._halves[subword] = [" ".join(way).encode() for way in ways]
                subwords[at] = random.choice(self._halves[subword] or [subword])
        return b" ".join(subwords)

    def __call__(
        self, sources: list[bytes], targets: list[bytes], seed: int
    ) -> tuple[list[bytes], list[bytes]]:
        """Return the lines as this seed varies them."""
        random, sources, targets = Random(seed), list(sources), list(targets)
        changes, shares = zip(*self._CHANGES, *self._SPANS * self._has_spans, strict=True)
        limits = list(accumulate(shares))
        for row in range(len(sources)) if self._lexicon else ():
            has_codes = self._has_spans and _MAY_HAVE_CODES.search(sources[row])
            if (
                ((drawn := random.random()) < limits[-1] or has_codes)
                and sources[row]
                and targets[row]
            ):
                change = Augmenter._with_own_codes if has_codes else changes[bisect(limits, drawn)]
                source, target = (
                    self._segmenter.words(side[row].decode().split(" "))
                    for side in (sources, targets)
                )
                sources[row], targets[row] = (
                    " ".join(subword for word in side for subword in word.subwords).encode()
                    for side in change(self, (source, target), random)
                )
        if self._dropout:
            sources, targets = ([self._split(x, random) for x in s] for s in (sources, targets))
        return sources, targets
