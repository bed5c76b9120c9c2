"""Identifies a sentence's language with CLD2, whose package includes its model."""

from collections.abc import Iterable, Sequence
from functools import cache

import pycld2

from nmtflow.runtime.languages import base_language

# CLD2 often takes a sentence in one of these for a sentence in another.
_ALIKE = ({"bs", "hr", "sr", "sh"}, {"no", "nb", "nn"}, {"id", "ms"}, {"tl", "fil"})
_base = cache(base_language)


@cache
def _codes() -> dict[str, str]:
    """Return a map from our code to CLD2's, for each language that CLD2 detects."""
    detected = set(pycld2.DETECTED_LANGUAGES)
    codes = sorted((code for name, code in pycld2.LANGUAGES if name in detected), reverse=True)
    return {base_language(code): code for code in codes}


def _detected(text: str, hint: str | None = None) -> list[str]:
    """Return the languages of a text, the main one first, or none if CLD2 is not sure."""
    try:
        reliable, _, found = pycld2.detect(text, isPlainText=True, hintLanguage=hint)
    except pycld2.error:  # It takes some valid characters for invalid UTF-8.
        return []
    return [_base(code) for _, code, _, _ in found if reliable and code != "un"]


class LanguageIdentifier:
    """Checks whether sentences are in one given language."""

    def __init__(self, language: str) -> None:
        own = base_language(language)
        self._accepted = next((alike for alike in _ALIKE if own in alike), {own})
        known = [_codes()[code] for code in (own, *sorted(self._accepted)) if code in _codes()]
        self._hint = known[0] if known else None
        self.is_known = bool(known)

    def is_among(self, languages: Iterable[str]) -> bool:
        return not self._accepted.isdisjoint(languages)

    def confirms(self, text: str) -> bool:
        """Return whether `text` is surely in the language."""
        return self.is_among(_detected(text))

    def other_language(self, text: str) -> str | None:
        """Return the language of `text` if that is surely another one.

        In any doubt the answer is None, since short sentences give little evidence.
        """
        found = _detected(text, self._hint) if self.is_known else []
        return found[0] if found and not self.is_among(found) else None

    def rules_out(self, text: str) -> bool:
        return self.other_language(text) is not None


def directions(
    sources: Iterable[str], targets: Iterable[str], own: Sequence[LanguageIdentifier]
) -> list[int]:
    """Return 1 for each pair that is in this direction, -1 if it is swapped, and 0 in doubt.

    Each language that can be identified must be found, and on one side only.
    """
    needed, found = sum(each.is_known for each in own), []
    for pair in zip(sources, targets, strict=True):
        one, other = (_detected(text)[:1] for text in pair)
        right = own[0].is_among(one) + own[1].is_among(other)
        swapped = own[0].is_among(other) + own[1].is_among(one)
        found.append((right == needed and not swapped) - (swapped == needed and not right))
    return found
