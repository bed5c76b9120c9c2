"""Gives a model each sentence in its usual case, and the translation the case of the source."""

from collections.abc import Callable
from itertools import groupby

import regex

_WORD = regex.compile(r"[\p{Lu}\p{Ll}][\p{Lu}\p{Ll}\p{M}]*")
_WORD_START = regex.compile(r"(?<![\w'’-])\p{Ll}[\w'’-]*")
_AFTER_APOSTROPHE = regex.compile(r"(?<=\w['’])")
_CASELESS = regex.compile(r"(?![ªº])\p{Lo}")
_SMALL_WORD = 4  # A headline may leave words of up to this many letters in lower case.
_DOTTED_I = frozenset({"tr", "az", "crh", "gag"})


def _upper(text: str, language: str) -> str:
    return (text.replace("i", "İ") if language in _DOTTED_I else text).upper()


class Recased:
    """A sentence, and in `text` the same with its words in their usual case.

    A model meets few sentences in capitals or in Title Case, and splits their words into letters.
    """

    def __init__(self, sentence: str, language: str, usual_case: Callable[[str], str]) -> None:
        self.text, self._capitals, self._title_from = sentence, False, 0
        found = _WORD.finditer(sentence)
        words = [w[0] for w in found if not _AFTER_APOSTROPHE.match(sentence, w.start())]
        small = [word for word in words if word[0].islower()]
        if not words or words[0] in small or any(len(word) > _SMALL_WORD for word in small):
            return
        if _CASELESS.search(sentence):  # Its few Latin words are names and acronyms.
            return

        def usual(word: str) -> str:
            dotted = language in _DOTTED_I
            return usual_case(word.replace("İ", "i").replace("I", "ı") if dotted else word)

        if sentence.isupper():
            self._capitals = len(words) > 1 or (len(words[0]) > 1 and not usual(words[0]).isupper())
        else:
            # Names, and nouns in German, have their capitals in any sentence.
            later = [word for word in words[1:] if word.istitle() and len(word) > 1]
            raised = sum(usual(word).islower() for word in later)
            runs = sum(is_title for is_title, _ in groupby(words[1:], str.istitle))
            is_one_name = bool(small) and runs == 1  # As in `I love New York`.
            if raised > len(small) and 3 * raised >= len(later) and not is_one_name:
                self._title_from = _SMALL_WORD if small else 1
        if self._capitals or self._title_from:
            text = _WORD.sub(
                lambda w: usual(w[0]) if self._capitals or w[0].istitle() else w[0], sentence
            )
            self.text = _WORD.sub(lambda w: _upper(w[0][0], language) + w[0][1:], text, count=1)

    def restore(self, translation: str, language: str) -> str:
        """Return the translation, which is in this language, in the case of the source."""

        def raised(word: regex.Match[str]) -> str:
            is_long = len(word[0]) >= self._title_from
            return str(_upper(word[0][0], language) + word[0][1:] if is_long else word[0])

        if self._capitals:
            return _upper(translation, language)
        return str(_WORD_START.sub(raised, translation)) if self._title_from else translation
