"""Normalises the language codes that users write."""

from functools import cache

import langcodes

WITHOUT_SENTENCE_SPACES = frozenset({"zh", "yue", "wuu", "lzh", "ja"})
WRITTEN_WITHOUT_SPACES = WITHOUT_SENTENCE_SPACES | {"th", "lo", "km", "my", "bo", "dz"}


@cache
def base_language(code: str) -> str:
    """Return the language's shortest standard code: `est`, `ET` and `et-EE` give `et`.

    A name that is no language tag comes back in lower case.
    """
    try:
        language = langcodes.Language.get(langcodes.standardize_tag(code, macro=True)).language
    except ValueError:
        return code.lower()
    return language or code.lower()


@cache
def have_other_scripts(one: str, other: str) -> bool:
    """Return whether two codes of one language name different scripts.

    A country stands for its usual script, so `zh-TW` and `zh-CN` differ. A bare `zh` fits both.
    """
    try:
        tags = [langcodes.Language.get(code) for code in (one, other)]
    except ValueError:
        return False
    are_specific = all(tag.script or tag.territory for tag in tags)
    return are_specific and len({tag.maximize().script for tag in tags}) > 1


def country_of(code: str) -> str | None:
    """Return the country that a code such as `pt-BR` names."""
    try:
        return langcodes.Language.get(code).territory
    except ValueError:
        return None


def language_of_country(country: str) -> str | None:
    """Return the main language of a country that has a code of two letters: `et` for `ee`."""
    if len(country) != 2:
        return None
    found = langcodes.Language.make(territory=country.upper()).maximize().language
    return found if found != "en" or country.lower() in ("us", "gb") else None  # Its fallback.


@cache
def english_name(code: str) -> str:
    """Return the language's name, or nothing if it is not one of the 200 best known."""
    import pycld2  # The trainer's environment lacks it.

    known = {
        base_language(theirs): name
        for name, theirs in sorted(pycld2.LANGUAGES, key=lambda each: -len(each[1]))
        if not name.startswith("X_")
    }
    return str(known.get(base_language(code), "").replace("_", " ").title())


def full_name(code: str) -> str:
    """Return the name by which a language model knows a language, such as Portuguese (Brazil)."""
    from babel import Locale  # The trainer's environment lacks it.

    english, base = Locale("en"), base_language(code)
    name = english.languages.get(base) or english_name(code) or code
    tag = langcodes.Language.get(code) if langcodes.tag_is_valid(code) else langcodes.Language()
    parts = (english.scripts.get(tag.script), english.territories.get(tag.territory))
    variety = ", ".join(filter(None, parts))
    return f"{name} ({variety})" if variety else str(name)
