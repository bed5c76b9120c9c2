"""Language codes as users write them."""

from functools import cache

import langcodes


@cache
def base_language(code: str) -> str:
    """The shortest standard code of the language alone: `est`, `ET` and `et-EE` give `et`.

    A name that is no language tag comes back in lower case.
    """
    try:
        language = langcodes.Language.get(langcodes.standardize_tag(code, macro=True)).language
    except ValueError:
        return code.lower()
    return language or code.lower()
