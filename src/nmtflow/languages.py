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
