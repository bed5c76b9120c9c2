"""Identifies a sentence's language with CLD2, whose package includes its model."""

from functools import cache

import pycld2

from nmtflow.runtime.languages import base_language

# CLD2 often takes a sentence in one of these for a sentence in another.
_ALIKE = ({"bs", "hr", "sr", "sh"}, {"no", "nb", "nn"}, {"id", "ms"}, {"tl", "fil"})


@cache
def _codes() -> dict[str, str]:
    """Return a map from our code to CLD2's, for each language that CLD2 detects."""
    detected = set(pycld2.DETECTED_LANGUAGES)
    codes = sorted((code for name, code in pycld2.LANGUAGES if name in detected), reverse=True)
    return {base_language(code): code for code in codes}


class LanguageIdentifier:
    """Checks whether sentences are in one given language."""

    def __init__(self, language: str) -> None:
        own = base_language(language)
        self._accepted = next((alike for alike in _ALIKE if own in alike), {own})
        known = [_codes()[code] for code in (own, *sorted(self._accepted)) if code in _codes()]
        self._hint = known[0] if known else None
        self.is_known = bool(known)

    def _verdict(self, text: str, hint: str | None) -> bool | None:
        """Return whether `text` is in the language, or None if CLD2 is not sure."""
        try:
            reliable, _, found = pycld2.detect(text, isPlainText=True, hintLanguage=hint)
        except pycld2.error:  # It takes some valid characters for invalid UTF-8.
            return None
        codes = {base_language(code) for _, code, _, _ in found if code != "un"}
        return bool(codes & self._accepted) if reliable and codes else None

    def confirms(self, text: str) -> bool:
        """Return whether `text` is surely in the language."""
        return self._verdict(text, None) is True

    def rules_out(self, text: str) -> bool:
        """Return whether `text` is surely in another language.

        In any doubt the answer is False, since short sentences give little evidence.
        """
        return self.is_known and self._verdict(text, self._hint) is False
