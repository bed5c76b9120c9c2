"""Tells whether the two sides of a pair disagree in their numbers or their URLs.

Languages write one number in many ways, and may spell it out. So a number counts only by its digits
without the zeros at either end, and a small one may be missing from one side.
"""

import re
import unicodedata
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from nmtflow.data import lines
from nmtflow.data.pairs import SIDES, Pairs

_URL = re.compile(r"(?:https?://|www\.)[!#-&*-;=?-Z_a-z~]+", re.IGNORECASE)
_NUMBER = re.compile(r"\d+(?:[.,:'’ ٫٬]\d+)*")
_NOT_A_DIGIT = re.compile(r"\D")
_MOST_DIGITS_SPELT_OUT = 2
_TIME_OF_DAY = re.compile(r"\d ?(?:p\.? ?m|h|o.clock)\b|\b\d\d?[.:h][0-5]\d\b", re.IGNORECASE)
_AFTERNOON = re.compile(r"(?<!\d)(?:1[3-9]|2[0-3])(?!\d)")


def _urls(text: str) -> set[str]:
    return {url.rstrip(".,;:!?/").lower() for url in _URL.findall(text)}


def _significant(digits: str) -> str:
    return "".join(str(unicodedata.digit(each)) for each in digits).strip("0")


def _numbers(text: str) -> list[list[str]]:
    """Return each number as its groups of digits. They may be its thousands, or parts of a date."""
    return [_NOT_A_DIGIT.split(each) for each in _NUMBER.findall(_URL.sub(" ", text))]


def _lacking(text: str, other: str) -> list[list[str]]:
    """Return the numbers of a text that the other one does not have, however it groups digits."""
    theirs = _numbers(other)
    known = {_significant(part) for groups in theirs for part in [*groups, "".join(groups)]}
    if _TIME_OF_DAY.search(f"{text}\n{other}"):  # The other side may count the hours up to 12.
        later = {str(n + 12).strip("0") for n in range(1, 12) if str(n).strip("0") in known}
        known |= later | {str(int(hour) - 12).strip("0") for hour in _AFTERNOON.findall(other)}
    unknown = (groups for groups in _numbers(text) if _significant("".join(groups)) not in known)
    found = ([n for n in map(_significant, groups) if n and n not in known] for groups in unknown)
    return list(filter(None, found))


def numbers_kept(source: str, translation: str) -> tuple[int, int]:
    """Return how many of the source's numbers a translation has, and how many there are."""
    total = len(_numbers(source))
    return total - (len(_lacking(source, translation)) if total else 0), total


def disagree(source: str, target: str) -> bool:
    if _urls(source) != _urls(target):
        return True
    lacking = [list(chain(*_lacking(*way))) for way in ((source, target), (target, source))]
    return all(lacking) or any(len(n) > _MOST_DIGITS_SPELT_OUT for side in lacking for n in side)


def among(pairs: Pairs) -> lines.Mask:
    """Return a mask of the pairs whose sides disagree. Only those with a digit or a URL can."""
    found: lines.Mask = np.zeros(len(pairs), bool)
    for side in SIDES:
        suspect = pc.match_substring_regex(pairs[side].view(pa.string()), r"(?i)\pN|://|www\.")
        found |= suspect.to_numpy(zero_copy_only=False)
    texts = (lines.to_strings(pairs[side].filter(found)) for side in SIDES)
    found[found] = list(map(disagree, *texts))
    return found
