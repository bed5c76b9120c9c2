"""This module finds the signs that one side of a corpus is not raw text, in a sample of it."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

from nmtflow.config.corpus import Repair
from nmtflow.data import words
from nmtflow.data.normalize import unquoted
from nmtflow.data.repair import fix_encoding

_FEWEST_LINES = 2
_FEWEST_ALIKE = 5
_CODE_PAGES = ("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1257", "mac-roman")

# Runs of scripts that put no spaces between words, and the mean length that words do not reach.
_UNSPACED = {
    re.compile(f"[{words.HAN_AND_KANA}][^ ]*"): 5,
    re.compile(f"[{words.THAI_AND_ALIKE}][^ ]*"): 11,
}


def _often(pattern: str, sample: Sequence[str], share: float) -> bool:
    count = sum(map(bool, map(re.compile(pattern).search, sample)))
    return count >= max(_FEWEST_LINES, share * len(sample))


def _is_tokenized(sample: Sequence[str]) -> bool:
    spaced = sum(" , " in line or line.endswith(" .") for line in sample)
    attached = sum(bool(re.search(r"\w(, |\.$)", line)) for line in sample)
    return spaced >= max(_FEWEST_LINES, 0.1 * len(sample), attached)


def _is_unspaced(sample: Sequence[str]) -> bool:
    text = " ".join(sample)
    for pattern, word_length in _UNSPACED.items():
        runs = pattern.findall(text)
        if sum(map(len, runs)) > max(0.3 * len(text), word_length * len(runs)):
            return True
    return False


@cache
def _misread_utf8() -> re.Pattern[str]:
    """Return a pattern for the first two bytes of a character of UTF-8, read in some code page."""

    def characters(start: int, end: int, page: str) -> str:
        return re.escape(bytes(range(start, end)).decode(page, "ignore"))

    pairs = (f"[{characters(0xC2, 0xF0, p)}][{characters(0x80, 0xC0, p)}]" for p in _CODE_PAGES)
    return re.compile("|".join(pairs))


def _is_mojibake(sample: Sequence[str]) -> bool:
    suspects = [line for line in sample if not line.isascii() and _misread_utf8().search(line)]
    enough = max(_FEWEST_LINES, 0.01 * len(sample))
    return len(suspects) >= enough and sum(fix_encoding(s) != s for s in suspects) >= enough


def _is_quoted(sample: Sequence[str]) -> bool:
    """Return whether the lines are written as CSV's fields: all, or those that need quotes."""
    with_quotes = [line for line in sample if '"' in line]
    quoted = [line for line in with_quotes if unquoted(line) != line]
    doubled = [line for line in quoted if '""' in line[1:-1]]
    if len(doubled) >= max(_FEWEST_LINES, 0.01 * len(sample)):
        return True
    if doubled:  # Then no line has a quote in any other way.
        return len(quoted) == len(with_quotes)
    with_commas = [line for line in sample if "," in line]
    return any(
        len(each) >= _FEWEST_ALIKE and set(each) <= set(quoted) for each in (with_commas, sample)
    )


def _with_key(repair: Repair) -> str:
    return f"Use the raw text, or name the corpus as {{path: ..., repair: {repair}}}."


def faults_in(sample: Sequence[str]) -> Iterator[str]:
    """Yield a warning for each sign that the sampled lines are not raw text with spaces."""
    if _often(r"\w@@ |(^| )▁\w| ##\w|\w￭", sample, 0.05):
        yield (
            "is already split into subwords, whose marks would be learnt as text. "
            + _with_key("join-subwords")
        )
    if _is_tokenized(sample):
        yield (
            "looks already tokenized, with spaces before commas and full stops, which a model "
            f"would learn to write. {_with_key('detokenize')}"
        )
    if _often(r"& ?(amp|apos|quot|lt|gt|nbsp|#\d+|#x[0-9a-fA-F]+) ?;", sample, 0.01):
        yield (
            "is escaped: many lines hold entities such as &amp; or &apos;, which would be learnt "
            f"as text. {_with_key('unescape')}"
        )
    if _is_quoted(sample):
        yield (
            "is escaped as in CSV, with added or doubled quotes that would count as text. "
            + _with_key("unquote")
        )
    if _is_mojibake(sample):
        yield (
            "has garbled letters, such as Ã¤ for ä: its UTF-8 was once read in another encoding. "
            + _with_key("fix-encoding")
        )
    if _often("\ufffd", sample, 0.01) or _often(r"(^| )[^\W\d_]+\?[a-z]+[ .,]", sample, 0.1):
        yield (
            "has lost letters: on many lines a program has written U+FFFD or `?` for what it "
            "could not convert. Get the text again from before that, and give its `encoding`."
        )
    if len(sample) >= _FEWEST_ALIKE and _often(r"^(?=\D*\d)[!-~]+$", sample, 0.95):
        yield "holds only numbers or ids. Check the `columns`."
    elif len(sample) >= _FEWEST_ALIKE and _often(r"^[\w.-]*\d[.:)]? ", sample, 0.95):
        yield (
            "has a number or an id at the start of its lines, which would be learnt as text. "
            "`cut -d ' ' -f 2-` removes it."
        )
    if _often(r"^<(\w+)[^<>]*>.*</\1>$", sample, 0.5):
        yield (
            "has tags around its lines, which would be learnt as text. "
            "`sed 's/<[^>]*>//g'` removes them."
        )
    if _is_unspaced(sample):
        yield words.NO_SPACES
