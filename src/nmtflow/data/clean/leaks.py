"""Finds held-out text in other pairs, by the letters and digits of its sentences.

A pair has *keys*: one for both its sides together, and one for each distinctive sentence. Two
pairs share text if they share a key, on whichever side it stands.
"""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from nmtflow.data import lines, words
from nmtflow.data.clean.pairs import SIDES, Pairs, column, mix
from nmtflow.data.lines import Hashes, Lines, Mask

Rows = NDArray[np.intp]
Keys = Iterator[tuple[Rows, Hashes]]
"""Keys, each with the row of its pair."""

# A full stop soon after a capital is mostly that of an initial or a title, as in "Mrs.".
_SENTENCE_END = r"(\P{Lu}{3}\.|[!?…।؟]) |([。！？])"
_ENDS_BYTES = 8
_MOST_CLAUSES = 64
_HOWEVER_SHORT = 1


class HashSet:
    """This set of hashes can be asked about a whole array at once."""

    def __init__(self, parts: Iterable[Hashes]) -> None:
        self._sorted = np.sort(np.concatenate([np.zeros(0, np.uint64), *parts]))
        # Most hashes are ruled out by their low bits, which is far quicker than a search.
        self._low_bits = np.zeros(1 << min(22, 5 + len(self._sorted).bit_length()), bool)
        self._low_bits[self._low(self._sorted)] = True

    def _low(self, hashes: Hashes) -> Hashes:
        return hashes & np.uint64(len(self._low_bits) - 1)

    def holds(self, hashes: Hashes) -> Mask:
        """Return a mask of the `hashes` that are in the set."""
        found: Mask = self._low_bits[self._low(hashes)]
        places = np.searchsorted(self._sorted, hashes[found])
        found[found] = self._sorted.take(places, mode="clip") == hashes[found]
        return found


def letter_hashes(pairs: Pairs) -> list[Hashes]:
    return [column(pairs, f"{side}_letters") for side in SIDES]


def is_distinctive(side: Lines) -> Mask:
    """Return `words.is_distinctive` of each line, which the length of most lines settles."""
    letters = pc.utf8_length(lines.letters(side).view(pa.string())).to_numpy() - 1
    found: Mask = letters > words.MOST_LETTERS_BY_CHANCE
    unsure = ~found & (lines.count_words(side) > words.MOST_WORDS_BY_CHANCE)
    found[unsure] = list(map(words.is_distinctive, lines.to_strings(side.filter(unsure))))
    return found


def sentences_of(side: Lines) -> tuple[Rows, Lines]:
    """Return the rows and the letters of the distinctive lines, and of such sentences in them."""
    ends = pc.replace_substring_regex(side.view(pa.string()), _SENTENCE_END, "\\1\\2\n")
    parts = lines.from_bytes(bytes(lines.to_bytes(ends)))
    starts = lines.offsets(parts)[:-1] + lines.offsets(ends)[0]
    owners = lines.offsets(ends).searchsorted(starts, "right") - 1
    is_part = np.bincount(owners)[owners] > 1
    rows = np.append(np.arange(len(side)), owners[is_part])
    sentences = pa.concat_arrays([side, parts.filter(is_part)])
    wanted = is_distinctive(sentences)
    return rows[wanted], lines.letters(sentences.filter(wanted))


def _windows(text: bytes | memoryview) -> Hashes:
    """Return the eight bytes from each place of `text` on, as one number."""
    return np.ndarray(len(text) + 1, "<u8", bytes(text) + bytes(_ENDS_BYTES), strides=(1,))


def _outlines(windows: Hashes, starts: Rows, ends: Rows) -> Hashes:
    """Return a hash of the start, the end and the length of some spans of text."""
    return mix(windows[starts], windows[ends - _ENDS_BYTES], (ends - starts).astype(np.uint64))


