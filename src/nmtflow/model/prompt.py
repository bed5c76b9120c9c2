"""Asks a language model for a translation, in the same tokens when it trains and translates.

A model folder's `Template.prompt` is a whole conversation, as its chat template has written it. It
has the fields `{text}`, `{terms}` and `{translation}`, and `{source_N}` and `{target_N}` for shots.
"""

import json
import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import cycle, islice, takewhile
from pathlib import Path
from zipfile import ZipFile

import numpy as np

from nmtflow.data.words import HAN_AND_KANA
from nmtflow.model.layout import Template
from nmtflow.tokenizers import published

Pair = Sequence[str]

TRANSLATION = "{translation}"
# A word's first letters stand for its inflected forms too.
_FEATURE = re.compile(rf"[{HAN_AND_KANA}]|\w{{1,5}}")


def filled(template: str, values: Mapping[str, str]) -> str:
    """Return a template with these fields replaced. Braces in the values are only text."""
    return re.sub(r"\{(\w+)\}", lambda field: values.get(field[1], field[0]), template)


def _features(text: str) -> list[str]:
    return sorted(set(_FEATURE.findall(text.lower())))


class Shots:
    """Finds the pairs whose sources share the most rare words with a text."""

    def __init__(self, pairs: Sequence[Pair]) -> None:
        self._pairs, places = pairs, defaultdict(list)
        for number, (source, _) in enumerate(pairs):
            for feature in _features(source):
                places[feature].append(number)
        self._places = {feature: np.array(each) for feature, each in places.items()}
        self._norms = np.sqrt(1 + self._overlaps(places))

    def _overlaps(self, features: Iterable[str]) -> np.ndarray:
        sums = np.zeros(len(self._pairs))
        for places in (self._places[each] for each in features if each in self._places):
            sums[places] += math.log(1 + len(sums) / len(places)) ** 2
        return sums

    def like(self, text: str, count: int) -> list[Pair]:
        """Return so many pairs, the most similar last. The text's own pair would give it away."""
        scores = self._overlaps(_features(text)) / self._norms
        near = np.flatnonzero(scores >= np.sort(scores)[-count - 1 :][0])
        best = [self._pairs[n] for n in near[np.argsort(-scores[near], kind="stable")][: count + 1]]
        others = [pair for pair in best if pair[0] != text] or [("", "")]
        return list(islice(cycle(others), count))[::-1]


class Prompter:
    def __init__(self, archive: Path, template: Template) -> None:
        """`archive` is the model's tokenizer, which also holds the pairs that may be shots."""
        with ZipFile(archive) as packed:
            self.splitter = published.LanguageModelSplitter(packed.read(published.JSON))
            self._shots = Shots(json.loads(packed.read(published.SHOTS)))
        asked, _, self.end = template.prompt.rpartition(TRANSLATION)
        self._count = template.shots
        # A space belongs to the token after it.
        self._asked, self._space = asked.removesuffix(" "), " " * asked.endswith(" ")
        self._marked = self.splitter.with_controls(self._asked)
        before = self._marked.replace("{terms}", "")
        ways = [self.splitter.tokens(re.sub(r"\{\w+\}", each, before)) for each in "a1"]
        same = takewhile(lambda both: both[0] == both[1], zip(*ways, strict=False))
        self.fixed = [token for token, _ in same][:-1]
        """The tokens with which every prompt without terms starts."""

    def _values(self, text: str, terms: Iterable[Pair] = ()) -> dict[str, str]:
        listed = "; ".join(dict.fromkeys(map(" = ".join, terms)))
        values = {"text": text, "terms": listed and f"Use these terms: {listed}\n"}
        for number, pair in enumerate(self._shots.like(text, self._count) if self._count else ()):
            values |= {f"source_{number + 1}": pair[0], f"target_{number + 1}": pair[1]}
        return {name: published.as_text(value) for name, value in values.items()}

    def shown(self, text: str) -> str:
        """Return the prompt for a text, for a person to read."""
        return filled(self._asked, self._values(text))

    def prompt(self, text: str, terms: Iterable[Pair] = ()) -> list[str]:
        return self.splitter.tokens(filled(self._marked, self._values(text, terms)))

    def example(self, text: str, translation: str) -> tuple[list[str], list[str]]:
        """Return the tokens of the prompt, and those of the answer with its end."""
        asked = filled(self._marked, self._values(text))
        answer = self._space + published.as_text(translation)
        prompt, whole = self.splitter.tokens(asked), self.splitter.tokens(asked + answer)
        # By itself, the answer might get a space before it that it lacks in its place.
        own = whole[len(prompt) :] if whole[: len(prompt)] == prompt else None
        return prompt, [*(own or self.splitter.tokens(answer)), self.end]
