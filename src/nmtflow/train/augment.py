"""Varies the training pairs, so that a model meets text as people really write it.

The sampler has each bucket varied anew in each epoch, from the seed alone, so a training still
resumes exactly. Dev is never varied.
"""

from collections import Counter
from collections.abc import Callable
from itertools import accumulate, product
from random import Random

from nmtflow.tokenizers import PLACEHOLDERS, Piece, placeholder_subwords
from nmtflow.tokenizers.vocabulary import Segmenter, Word
from nmtflow.train.corpus import ParallelCorpus

_COMMONEST = 12  # These are articles and prepositions, for which no placeholder would stand.
_LEAST_COUNT, _LEAST_DICE = 3, 0.25
_PAIRS, _MOST_WORDS = 3000, 30

Pair = tuple[list[Word], list[Word]]

_END_MARKS = frozenset(".!?。！？।։።؟۔")
_INSERTED_SHARE = 0.2  # Of the placeholders. The others replace a word and its translation.


class Lexicon:
    """Each source word's translation: the target word that stands in the same pairs most surely."""

    def __init__(self, segmenter: Segmenter, corpus: ParallelCorpus) -> None:
        pairs = (
            [[word.piece.text for word in segmenter.words(side)] for side in pair]
            for pair in corpus.spread(_PAIRS)
        )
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


class Augmenter:
    """Changes at most one thing in a pair, and then splits some of its subwords in two."""

    def __init__(
        self, segmenter: Segmenter, lexicon: Lexicon | None, subword_dropout: float
    ) -> None:
        """With no `lexicon`, it only splits subwords."""
        self._segmenter, self._lexicon, self._dropout = segmenter, lexicon, subword_dropout
        subwords = placeholder_subwords(segmenter.tokenizer)
        self._placeholders = [
            Word(Piece(text, True, True), [subword])
            for text, subword in zip(PLACEHOLDERS, subwords, strict=True)
        ]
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
        limits = list(accumulate(share for _, share in self._CHANGES))
        for row in range(len(sources)) if self._lexicon else ():
            if (drawn := random.random()) < limits[-1] and sources[row] and targets[row]:
                change = self._CHANGES[sum(drawn >= limit for limit in limits)][0]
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
