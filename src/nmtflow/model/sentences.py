"""Cuts a line into sentences, since a model drops or merges all but the first of several."""

import re

from sentencex import segment

# sentencex cuts after the number of an item, and where no space follows, as in www.Example.org.
_NO_END = re.compile(r"^\d{1,2}\.\s*$|[.!?]$")
# It also cuts after most ordinals, in the languages that write them with a dot.
_ORDINAL = re.compile(r"(?<![\w.,:])\d{1,2}\.\s*$")
_WITH_ORDINAL_DOTS = re.compile("bs|cs|da|de|et|eu|fi|fo|hr|hu|is|lb|lv|n[bno]|pl|s[hklr]|tr")


def split(line: str, language: str) -> list[str]:
    """Return the sentences of a line in a language with this base code."""
    found: list[str] = []
    for each in segment(language, line):
        # Georgian's letters count as lower case, but never start a sentence with a capital.
        goes_on = each[:1].title() != each[:1] and not line.islower()
        end = found[-1][-8:] if found else ""
        is_ordinal = _WITH_ORDINAL_DOTS.fullmatch(language) and _ORDINAL.search(end)
        if found and (goes_on or is_ordinal or _NO_END.search(end)):
            found[-1] += each
        else:
            found.append(each)
    return [sentence for each in found if (sentence := each.strip())]
