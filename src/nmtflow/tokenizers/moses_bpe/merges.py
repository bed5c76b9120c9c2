"""Learns, stores and applies BPE merges, with the same results as subword-nmt.

Many words are held as one array of symbols, so that a pair is merged everywhere at once.
There is one cell for each character, and one between words. A symbol's number stands in its first
and its last cell, so a pair is known by its *joints*: the cells in which its right half starts. A
merge touches only its own joints. Joints of other pairs that it makes invalid are removed when
those pairs are next looked at.
"""

from collections.abc import Iterable, Iterator, Sequence
from heapq import heappop, heappush
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from subword_nmt.apply_bpe import encode

from nmtflow.runtime import files
from nmtflow.runtime.errors import UserError

_END_OF_WORD = "</w>"
_SEPARATOR = "@@ "

Cells = NDArray[np.intp]

_GAP = 0
_NEWLINE = ord("\n")

_MIN_COUNT = 2
_FLIP = bytes(max(254 - byte, 0) for byte in range(256))  # UTF-8 has no byte 255.

_HEADER = "#version: 0.2"
# subword-nmt's time is nearly quadratic in the length of a word.
_LONG_WORD = 500


class SymbolPairs(NamedTuple):
    """The pairs that one symbol formed when it appeared. None gains a joint later."""

    symbol: int
    # For each pair, the other symbol: positive if it is the right half, negative if the left.
    others: NDArray[np.signedinteger]
    # Pair i has joints[bounds[i]:bounds[i + 1]], in rising order.
    bounds: Cells
    joints: NDArray[np.unsignedinteger]

    def pair(self, index: int) -> tuple[int, int, NDArray[np.unsignedinteger]]:
        """Return one pair's left symbol, its right symbol and its joints."""
        other = self.others.item(index)
        joints = self.joints[self.bounds.item(index) : self.bounds.item(index + 1)]
        return (self.symbol, other, joints) if other > 0 else (-other, self.symbol, joints)


