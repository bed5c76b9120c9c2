"""Wraps Moses' tokenizer, as sacremoses implements it."""

from sacremoses import MosesTokenizer, NonbreakingPrefixes

from nmtflow.runtime import console
from nmtflow.runtime.languages import base_language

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


class WordTokenizer(MosesTokenizer):  # type: ignore[misc]
    """Splits the lines of one language into words and punctuation, by Moses' rules.

    `tokenize(line)` returns the line's tokens, with Moses' escapes for `&|<>'"[]`. The sets of
    letters are built only once here: sacremoses rebuilds these sets of thousands of letters for
    each token that ends in a dot.
    """

    def __init__(self, language: str) -> None:
        self.language = _rules_for(language)
        super().__init__(self.language)
        self.lower_case = frozenset(self.IsLower)
        self._alphabetic = frozenset(self.IsAlpha)
        self.NONBREAKING_PREFIXES: frozenset[str] = frozenset(self.NONBREAKING_PREFIXES)

    def islower(self, text: str) -> bool:
        return self.lower_case.issuperset(text)

    def isanyalpha(self, text: str) -> bool:
        return not self._alphabetic.isdisjoint(text)

    def letters(self) -> set[str]:
        """Return the characters that every rule takes for a letter."""
        return set(self.IsAlpha).intersection(self.IsAlnum).difference(self.IsN)
