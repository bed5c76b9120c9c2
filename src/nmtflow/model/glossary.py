"""Reads the user's glossary, and finds its terms in a sentence, however they are inflected."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import regex
import Stemmer

from nmtflow.config.search import Terms
from nmtflow.data.normalize import normalize
from nmtflow.runtime.errors import NoCorpus, UserError
from nmtflow.runtime.languages import base_language

# In these scripts, a word may start and end at any character.
_UNSPACED = r"\p{Line_Break=Ideographic}\p{Line_Break=Complex_Context}\p{Hangul}"
WORD = regex.compile(rf"[{_UNSPACED}]\p{{M}}*|(?:(?![{_UNSPACED}])[\p{{L}}\p{{N}}\p{{M}}])+")
_TOKEN = regex.compile(rf"{WORD.pattern}|[^\s-]")
_KEY_LETTERS, _LONGEST_ENDING = 3, 5
# In these languages a stem may be a letter longer than the base form, as `kausta` is for `kaust`.
_WITH_CASES = frozenset({"cs", "et", "eu", "fi", "hu", "lt", "pl", "ru", "sr", "tr"})


def read_glossary(path: Path, source: str, target: str) -> Terms:
    """Return the terms of any file that a corpus may be, or of a TBX."""
    from nmtflow.data import lines  # Arrow is slow to import.
    from nmtflow.data.archives import File
    from nmtflow.data.block import NO_PAIR
    from nmtflow.data.names import Languages
    from nmtflow.data.options import ReadOptions
    from nmtflow.data.read.formats import read_files

    if not path.is_file():
        raise UserError(f"the glossary {path} is not a file.\nCheck its path.")
    try:
        blocks = list(read_files([File(path)], ReadOptions(), Languages(source, target)))
    except NoCorpus:  # Its advice names keys that only a corpus has.
        raise UserError(
            f"cannot find `{source}` and `{target}` in the glossary {path}.\n"
            f"In a table, name the two columns `{source}` and `{target}` in its first row."
        ) from None
    terms = []
    for block in blocks:
        unfit = lines.invalid(block.source) | lines.invalid(block.target)
        sides = (lines.to_strings(each, "replace") for each in (block.source, block.target))
        for line, reason, is_unfit, *pair in zip(
            block.line, block.drop_reason, unfit, *sides, strict=True
        ):
            if is_unfit or (reason and reason not in NO_PAIR):
                raise UserError(
                    f"line {line:,} of the glossary {path} cannot be read.\n"
                    "Save it as UTF-8, with a term and its translation on each line."
                )
            if not reason and all(term := (normalize(pair[0]), normalize(pair[1]))):
                terms.append(term)
    if not terms:
        raise UserError(f"the glossary {path} has no term with a translation.\nCheck its columns.")
    return tuple(terms)


@cache
def _stemmer(language: str) -> Callable[[str], str] | None:
    try:
        return lru_cache(100_000)(Stemmer.Stemmer(language).stemWord)
    except KeyError:
        return None


def _is_form(word: str, base: str, language: str) -> bool:
    """Return whether a word is an inflected form of `base`. Both are in lower case.

    A stemmer alone would take `operator` for `operation`, and the spelling alone `card` for `car`.
    """
    start = base[: max(_KEY_LETTERS, len(base) - 1 - (len(base) > 6))]
    if word == base or not word.startswith(start) or len(word) > len(base) + _LONGEST_ENDING:
        return word == base
    if stem := _stemmer(language):
        is_longer = language in _WITH_CASES and len(base) > 4 and stem(word)[:-1] == base
        return is_longer or (len(base) >= _KEY_LETTERS and stem(word) in (stem(base), base))
    return len(base) > 4 and len(word) <= len(base) + 3


class Term(NamedTuple):
    start: int
    end: int
    target: str


class Glossary:
    def __init__(self, terms: Iterable[tuple[str, str]], source: str, target: str) -> None:
        self._source, self._target = base_language(source), base_language(target)
        self._by_start = defaultdict[str, list[tuple[list[str], str]]](list)
        for term, translation in terms:
            if words := _TOKEN.findall(term):
                self._by_start[words[0].lower()[:_KEY_LETTERS]].append((words, translation))

    def _fit(self, words: list[str], term: list[str]) -> tuple[int, int, bool] | None:
        """Return how well the words are the term: a longer one is better, and then a closer one."""
        if len(words) < len(term):
            return None
        same = 0
        for word, base in zip(words, term, strict=True):
            if base.isupper() and not word.startswith(base):  # `IT` is not `it`.
                return None
            if not _is_form(word.lower(), base.lower(), self._source):
                return None
            same += word.lower() == base.lower()
        return len(term), same, words == term

    def find(self, sentence: str) -> Iterator[Term]:
        """Yield the terms of a sentence in their order. Of two that overlap, the longer counts."""
        tokens = list(_TOKEN.finditer(sentence)) if self._by_start else []
        words, found = [token[0] for token in tokens], []
        for at, word in enumerate(words):
            for term, target in self._by_start.get(word.lower()[:_KEY_LETTERS], ()):
                if fit := self._fit(words[at : at + len(term)], term):
                    found.append((fit, range(at, at + len(term)), target))
        taken, terms = set[int](), []
        for _, places, target in sorted(found, key=lambda each: each[0], reverse=True):
            if taken.isdisjoint(places):
                taken.update(places)
                terms.append(Term(tokens[places[0]].start(), tokens[places[-1]].end(), target))
        yield from sorted(terms)

    def is_used(self, target: str, translation: str) -> bool:
        """Return whether a translation has a term: as it is, inflected, or in a compound."""
        term, words = (_TOKEN.findall(each.casefold()) for each in (target, translation))

        def has(word: str, base: str) -> bool:
            return (len(base) > 3 and base in word) or _is_form(word, base, self._target)

        is_one_word = len(term) > 1 and any("".join(term) in word for word in words)
        runs = (words[at : at + len(term)] for at in range(len(words) - len(term) + 1))
        return is_one_word or any(all(map(has, run, term)) for run in runs)

    def count(self, pairs: Iterable[tuple[str, str]]) -> tuple[int, int]:
        """Return how many terms some sources have, and how many of them the translations use."""
        used = [self.is_used(each.target, out) for line, out in pairs for each in self.find(line)]
        return len(used), sum(used)
