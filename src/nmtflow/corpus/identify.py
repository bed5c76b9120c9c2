"""Which language a sentence is in, by CLD2, whose model is part of its package."""

from functools import cache

import pycld2

from nmtflow.languages import base_language

# CLD2 often takes a sentence in one of these for a sentence in another.
_ALIKE = ({"bs", "hr", "sr", "sh"}, {"no", "nb", "nn"}, {"id", "ms"}, {"tl", "fil"})


@cache
def _codes() -> dict[str, str]:
    """CLD2's code for each language that it detects, by ours."""
    detected = set(pycld2.DETECTED_LANGUAGES)
    codes = sorted((code for name, code in pycld2.LANGUAGES if name in detected), reverse=True)
    return {base_language(code): code for code in codes}


class Identifier:
    """Recognises one language."""

    def __init__(self, language: str) -> None:
        own = base_language(language)
        self._accepted = next((alike for alike in _ALIKE if own in alike), {own})
        known = [_codes()[code] for code in (own, *sorted(self._accepted)) if code in _codes()]
        self._hint = known[0] if known else None

    @property
    def is_known(self) -> bool:
        return self._hint is not None

    def _verdict(self, text: str, hint: str | None) -> bool | None:
        try:
            reliable, _, found = pycld2.detect(text, isPlainText=True, hintLanguage=hint)
        except pycld2.error:  # It takes some valid characters for invalid UTF-8.
            return None
        codes = {base_language(code) for _, code, _, _ in found if code != "un"}
        return bool(codes & self._accepted) if reliable and codes else None

    def confirms(self, text: str) -> bool:
        return self._verdict(text, None) is True

    def rules_out(self, text: str) -> bool:
        """The text has the benefit of every doubt, since short sentences say little."""
        return self.is_known and self._verdict(text, self._hint) is False