class _Search:
    """Finds some sentences inside longer lines, where punctuation sets them off."""

    def __init__(self, sentences: Sequence[Lines]) -> None:
        text = b"".join(map(lines.to_bytes, sentences))
        bounds = lines.offsets(lines.from_bytes(text)).astype(np.intp)
        starts, ends = bounds[:-1], bounds[1:] - 1
        starts, ends = (each[ends - starts >= _ENDS_BYTES] for each in (starts, ends))
        windows = _windows(text)
        self._starts = HashSet([mix(windows[starts])])
        self._outlines = HashSet([_outlines(windows, starts, ends)])

    def keys(self, side: Lines) -> Keys:
        """Yield the key of each run of clauses that starts and ends like one of the sentences."""
        text, bounds, rows = lines.clauses(side)
        windows = _windows(text)
        first = np.flatnonzero(self._starts.holds(mix(windows[bounds[:-1]])))
        for more in range(_MOST_CLAUSES):
            first = first[first + more < len(rows)]
            if not len(first := first[rows[first + more] == rows[first]]):
                return
            starts, ends = bounds[first], bounds[first + more + 1]
            alike = self._outlines.holds(_outlines(windows, starts, ends))
            spans = map(slice, starts[alike].tolist(), ends[alike].tolist())
            found = lines.from_bytes(b"".join(text[span] + b"\n" for span in spans))
            yield rows[first[alike]], lines.hashes(found)


def _mask(keys: Iterable[tuple[Rows, Hashes]], among: HashSet, count: int) -> Mask:
    found = np.zeros(count, bool)
    for rows, hashes in keys:
        found[rows[among.holds(hashes)]] = True
    return found


class LeakDetector:
    """Finds the pairs that repeat a pair or a sentence of one held-out set, or of several."""

    def __init__(self, sets: Sequence[Pairs]) -> None:
        self._sets = sets
        self._sentences = [[sentences_of(pairs[side]) for side in SIDES] for pairs in sets]
        self._keys = [list(self._own_keys(number)) for number in range(len(sets))]
        self._known = HashSet(hashes for keys in self._keys for _, hashes in keys)
        self._search = _Search([letters for sides in self._sentences for _, letters in sides])

    def _own_keys(self, number: int) -> Keys:
        pairs = self._sets[number]
        rows = np.flatnonzero(sum(lines.lengths(pairs[side]) for side in SIDES))
        source, target = (hashes[rows] for hashes in letter_hashes(pairs))
        for one, other in ((source, target), (target, source)):
            yield rows, mix(one, other)
            yield rows, mix(one, _HOWEVER_SHORT)
        for rows, letters in self._sentences[number]:
            yield rows, lines.hashes(letters)

    def _keys_in(self, pairs: Pairs, made: Mask | None) -> Keys:
        rows, sides = np.arange(len(pairs)), letter_hashes(pairs)
        yield rows, mix(*sides)
        for side, hashes in zip(SIDES, sides, strict=True):
            yield rows, hashes
            yield from self._search.keys(pairs[side])
            if made is not None:
                yield rows[made], mix(hashes[made], _HOWEVER_SHORT)

    def among(self, pairs: Pairs, made: Mask | None = None) -> Mask:
        """Return a mask of the `pairs` that would leak held-out text into training.

        In those that a model has `made`, even the shortest held-out line counts.
        """
        return _mask(self._keys_in(pairs, made), self._known, len(pairs))

    def seen_in(self, batches: Iterable[tuple[Pairs, Mask | None]]) -> list[Mask]:
        """Return, for each set, a mask of its pairs for which `among` finds one in the batches."""
        keys = (hashes for batch in batches for _, hashes in self._keys_in(*batch))
        found = HashSet(np.unique(hashes[self._known.holds(hashes)]) for hashes in keys)
        return [
            _mask(own, found, len(pairs)) for own, pairs in zip(self._keys, self._sets, strict=True)
        ]


def in_common(pairs: Pairs, others: Sequence[Pairs]) -> Mask:
    """Return a mask of the `pairs` that hold a sentence of the `others`, or stand in one."""
    if not others:
        return np.zeros(len(pairs), bool)
    [inside] = LeakDetector([pairs]).seen_in((each, None) for each in others)
    return inside | LeakDetector(others).among(pairs)
