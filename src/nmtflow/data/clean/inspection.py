"""Warns about a corpus that can be read, but is probably not what its user expects."""

import re
from collections.abc import Iterator, Sequence
from functools import cache

import numpy as np

from nmtflow.config.corpus import Repair
from nmtflow.data import lines, words
from nmtflow.data.block import Block, DropReason
from nmtflow.data.clean import drift
from nmtflow.data.identify import LanguageIdentifier
from nmtflow.data.names import Languages, parse
from nmtflow.data.normalize import unquoted
from nmtflow.data.read.columns import is_id
from nmtflow.data.read.corpus import CorpusReader
from nmtflow.data.repair import fix_encoding
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.languages import country_of

_FEWEST_LINES = 2
_FEWEST_ALIKE = 5
_CODE_PAGES = ("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1257", "mac-roman")

# Runs of scripts that put no spaces between words, and the mean length that words do not reach.
_UNSPACED = {
    re.compile(f"[{words.HAN_AND_KANA}][^ ]*"): 5,
    re.compile(f"[{words.THAI_AND_ALIKE}][^ ]*"): 11,
}

_SAMPLE = 1000
_SAMPLE_CHARACTERS = 500
_PARTLY_SWAPPED = 0.05
_HELD_OUT = {"dev", "devtest", "test", "valid", "validation"}
_MISMATCHED = 0.15  # A fifth, less the error of the estimate.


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


def _faults_in(sample: Sequence[str]) -> Iterator[str]:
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
    if len(sample) >= _FEWEST_ALIKE and sum(map(is_id, sample)) >= 0.95 * len(sample):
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


def _look_swapped(samples: Sequence[Sequence[str]], languages: Languages) -> bool:
    votes = []
    for side, language in enumerate(languages):
        if (identifier := LanguageIdentifier(language)).is_known:
            here, there = (sum(map(identifier.confirms, samples[s])) for s in (side, 1 - side))
            votes.append((here, there))
    here, there = (sum(counts) for counts in zip((0, 0), *votes, strict=True))
    enough = max(_FEWEST_LINES, 3 * here, 0.1 * len(votes) * len(samples[0]))
    return there >= enough and all(h <= t for h, t in votes)


def _swapped_share(samples: Sequence[Sequence[str]], languages: Languages) -> float:
    """Return the share of the pairs in which each side is surely in the other's language."""
    source, target = map(LanguageIdentifier, languages)
    swapped = sum(
        source.confirms(two) and target.confirms(one) and not source.confirms(one)
        for one, two in zip(*samples, strict=True)
    )
    return swapped / len(samples[0]) if swapped > _FEWEST_LINES else 0


def published_splits(names: Sequence[str]) -> Iterator[str]:
    """Yield a warning if these training corpora seem to include a data set's own dev and test."""
    words_of = {name: set(re.split(r"[\W_]+", name.rpartition("/")[2].lower())) for name in names}
    held_out = [name for name, own in words_of.items() if own & _HELD_OUT and "train" not in own]
    if held_out and any("train" in own for own in words_of.values()):
        yield (
            f"the training corpora include {', '.join(held_out[:3])}. To score on such a set, name "
            "it as `dev` or `test`, which keeps it out of training. An archive must be unpacked."
        )


class Inspector:
    """Watches a corpus while it is read, and then says what looks wrong with it.

    It keeps an evenly spaced sample of the pairs, and one byte for the length of each line.
    """

    def __init__(self, reading: CorpusReader, languages: Languages) -> None:
        self._reading, self._languages = reading, languages
        self._sizes: list[list[drift.Sizes]] = [[], []]
        self._sample: dict[int, list[str]] = {}
        self._seen, self._stride = 0, 1

    def add(self, block: Block) -> None:
        first, self._seen = self._seen, self._seen + len(block)
        while self._seen > _SAMPLE * self._stride:
            self._stride *= 2
            self._sample = {n: pair for n, pair in self._sample.items() if n % self._stride == 0}
        rows = np.arange(-first % self._stride, len(block), self._stride)
        rows = rows[block.drop_reason[rows] == DropReason.NONE]
        for side, sizes in zip((block.source, block.target), self._sizes, strict=True):
            sizes.append(drift.sizes(side))
            for row, text in zip(rows.tolist(), lines.to_strings(side.take(rows)), strict=True):
                self._sample.setdefault(first + row, []).append(text[:_SAMPLE_CHARACTERS])

    def _drift(self) -> Iterator[str]:
        sizes = list(map(np.concatenate, self._sizes))
        if found := drift.find_drift(*sizes):
            unit = "line" if len(self._reading.files) == 2 else "pair"
            count = f"{abs(found.shift):,} {unit}{'s' * (abs(found.shift) > 1)}"
            yield (
                f"the alignment drifts from about {unit} {found.line:,}: there, the "
                f"`{self._languages.target}` translation stands {count} "
                f"{'below' if found.shift > 0 else 'above'} its source. "
                "Look for a line that is missing or split on one side."
            )
        elif drift.are_unrelated(*sizes):
            yield (
                "the sides do not look aligned: long lines do not have long translations. "
                "Check that they belong together, and that neither was sorted by itself."
            )
        elif (share := drift.mismatched_share(*sizes)) >= _MISMATCHED:
            yield (
                f"about {round(share, 1):.0%} of its pairs look mismatched or cut short, to judge "
                f"by their lengths. {words.FILTER_THEM}"
            )

    def warnings(self) -> list[str]:
        """Return the warnings about all the blocks that were added, each with the corpus's name."""
        source, target = self._languages
        samples = [[pair[side] for pair in self._sample.values()] for side in (0, 1)]
        found = list(self._drift())
        if _look_swapped(samples, self._languages):
            found.append(
                f"the sides look swapped: the `{source}` side reads as `{target}`, or the reverse. "
                "Exchange the two files, or the two `columns`."
            )
        elif (share := _swapped_share(samples, self._languages)) >= _PARTLY_SWAPPED:
            found.append(
                f"{share:.0%} or more of its pairs look swapped, with `{target}` as their source. "
                "Put those in a file of their own, and exchange its `columns`."
            )
        files = self._reading.files[0], self._reading.files[-1]
        for language, file, sample in zip(self._languages, files, samples, strict=True):
            found += [f"the `{language}` text in {file} {fault}" for fault in _faults_in(sample)]
            tag = parse(file.name, self._languages).tag
            if len(countries := {country_of(tag), country_of(language)}) > 1 and all(countries):
                found.append(f"{file} is taken for `{language}`, though it is of another country.")
        return [f"{self._reading.name}: {warning}" for warning in found]

    def warnings_about(self, side: int) -> list[str]:
        """Return the warnings about one side. Raise an error if it is in the other's language."""
        sample, file = [pair[side] for pair in self._sample.values()], self._reading.files[-side]
        own, other = self._languages[side], self._languages[1 - side]
        here, there = (sum(map(LanguageIdentifier(each).confirms, sample)) for each in (own, other))
        if LanguageIdentifier(own).is_known and there > max(
            _FEWEST_LINES, len(sample) / 2, 9 * here
        ):
            raise UserError(
                f"{file} reads as `{other}`, where `{own}` text is needed.\n`back_translate` takes "
                "text in the target language, and `forward_translate` text in the source language."
            )
        return [f"the `{own}` text in {file} {fault}" for fault in _faults_in(sample)]
