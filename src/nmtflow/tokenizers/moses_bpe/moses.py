"""This module wraps Moses' tokenizer, as sacremoses implements it."""

from sacremoses import MosesTokenizer, NonbreakingPrefixes

from nmtflow import console
from nmtflow.languages import base_language

_CODES: dict[str, str] = NonbreakingPrefixes().available_langs
# These have letters of their own in sacremoses, though no list of abbreviations.
LANGUAGES_WITH_RULES = frozenset(_CODES.values()) | {"ja", "ko"}


def _rules_for(language: str) -> str:
    base = base_language(language)
    return _CODES.get(base, base)


def warn_of_missing_rules(languages: list[str]) -> None:
    """Warn about each language for which the tokenizer has no rules of its own."""
    for language in languages:
        if _rules_for(language) not in LANGUAGES_WITH_RULES:
            console.warn(
                f"the Moses tokenizer has no rules for `{language}`. It gets the general ones, "
                "with English's abbreviations (Mr., No.). If that is a surprise, check `source` "
                "and `target`."
            )


class _Moses(MosesTokenizer):  # type: ignore[misc]
    """This is sacremoses' tokenizer with its sets of letters built only once.

    sacremoses rebuilds these sets of thousands of letters for each token that ends in a dot.
    """

    def __init__(self, language: str) -> None:
        super().__init__(language)
        self.lower_case = frozenset(self.IsLower)
        self._letters = frozenset(self.IsAlpha)
        self.NONBREAKING_PREFIXES: frozenset[str] = frozenset(self.NONBREAKING_PREFIXES)

    def islower(self, text: str) -> bool:
        return self.lower_case.issuperset(text)

    def isanyalpha(self, text: str) -> bool:
        return not self._letters.isdisjoint(text)


class WordTokenizer:
    """This splits the lines of one language into words and punctuation, by Moses' rules."""

    def __init__(self, language: str) -> None:
        self.language = _rules_for(language)
        self._moses = _Moses(self.language)
        self.lower_case = self._moses.lower_case
        self.abbreviations = self._moses.NONBREAKING_PREFIXES

    def letters(self) -> set[str]:
        """Return the characters that every rule takes for a letter."""
        return (
            set(self._moses.IsAlpha).intersection(self._moses.IsAlnum).difference(self._moses.IsN)
        )

    def tokenize(self, line: str) -> list[str]:
        """Return the line's tokens, with Moses' escapes for `&|<>'"[]`."""
        tokens: list[str] = self._moses.tokenize(line)
        return tokens
