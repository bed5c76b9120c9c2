"""Finds a sentence's numbers in its translation, and writes each as the target language does."""

import re
from contextlib import suppress
from decimal import Decimal
from functools import cache
from typing import Any

import regex

from nmtflow.runtime.languages import base_language

_CLOCK = r"\d{1,2}(?::\d\d){1,2}|\d{1,2}(?:\.\d\d)?(?=\ ?[ap]\.?m\b)"
_DATE = r"\d{4}-\d\d-\d\d|\d{1,2}[./]\d{1,2}[./]\d{4}"
NUMBER = regex.compile(
    rf"""(?P<sign>(?:(?<![^\s(])[-−])?)(?<![\p{{Latin}}\d]|\d[.,])(?P<digits>
        (?P<moment>{_CLOCK}|{_DATE})(?!\d)
        | \d{{1,3}}(?:[\ ']\d{{3}})+(?:[.,]\d+)?(?!\d) | \d++(?:[.,]\d++)*+
    )(?P<ending>(?:\p{{Ll}}{{1,5}}\b)?)""",
    regex.VERBOSE,
)
# A dot after these, or beside a name, is that of a version or a section, as in `Python 3.11`.
_LABEL = regex.compile(r"(?:\p{Lu}\w*\.?|version|release|section|chapter|figure|table|§) ?$")
_UNIT = re.compile(r" ?(?:[%°€]|[kKMGT](?:i?B|Hz|W)\b|(?:[kcm]?m|[km]?g|m?[ls])\b)")
_BETWEEN = "[.,' \xa0\u202f]"
_MYRIADS = "[万萬億亿만억]"


@cache
def _symbols(language: str) -> tuple[str, str]:
    """Return a language's signs for thousands and for decimals, or nothing if they are unknown."""
    from babel import Locale, UnknownLocaleError, numbers  # Most lines have no such number.

    for code in (language.replace("-", "_"), base_language(language)):
        with suppress(ValueError, UnknownLocaleError):
            locale = Locale.parse(code)
            return numbers.get_group_symbol(locale), numbers.get_decimal_symbol(locale)
    return "", ""


def _parts(number: str, language: str) -> tuple[list[str], str] | None:
    """Return the groups of digits and the decimals, if this is how the language writes a number."""
    if number.isdecimal():
        return [number], ""
    group, point = _symbols(language)
    whole, _, decimals = number.partition(point or "?")
    groups = re.split(f"[{group}' \xa0\u202f]", whole)
    # India groups by hundreds, apart from the last three digits.
    is_grouped = re.fullmatch(r"\d+|[1-9]\d{0,2}(,\d{3})*(,\d\d)*,\d{3}", ",".join(groups))
    is_valid = is_grouped and "".join([*groups, decimals]).isdecimal()
    return (groups, decimals) if is_valid else None


def _value(number: str, language: str) -> Decimal | None:
    parts = _parts(number, language)
    return Decimal(f"{''.join(parts[0])}.{parts[1]}") if parts else None


@cache
def _speller(language: str) -> Any:
    from unicode_rbnf import RbnfEngine

    code = base_language(language)
    is_known = code in RbnfEngine.get_supported_languages()
    return RbnfEngine.for_language(code) if is_known else None


def _in_words(value: int, language: str) -> set[str]:
    """Return how the words for a number start, since a language may inflect them."""
    from unicode_rbnf import FormatPurpose

    found: set[str] = set()
    for purpose in (FormatPurpose.CARDINAL, FormatPurpose.ORDINAL) if _speller(language) else ():
        with suppress(ValueError):  # Not every language has both.
            found |= {*_speller(language).format_number(value, purpose).text_by_ruleset.values()}
    return {each.replace("\xad", "").lower()[: max(4, len(each) - 1)] for each in found if each}


def _is_label(match: regex.Match[str], language: str) -> bool:
    """Return whether some digits are a version, a section or a phone number, and no quantity."""
    text, (start, end) = match["digits"], match.span("digits")
    before, after = match.string[max(0, start - 20) : start], match.string[end : end + 6]
    group, point = _symbols(language)
    if " " in text:
        return not group.isspace() and text.replace(" ", "").isdecimal() and text.count(" ") > 1
    is_dotted = point == "." and re.fullmatch(r"\d+\.\d+", text) and not _UNIT.match(after)
    return bool(is_dotted and (_LABEL.search(before) or after[:2].istitle()))


class Number:
    """A number of a source sentence. `target` is how the translation writes it."""

    def __init__(self, match: regex.Match[str], source: str, target: str) -> None:
        self.source = self.target = text = match["digits"]
        self._language, self._is_moment = target, bool(match["moment"])
        self._is_negative = bool(match["sign"])
        parts = None if self._is_moment else _parts(text, source)
        self._value = _value(text, source) if parts else None
        is_quantity = not (text.isdecimal() or _is_label(match, source))
        if parts and is_quantity and all(symbols := _symbols(target)):
            self.target = symbols[0].join(parts[0]) + symbols[1] * bool(parts[1]) + parts[1]
        groups = re.findall(r"\d+", text)
        if text.isdecimal() and len(text) < 20:
            groups = re.findall(r"\d{1,3}(?=(?:\d{3})*$)", text)
        # A translation may have the digits of another script, as Persian does.
        self._digits = ("[:./-]" if self._is_moment else f"{_BETWEEN}?").join(map(_ascii, groups))

    def is_reworded_in(self, translation: str) -> bool:
        """Return whether a translation says the same without these very digits."""
        if self._is_moment:  # As `15 Uhr` is for `3 pm`, and `4. März` for `03-04`.
            written = {int(each) for each in re.findall(r"\d{1,4}", translation)}
            own = [int(each) for each in re.findall(r"\d+", self.source) if int(each)]
            lacking = [n for n in own if not written & ({n, n + 12, n - 12} if n < 25 else {n})]
            return not lacking or (len(own) == 3 and len(lacking) == 1 and lacking[0] <= 12)
        if self._value is None or self._value >= 10**12 or self._is_negative:
            return False
        digits = r"\.?".join(f"{self._value:f}".replace(".", "").strip("0"))
        if digits and re.search(rf"(?<![\d.]){digits}0* ?{_MYRIADS}", translation):
            return True
        words = () if self._value % 1 else _in_words(int(self._value), self._language)
        starts = (rf"(?<!\p{{Ll}}){regex.escape(each)}" for each in words)
        return any(regex.search(each, translation.lower()) for each in starts)

    def find(self, translation: str) -> tuple[int, int, str] | None:
        """Return where a translation has these digits, and what should stand there."""
        sign = "(?<=[-−–])" * self._is_negative
        digits = re.compile(rf"{sign}(?<!\d)(?<!\d[.,]){self._digits}(?![.,]?\d)")
        found = [
            (start, end, translation[start:end])
            for start, end in map(re.Match.span, digits.finditer(_ascii(translation)))
        ]
        for start, end, text in found:
            is_right = self._value is not None and _value(text, self._language) == self._value
            if (is_right and self.target == self.source) or self._is_moment or text == self.target:
                return start, end, text
        return (*found[0][:2], self.target) if found else None


def _ascii(text: str) -> str:
    return re.sub(r"(?![0-9])\d", lambda digit: str(int(digit[0])), text)
