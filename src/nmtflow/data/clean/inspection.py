"""Judges a corpus that has been read and mended: what to leave out, to refuse or to doubt."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

from nmtflow.data import lines, words
from nmtflow.data.block import Block, DropReason
from nmtflow.data.clean import drift
from nmtflow.data.identify import LanguageIdentifier
from nmtflow.data.names import Languages, parse
from nmtflow.data.options import MENDS
from nmtflow.data.read.columns import is_id
from nmtflow.data.read.corpus import CorpusReader
from nmtflow.runtime.errors import UserError
from nmtflow.runtime.languages import base_language, country_of

_FEWEST_LINES = 2
_FEWEST_ALIKE = 20
_LINES_IDENTIFIED = 50
_NEARLY_ALL = 0.95
# A score on a set with this damage means nothing. Published sets do have entities and tokens.
_SPOILS_A_SCORE = ("swap-sides", "join-subwords", "remove-colors")

# Runs of scripts that put no spaces between words, and the mean length that words do not reach.
_UNSPACED = {
    re.compile(f"[{words.HAN_AND_KANA}][^ ]*"): 5,
    re.compile(f"[{words.THAI_AND_ALIKE}][^ ]*"): 11,
}

_LEADING_ID = re.compile(r"[\w.-]*\d[.:)]? ", re.ASCII)
_SAMPLE = 1000
_SAMPLE_CHARACTERS = 500
_HELD_OUT = {"dev", "devtest", "test", "valid", "validation"}
_MISMATCHED = 0.15  # A fifth, less the error of the estimate.


def _often(pattern: str, sample: Sequence[str], share: float) -> bool:
    count = sum(map(bool, map(re.compile(pattern).search, sample)))
    return count >= max(_FEWEST_LINES, share * len(sample))


def _is_unspaced(sample: Sequence[str]) -> bool:
    text = " ".join(sample)
    for pattern, word_length in () if text.isascii() else _UNSPACED.items():
        runs = pattern.findall(text)
        if sum(map(len, runs)) > max(0.3 * len(text), word_length * len(runs)):
            return True
    return False


def _is_sorted(sample: Sequence[str]) -> bool:
    """Return whether the lines are in the order of their bytes, or in that of a dictionary."""
    letters = [re.sub(r"\W", "", line[:20]).casefold()[:3] for line in sample]
    return any(
        sum(a < b for a, b in pairwise(keys)) > 9 * sum(a > b for a, b in pairwise(keys))
        for keys in (sample, letters)
    )


def _are_numbered(sample: Sequence[str]) -> bool:
    starts = {found[0] for found in map(_LEADING_ID.match, sample) if found}
    return len(starts) >= _NEARLY_ALL * len(sample)


def _other_language(sample: Sequence[str], language: str) -> str | None:
    """Return the one other language that most lines are surely in, if hardly any is in this one."""
    identifier = LanguageIdentifier(language)
    sample = sample[:: len(sample) // _LINES_IDENTIFIED + 1]
    others = Counter(filter(None, map(identifier.other_language, sample)))
    for other, count in others.most_common(1):
        is_most = count > max(_FEWEST_LINES, len(sample) / 2)
        if is_most and count > 9 * sum(map(identifier.confirms, sample)):
            return other
    return None


def _faults_in(sample: Sequence[str], other_side: Sequence[str], lost: float) -> Iterator[str]:
    """Yield each sign that the sampled lines are no sentences, or are damaged past mending.

    `lost` is the share of lines with U+FFFD that is too much.
    """
    if _often("\ufffd", sample, lost) or _often(r"\?(?<=[^\W\d_]\?)[a-z]+[ .,]", sample, 0.1):
        yield (
            "has lost letters: on many lines a program has written U+FFFD or `?` for what it "
            "could not convert. Get the text again from before that, and give its `encoding`."
        )
    if len(sample) < _FEWEST_ALIKE:
        return
    if all(map(is_id, sample)) and not (other_side and all(map(is_id, other_side))):
        yield "holds only numbers or ids. Check the `columns`."
    elif _are_numbered(sample):
        yield (
            "has a number or an id at the start of its lines, which would be learnt as text. "
            "`cut -d ' ' -f 2-` removes it."
        )
    if _often(r"^<(\w+)[^<>]*>.*</\1>$", sample, _NEARLY_ALL):
        yield (
            "has tags around its lines, which would be learnt as text. "
            "`sed 's/<[^>]*>//g'` removes them."
        )


def published_splits(names: Sequence[str]) -> Iterator[str]:
    """Yield a warning if these training corpora seem to include a data set's own dev and test."""
    words_of = {name: set(re.split(r"[\W_]+", name.rpartition("/")[2].lower())) for name in names}
    held_out = [name for name, own in words_of.items() if own & _HELD_OUT and "train" not in own]
    if held_out and any("train" in own for own in words_of.values()):
        yield (
            f"the training corpora include {', '.join(held_out[:3])}. To score on such a set, name "
            "it as `dev` or `test`, which keeps it out of training. An archive must be unpacked."
        )


