"""Finds the pairs that are unfit for training, as the config's `clean` section asks.

Each pair is checked by itself. Duplicates are found later, by `shuffle`.
"""

import re
import unicodedata
from itertools import chain

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nmtflow.config.corpus import Clean
from nmtflow.data import lines
from nmtflow.data.block import DropReason, DropReasons
from nmtflow.data.clean.pairs import SIDES, Pairs, column
from nmtflow.data.clean.scores import PairScores, Scores
from nmtflow.data.clean.stats import ScoredExample, Spread, Stats, example
from nmtflow.data.identify import LanguageIdentifier
from nmtflow.data.lines import Mask
from nmtflow.data.names import Languages
from nmtflow.data.repair import EXAMPLES

_URL = re.compile(r"(?:https?://|www\.)[!#-&*-;=?-Z_a-z~]+", re.IGNORECASE)
_NUMBER = re.compile(r"\d+(?:[.,:'’ ٫٬]\d+)*")
_NOT_A_DIGIT = re.compile(r"\D")
_MOST_DIGITS_SPELT_OUT = 2
_TIME_OF_DAY = re.compile(r"\d ?(?:p\.? ?m|h|o.clock)\b|\b\d\d?[.:h][0-5]\d\b", re.IGNORECASE)
_AFTERNOON = re.compile(r"(?<!\d)(?:1[3-9]|2[0-3])(?!\d)")

# An encoder has little to go on in a word or two, and scores good pairs of them far lower.
_MOST_WORDS_OF_A_SHORT_PAIR, _THRESHOLD_OF_A_SHORT_PAIR = 3, 0.5

BINS = 20
_NEAREST_LOOKED_AT = 200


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
    """Return whether the two sides differ in their URLs or their numbers.

    Languages write one number in many ways, and may spell it out. So a number counts only by its
    digits without the zeros at either end, and a small one may be missing from one side.
    """
    if _urls(source) != _urls(target):
        return True
    lacking = [list(chain(*_lacking(*way))) for way in ((source, target), (target, source))]
    return all(lacking) or any(len(n) > _MOST_DIGITS_SPELT_OUT for side in lacking for n in side)


def _mismatched(pairs: Pairs) -> lines.Mask:
    """Return a mask of the pairs whose sides disagree. Only those with a digit or a URL can."""
    found: lines.Mask = np.zeros(len(pairs), bool)
    for side in SIDES:
        suspect = pc.match_substring_regex(pairs[side].view(pa.string()), r"(?i)\pN|://|www\.")
        found |= suspect.to_numpy(zero_copy_only=False)
    texts = (lines.to_strings(pairs[side].filter(found)) for side in SIDES)
    found[found] = list(map(disagree, *texts))
    return found


def _is_short(pairs: Pairs) -> Mask:
    """Return a mask of the pairs that need only half of `min_similarity`."""
    longer: NDArray[np.int64] = np.maximum(*(lines.count_words(pairs[side]) for side in SIDES))
    return longer <= _MOST_WORDS_OF_A_SHORT_PAIR


class Cleaner:
    """Applies the checks that the config's `clean` section turns on."""

    def __init__(
        self,
        clean: Clean,
        languages: Languages,
        similarities: PairScores | None = None,
        answers: PairScores | None = None,
    ) -> None:
        """The last two are what the jobs for `min_similarity` and for `command` have found."""
        self._clean, self._similarities, self._answers = clean, similarities, answers
        asked = zip(SIDES, languages, strict=True) if clean.drop_wrong_language else ()
        self._identifiers = {side: (code, LanguageIdentifier(code)) for side, code in asked}

    def warnings(self) -> list[str]:
        """Return a warning for each side whose language cannot be checked."""
        return [
            f"`drop_wrong_language` leaves the `{code}` side of all corpora unchecked: "
            "the language identifier does not know that language."
            for code, identifier in self._identifiers.values()
            if not identifier.is_known
        ]

    def _is_dissimilar(self, pairs: Pairs) -> Mask:
        least = self._clean.min_similarity
        if not self._similarities or least is None:
            return np.zeros(len(pairs), bool)
        scores = self._similarities.of(pairs)
        found = scores < least
        unsure = found & (scores >= _THRESHOLD_OF_A_SHORT_PAIR * least)
        found[unsure] = ~_is_short(pairs.filter(unsure))
        return found

    def drop_reasons(self, pairs: Pairs, leaking: Mask | None = None) -> DropReasons:
        """Return each pair's drop reason, which is `NONE` for a pair that passes."""
        reasons = np.zeros(len(pairs), np.uint8)
        reasons[self._is_dissimilar(pairs)] = DropReason.DISSIMILAR
        if self._answers:
            reasons[self._answers.of(pairs) == 0] = DropReason.COMMAND
        if self._clean.drop_mismatched:
            reasons[_mismatched(pairs)] = DropReason.MISMATCHED
        if leaking is not None:
            reasons[leaking] = DropReason.IN_DEV_OR_TEST
        if self._clean.drop_copies:
            reasons[column(pairs, "source_hash") == column(pairs, "target_hash")] = DropReason.COPY
        for side, (_, identifier) in self._identifiers.items():
            rows = np.flatnonzero(reasons == DropReason.NONE)
            texts = lines.to_strings(pairs[side].take(rows))
            is_wrong = np.fromiter(map(identifier.rules_out, texts), bool)
            reasons[rows[is_wrong]] = DropReason.WRONG_LANGUAGE
        return reasons


def _nearest(pairs: Pairs, scores: Scores, threshold: float, below: bool) -> list[ScoredExample]:
    """Return the pairs nearest to the threshold on one side, of those that it fully applies to."""
    rows = np.flatnonzero((scores < threshold) == below)
    rows = rows[np.argsort(abs(scores[rows] - threshold), kind="stable")[:_NEAREST_LOOKED_AT]]
    return [
        ScoredExample(score=float(scores[row]), **dict(example(pairs, row)))
        for row in rows[~_is_short(pairs.take(rows))][:EXAMPLES]
    ]


def add_to_spread(stats: Stats, pairs: Pairs, scores: Scores, threshold: float) -> None:
    """Record how the similarities of a batch of one corpus are spread, to choose a threshold by."""
    if not len(pairs):
        return
    totals = list(stats.corpora.values())[column(pairs, "corpus")[0]]
    spread = totals.similarity = totals.similarity or Spread(threshold=threshold, counts=[0] * BINS)
    spread.counts = (spread.counts + np.histogram(scores.clip(0, 1), BINS, (0, 1))[0]).tolist()
    for known, below in ((spread.below, True), (spread.above, False)):
        known += _nearest(pairs, scores, threshold, below)
        known[:] = sorted(known, key=lambda each: abs(each.score - threshold))[:EXAMPLES]