def _code_points(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le"), np.uint32)


def _characters(text: str) -> NDArray[np.uint32]:
    """Return twice each code point, plus one for the last character of a word."""
    points = _code_points(text)
    characters = points * np.uint32(2)
    characters[:-1] += points[1:] == _NEWLINE
    return characters


class Symbols:
    """Holds all words as symbols, which start as characters and grow with each merge."""

    def __init__(self, texts: Sequence[str], merges: int) -> None:
        """Take texts that have a newline after each word. At most `merges` merges may follow."""
        self._texts = texts
        present = np.zeros(2 * 0x110000, bool)
        for text in texts:
            present[_characters(text)] = True
        alphabet = [c for c in np.flatnonzero(present).tolist() if c // 2 != _NEWLINE]
        self.names = ["", *(chr(c // 2) + _END_OF_WORD * (c % 2) for c in alphabet)]
        self._widths = [1] * len(self.names)
        # Small numbers save memory, and NumPy sorts 16-bit ones in linear time.
        kind = np.int16 if len(self.names) + merges < 2**15 else np.int32
        numbers = np.zeros(len(present), kind)
        numbers[alphabet] = np.arange(1, len(self.names))
        numbered = (numbers.take(_characters(text)) for text in texts)
        padded = np.concatenate([np.zeros(2, kind), *numbered])
        self._cells = padded[1:]
        self._index: type[np.unsignedinteger] = np.uint32 if len(self._cells) < 2**32 else np.uint64
        # The cells again, one step to the right: indexing it saves subtracting 1 from each joint.
        self._before = padded[:-1]
        self._merged = np.zeros(len(self._cells), bool)

    def per_cell(self, counts: NDArray[np.integer]) -> NDArray[np.unsignedinteger]:
        """Return `counts`, which has a number for each word, repeated for each of its cells."""
        gaps = np.flatnonzero(self._cells == _GAP)
        kind = np.min_scalar_type(counts.max())
        return counts.astype(kind).repeat(np.diff(gaps))

    def first_pairs(self) -> Iterator[SymbolPairs]:
        """Yield the pairs of characters, grouped by their left half. Read all before any merge."""
        found: dict[int, list[NDArray[np.unsignedinteger]]] = {}
        start = 1
        for text in self._texts:
            cells = self._cells[start : start + len(text)]
            order = cells.argsort(kind="stable")
            symbols, bounds = _runs(cells.take(order))
            for symbol, low, high in zip(symbols.tolist(), bounds, bounds[1:], strict=False):
                if symbol != _GAP:
                    after = self.compact(order[low:high] + (start + 1))
                    found.setdefault(symbol, []).append(after)
            start += len(text)
        while found:
            symbol, pieces = found.popitem()
            joints = np.concatenate(pieces).astype(np.intp)
            yield self._group(symbol, joints, self._cells.take(joints))

    def intact(self, left: int, right: int, joints: NDArray[np.integer]) -> Cells:
        """Return those of a pair's joints at which the pair still stands."""
        cells = joints.astype(np.intp)
        stands = (self._before[cells] == left) & (self._cells[cells] == right)
        return cells.compress(stands)

    def compact(self, cells: Cells) -> NDArray[np.unsignedinteger]:
        """Return `cells` in a narrow type for storage. NumPy indexes faster with the wide one."""
        return cells.astype(self._index)

    def merge(self, left: int, right: int, joints: Cells) -> SymbolPairs:
        """Make one symbol of a pair at its intact joints, and return the pairs that this forms."""
        cells, symbol = self._cells, len(self.names)
        self.names.append(self.names[left] + self.names[right])
        self._widths.append(self._widths[left] + self._widths[right])
        if left == right:
            joints = _every_other_in_a_row(joints, self._widths[left])
        starts, ends = joints - self._widths[left], joints + self._widths[right]
        self._merged[joints] = True
        cells[joints] = self._before[joints] = _GAP
        cells[starts] = self._before[ends] = symbol
        before = self._before[starts]
        before[before == symbol] = _GAP  # The symbol twice in a row is found from its left.
        others = np.concatenate((-before, cells[ends]))
        return self._group(symbol, np.concatenate((starts, ends)), others)

    def _group(self, symbol: int, joints: Cells, others: NDArray[np.signedinteger]) -> SymbolPairs:
        inside = others.nonzero()[0]
        order = inside[others[inside].argsort(kind="stable")]
        others, bounds = _runs(others[order])
        return SymbolPairs(symbol, others, bounds, self.compact(joints[order]))

    def segmented(self) -> Iterator[str]:
        """Yield the texts, with the separator between the symbols of each word."""
        start = 1
        for text in self._texts:
            points = _code_points(text)
            cut = ~self._merged[start : start + len(text)] & (points != _NEWLINE)
            cut[1:] &= points[:-1] != _NEWLINE
            cut[:1] = False
            marked = np.insert(points, cut.nonzero()[0], ord(" "))
            yield marked.tobytes().decode("utf-32-le").replace(" ", _SEPARATOR)
            start += len(text)


def _runs(values: NDArray[np.signedinteger]) -> tuple[NDArray[np.signedinteger], Cells]:
    """Return the distinct values of a sorted array, and the bounds of each one's run."""
    edge = np.empty(len(values) + 1, bool)
    edge[0] = edge[-1] = True
    np.not_equal(values[1:], values[:-1], out=edge[1:-1])
    bounds = edge.nonzero()[0]
    return values[bounds[:-1]], bounds


def _every_other_in_a_row(joints: Cells, width: int) -> Cells:
    """Return the joints that do not overlap: `x x x` holds its pair twice, but becomes `xx x`."""
    index = np.arange(len(joints))
    overlaps = np.diff(joints, prepend=-width) == width
    first = np.maximum.accumulate(np.where(overlaps, 0, index))
    return joints.compress((index - first) % 2 == 0)


def _replay(words: Iterable[str], merges: Sequence[tuple[str, str]]) -> list[str]:
    """Segment words by making learnt merges in their order, in time linear in their length."""
    symbols = Symbols(["".join(f"{word}\n" for word in words)], len(merges))
    formed = {pairs.symbol: pairs for pairs in symbols.first_pairs()}
    characters = len(symbols.names)
    numbers = {name: number for number, name in enumerate(symbols.names)}
    for names in merges:
        if names[0] not in numbers or names[1] not in numbers:
            continue
        left, right = numbers[names[0]], numbers[names[1]]
        from_left = left >= right or right < characters
        pairs, other = (formed[left], right) if from_left else (formed[right], -left)
        for index in (pairs.others == other).nonzero()[0].tolist():
            joints = symbols.intact(*pairs.pair(index))
            if len(joints):
                new = symbols.merge(left, right, joints)
                formed[new.symbol], numbers["".join(names)] = new, new.symbol
    return next(symbols.segmented()).split("\n")[:-1]


def _falling(name: str) -> bytes:
    """Return a key that sorts names from the largest down, and a name before its own prefixes."""
    return name.encode().translate(_FLIP) + b"\xff"


def learn(symbols: Symbols, weights: NDArray[np.integer]) -> Iterator[tuple[str, str]]:
    """Make one merge after another, and yield each. `weights` has the count of each cell's word.

    The most frequent pair is merged first, and in a tie the largest.
    A pair's count only falls, so the heap holds upper bounds, and a pair is counted again when it
    reaches the top. The rarer pairs of a symbol wait behind one entry, and most never leave it.
    """
    keys = list(map(_falling, symbols.names))
    heap: list[tuple[Any, ...]] = []

    def admit(pairs: SymbolPairs, counts: NDArray[np.integer], under: int = 0) -> None:
        """Push the most frequent of the pairs that still wait, and one entry for the rest."""
        waiting = counts * (counts < under) if under else counts
        least = max(waiting.item(waiting.argmax()) * 3 // 4, _MIN_COUNT)
        for index in (waiting >= least).nonzero()[0].tolist():
            left, right, joints = pairs.pair(index)
            heappush(heap, (-counts.item(index), keys[left], keys[right], left, right, joints))
        if least > _MIN_COUNT:
            heappush(heap, (1 - least, b"", pairs.symbol, pairs, counts, least))

    def add(pairs: SymbolPairs) -> None:
        if len(pairs.others):
            counts = np.add.reduceat(weights.take(pairs.joints), pairs.bounds[:-1], dtype=np.int64)
            admit(pairs, counts)

    for pairs in symbols.first_pairs():
        add(pairs)
    while heap:
        entry = heappop(heap)
        if not entry[1]:
            admit(*entry[3:])
            continue
        bound, left_key, right_key, left, right, joints = entry
        joints = symbols.intact(left, right, joints)
        count = int(np.add.reduce(weights[joints], dtype=np.int64))
        if count == -bound:
            pairs = symbols.merge(left, right, joints)
            keys.append(_falling(symbols.names[-1]))
            add(pairs)
            yield symbols.names[left], symbols.names[right]
        elif count >= _MIN_COUNT:
            heappush(heap, (-count, left_key, right_key, left, right, symbols.compact(joints)))


def write_codes(path: Path, merges: Sequence[tuple[str, str]]) -> None:
    files.write_text(path, "".join(f"{line}\n" for line in [_HEADER, *map(" ".join, merges)]))


class Codes:
    """Holds the merges of a file of BPE codes.

    It reads the file itself, because subword-nmt's `BPE` exits on one that has no merges.
    """

    def __init__(self, path: Path) -> None:
        lines = list(files.read_lines(path))
        rows = [line.split(" ") for line in lines[1:]]
        if lines[:1] != [_HEADER] or any(len(row) != 2 for row in rows):
            raise UserError(f"{path} is not a file of BPE codes.\nCopy or make it again.")
        self._merges = [(left, right) for left, right in rows]
        self._ranks = {pair: rank for rank, pair in enumerate(self._merges)}

    def segment(self, words: Sequence[str]) -> list[str]:
        """Return each word as its subwords, such as `hommi@@ kul`."""
        long = [word for word in words if len(word) > _LONG_WORD]
        replayed = iter(_replay(long, self._merges) if long else ())
        return [next(replayed) if len(word) > _LONG_WORD else self._short(word) for word in words]

    def _short(self, word: str) -> str:
        return _SEPARATOR.join(encode(word, self._ranks, {}, None, "@@", (0, 2), {}))
