"""Finds what is wrong with a translation as a whole, from the two texts alone."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import regex

from nmtflow.data.identify import LanguageIdentifier
from nmtflow.model.sentences import sentence_starts

_WITHOUT_SPACES = regex.compile(r"[\p{Line_Break=Ideographic}\p{Line_Break=Complex_Context}]")
# Words three times over, or a part of a word four times, which is more than in "hahaha".
_THRICE = re.compile(r"(?=\W{0,3}[^\W\d_])(\D{2,60}?)(?:(?<= )\1{2,}|\1{3,})", re.I)
_WORDS_TWICE = re.compile(r"(?<!\S)(\D{1,60}? )\1+", re.IGNORECASE)

_WORD = regex.compile(r"\p{L}[\p{L}\p{M}]*")
_SYLLABLES = regex.compile(
    r"[\p{Han}\p{Hangul}\p{Hiragana}\p{Katakana}\p{Ethiopic}\p{Cherokee}"
    r"\p{Canadian_Aboriginal}\p{Yi}\p{Vai}]"
)
_VOWEL_SIGNS = regex.compile(r"\p{M}")
_HAN = regex.compile(r"\p{Han}")
# The least share of its source's length that a translation has, by the least length of that source.
_LEAST_SHARE = ((150, 0.6), (25, 0.45), (0, 0.01))
_INNER_END = regex.compile(r"\p{Sentence_Terminal}.")
_FEWEST_WORDS_OF_A_COPY = 3


class Flag(NamedTuple):
    kind: str
    reason: str
    mark: str = ""
    """The span that it is about, if any."""

    def __str__(self) -> str:
        return f"{self.kind}: {self.reason}"


COPY = Flag("copy", "it repeats the source")


def without_loops(translation: str, source: str) -> str:
    """Return the translation with each repeated part once, unless the source repeats one too."""
    text = f"{translation} "
    is_one_word = " " not in source and not _WITHOUT_SPACES.search(source)
    for loop in (_THRICE, _WORDS_TWICE) if is_one_word else (_THRICE,):
        if (found := list(loop.finditer(text))) and not _THRICE.search(f"{source} "):
            last = found[-1]
            # The length limit cuts a loop anywhere.
            if last[1].lower().startswith(text[last.end() :].strip().lower()):
                text = text[: last.end()]
            text = loop.sub(r"\1", text)
    return text.strip() if text != f"{translation} " else translation


def length(text: str) -> int:
    """Return about how many letters the text would have if it were written in an alphabet."""
    letters = sum(map(str.isalnum, text))
    if text.isascii():
        return letters
    return letters + sum(len(each.findall(text)) for each in (_SYLLABLES, _HAN, _VOWEL_SIGNS))


class Checks:
    """Checks translations from one language into another."""

    def __init__(self, source: str, target: str) -> None:
        self._source, self._target = source, target
        self._identifier = LanguageIdentifier(target)

    def _omits(self, source: str, translation: str) -> bool:
        share = length(translation) / (whole := max(1, length(source)))
        if share < next(least for size, least in _LEAST_SHARE if whole >= size):
            return True
        if not _INNER_END.search(source):
            return False
        sentences = len(sentence_starts(translation, self._target))
        return sentences < len(sentence_starts(source, self._source))

    def _copies(self, source: str, translation: str) -> bool:
        words = _WORD.findall(source)
        # Names and titles are often the same in both languages.
        is_prose = len(words) >= _FEWEST_WORDS_OF_A_COPY and not all(w[0].isupper() for w in words)
        kept = set(_WORD.findall(translation.lower())) if is_prose else set()
        return sum(word.lower() in kept for word in words) > 0.9 * len(words)

    def _is_foreign(self, source: str, translation: str) -> bool:
        """Names and other words that are taken from the source say nothing of the language."""
        if not self._identifier.rules_out(translation):
            return False
        taken = {*_WORD.findall(source)}
        own = (word for word in _WORD.findall(translation) if word not in taken)
        return self._identifier.rules_out(" ".join(own))

    def flags(self, source: str, translation: str) -> Iterator[Flag]:
        if self._omits(source, translation):
            yield Flag("omission", "a part of the source seems to be missing")
        if without_loops(translation, source) != translation:
            yield Flag("loop", "it repeats itself")
        if self._source != self._target and self._copies(source, translation):
            yield COPY
        elif self._is_foreign(source, translation):
            yield Flag("language", f"it is not in the language `{self._target}`")