@dataclass
class Findings:
    """What is wrong with a corpus that is used all the same."""

    warnings: list[str] = field(default_factory=list)
    doubted: bool = False
    misaligned: lines.Mask | None = None
    """A mask of the pairs to leave out, if any, among those that were not dropped."""


class Inspector:
    """Watches a corpus while it is read, and then judges it.

    It keeps an evenly spaced sample of the pairs, and one byte for the length of each line.
    """

    def __init__(self, reading: CorpusReader, languages: Languages) -> None:
        self._reading, self._languages = reading, languages
        self._sizes: list[list[drift.Sizes]] = [[], []]
        self._sample: dict[int, list[str]] = {}
        self._seen, self._stride = 0, 1
        self._found = Findings()

    def add(self, block: Block) -> None:
        first, self._seen = self._seen, self._seen + len(block)
        while self._seen > _SAMPLE * self._stride:
            self._stride *= 2
            self._sample = {n: pair for n, pair in self._sample.items() if n % self._stride == 0}
        rows = np.arange(-first % self._stride, len(block), self._stride)
        rows = rows[np.isin(block.drop_reason[rows], (DropReason.NONE, DropReason.LOST_LETTERS))]
        for side, sizes in zip((block.source, block.target), self._sizes, strict=True):
            sizes.append(drift.sizes(side) * (block.drop_reason == DropReason.NONE))
            for row, text in zip(rows.tolist(), lines.to_strings(side.take(rows)), strict=True):
                self._sample.setdefault(first + row, []).append(text[:_SAMPLE_CHARACTERS])

    def _warn(self, warning: str) -> None:
        self._found.warnings.append(f"{self._reading.name}: {warning}")

    def _refuse(self, fault: str) -> None:
        """Raise an error, unless the user trusts the corpus."""
        if not self._reading.options.trust:
            raise UserError(
                f"{self._reading.name}: {fault}\n"
                "If it is right as it is, give it `trust: true`, as in {path: ..., trust: true}."
            )
        self._found.doubted = True

    def _text_in(self, side: int) -> str:
        return f"the `{self._languages[side]}` text in {self._reading.files[-side]}"

    def _described(self, stretch: drift.Stretch) -> str:
        unit = "line" if len(self._reading.files) == 2 else "pair"
        if stretch.shift is None:
            return (
                f"the sides do not look aligned from about {unit} {stretch.start + 1:,}: long "
                "lines do not have long translations. Check that they belong together, and that "
                "neither was sorted by itself."
            )
        count = f"{abs(stretch.shift):,} {unit}{'s' * (abs(stretch.shift) > 1)}"
        return (
            f"the alignment drifts from about {unit} {stretch.start + 1:,}: there, the "
            f"`{self._languages.target}` translation stands {count} "
            f"{'below' if stretch.shift > 0 else 'above'} its source. "
            "Look for a line that is missing or split on one side."
        )

    def _judge_alignment(self, may_leave_out: bool) -> None:
        source, target = map(np.concatenate, self._sizes)
        stretches = drift.misaligned(source, target)
        if not stretches and drift.are_unrelated(source, target, is_sorted=True):
            is_sorted = any(map(_is_sorted, zip(*self._sample.values(), strict=True)))
            if is_sorted or drift.are_unrelated(source, target):
                stretches = [drift.Stretch(0, len(source), None)]
        usable, rows = source > 0, np.zeros(len(source), bool)
        for stretch in stretches:
            rows[stretch.rows] = True
        count = np.count_nonzero(rows & usable)
        if count and (not may_leave_out or 2 * count > usable.sum()):
            self._refuse(self._described(stretches[0]))
        elif count:
            self._warn(
                f"left out {count:,} pairs, since {self._described(stretches[0])} "
                "`trust: true` keeps them."
            )
        share, uneven = drift.mismatched(source * ~rows, target)
        if share >= _MISMATCHED:
            rows |= uneven
            self._found.doubted = True
            gone = f" Left out the {uneven.sum():,} whose sides differ the most." * may_leave_out
            self._warn(
                f"about {round(share, 1):.0%} of its pairs look mismatched or cut short, to judge "
                f"by their lengths.{gone} {words.FILTER_THEM}"
            )
        if may_leave_out and rows.any():
            self._found.misaligned = rows[usable]

    def _judge_damage(self) -> None:
        """Ask for the repairs that a held-out set needs, unless the user wants none."""
        mends, asked = self._reading.mends, self._reading.options.repair
        self._found.doubted |= mends.guessed or bool(mends.left)
        wanted = ", ".join(dict.fromkeys([*asked, *(repair for repair, _ in mends.left)]))
        key = f"[{wanted}]" if "," in wanted else wanted
        for repair, side in () if "none" in asked else mends.left:
            fault = f"{self._text_in(side)} has lines {MENDS[repair]}"
            advice = f"Name it as {{path: ..., repair: {key}}}, or keep it so with `repair: none`."
            if repair in _SPOILS_A_SCORE:
                raise UserError(f"{self._reading.name}: {fault}.\n{advice}")
            self._warn(f"{fault}. {advice}")

    def _judge_side(self, side: int, is_held_out: bool) -> None:
        is_parallel, language = self._reading.options.side is None, self._languages[side]
        pairs = list(self._sample.values())
        sample = [pair[side] for pair in pairs]
        other_side = [pair[1 - side] for pair in pairs if is_parallel]
        # Training leaves out the pairs with lost letters, which a held-out set cannot do.
        for fault in _faults_in(sample, other_side, lost=0.01 if is_held_out else 0.5):
            self._refuse(f"{self._text_in(side)} {fault}")
        if _is_unspaced(sample):
            self._warn(f"{self._text_in(side)} {words.NO_SPACES}")
        file = self._reading.files[-side]
        tag = parse(file.name, self._languages).tag
        if len(countries := {country_of(tag), country_of(language)}) > 1 and all(countries):
            self._warn(f"{file} is taken for `{language}`, though it is of another country.")

        # Pairs with the same text on both sides are dropped as copies.
        sample = [pair[side] for pair in pairs if pair[0] != pair[1] or not is_parallel]
        is_swapped = ("swap-sides", 0) in self._reading.mends.left
        if is_swapped or not (other := _other_language(sample, language)):
            return
        fault = f"{file} reads as `{other}`, where `{language}` text is needed."
        if not is_parallel and other == base_language(self._languages[1 - side]):
            self._refuse(
                f"{fault}\n`back_translate` takes text in the target language, and "
                "`forward_translate` text in the source language."
            )
        elif len(set(sample)) >= _FEWEST_ALIKE:
            self._refuse(f"{fault} Check the file, and `source` and `target`.")

    def findings(self, is_held_out: bool = False) -> Findings:
        """Judge all the blocks that were added. Raise an error if the corpus must not be used."""
        self._judge_damage()
        side = self._reading.options.side
        for each in (0, 1) if side is None else (side,):
            self._judge_side(each, is_held_out)
        if side is None:
            self._judge_alignment(may_leave_out=not (is_held_out or self._reading.options.trust))
        if is_held_out and self._reading.mends.counts.keys() - self._reading.options.repair:
            summary = self._reading.mends.summary()
            self._warn(f"mended some lines ({summary}). `repair: none` keeps them as they are.")
        return self._found
