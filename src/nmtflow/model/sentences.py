"""Cuts a line into sentences, since a model drops or merges all but the first of several."""

import re

from sentencex import segment

# Many languages write an ordinal so, and lists are numbered so. sentencex often cuts there.
# It also cuts where no space follows, as in www.Example.org.
_NO_END = re.compile(r"(?<![\w.,:])\d{1,2}\.\s*$|[.!?]$")


def split(line: str, language: str) -> list[str]:
    """Return the sentences of a line in a language with this base code."""
    found: list[str] = []
    for each in segment(language, line):
        goes_on = each[:1].islower() and not line.islower()
        if found and (_NO_END.search(found[-1][-8:]) or goes_on):
            found[-1] += each
        else:
            found.append(each)
    return [sentence for each in found if (sentence := each.strip())]
