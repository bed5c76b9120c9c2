"""Finds words that translate each other, well enough to replace both with one placeholder."""

from collections import Counter
from itertools import product

from nmtflow.tokenizers.vocabulary import Segmenter
from nmtflow.train.corpus import ParallelCorpus

_COMMONEST = 12  # These are articles and prepositions, for which no placeholder would stand.
_LEAST_COUNT, _LEAST_DICE = 3, 0.25
_PAIRS, _MOST_WORDS = 3000, 30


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
