"""Mends a corpus while it is read: what is surely damaged, and what its key `repair` lists.

Every step that reads a corpus gets the same text, since all is decided from the text alone. A
large corpus is judged a few megabytes at a time, because it often joins several smaller ones.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import accumulate, chain, pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pydantic import BaseModel

from nmtflow.config.corpus import Repair
from nmtflow.data import lines
from nmtflow.data.block import Block, DropReason
from nmtflow.data.corpora import Corpus
from nmtflow.data.damage import DAMAGE, Cure, matching, sample_of, starts
from nmtflow.data.identify import LanguageIdentifier, directions
from nmtflow.data.lines import Lines, Mask
from nmtflow.data.names import Languages
from nmtflow.data.options import MAX_TRAINING_LINE_BYTES

EXAMPLES = 3
EXAMPLE_CHARACTERS = 200

_STRETCH_BYTES = 3 << 19
_IN_OWN_SETS: tuple[Repair, ...] = ("fix-encoding", "unquote")
_PAIRS_IDENTIFIED, _FEWEST_SWAPPED, _NEIGHBOURS = 100, 2, 5
_LONGEST_LABEL = 120
_FEWEST_LABELS, _LABELS_AMONG_MARKED = 3, 0.1
_ACCELERATED = re.compile(r"[^_~&]*?(?P<word>[^\W_]*(?P<mark>[_~&])[^\W\d_]++)(?![;=])[^_~&]*")
_LOST_LETTER = r"""[^ "'(]\xef\xbf\xbd|\xef\xbf\xbd[^ "').,\n]"""


class Mend(BaseModel):
    """One side of a mended pair, as `stats.json` shows it."""

    line: int
    side: int
    """0 for the source, and 1 for the target."""
    before: str
    after: str


@dataclass
class Mends:
    """What was mended in one corpus, and what was seen in it but left."""

    counts: Counter[Repair] = field(default_factory=Counter)
    examples: defaultdict[Repair, list[Mend]] = field(default_factory=lambda: defaultdict(list))
    left: dict[tuple[Repair, int], None] = field(default_factory=dict)
    """Each kind of damage that stays, with its side, in the order in which they were found."""
    guessed: bool = False
    """Whether some mend may not have given the true text back."""

    def add(self, repair: Repair, before: Block, after: Block) -> None:
        sides = [(before.source, after.source), (before.target, after.target)]
        changed = [pc.not_equal(*each).to_numpy(zero_copy_only=False) for each in sides]
        if not (rows := np.flatnonzero(changed[0] | changed[1])).size:
            return
        self.counts[repair] += len(rows)
        self.guessed |= repair == "detokenize"
        for row in rows[: EXAMPLES - len(self.examples[repair])].tolist():
            line, side = int(before.line[row]), 0 if changed[0][row] else 1
            old, new = (shown(each, row) for each in sides[side])
            self.examples[repair].append(Mend(line=line, side=side, before=old, after=new))

    def summary(self) -> str:
        return ", ".join(f"{repair} {count:,}" for repair, count in self.counts.items())


def shortened(text: str) -> str:
    return text[:EXAMPLE_CHARACTERS] + "…" * (len(text) > EXAMPLE_CHARACTERS)


def shown(side: Lines, row: int) -> str:
    """Return a line as an example, which is cut short if it is long."""
    return shortened(side[row].as_py().decode(errors="replace")[:-1])


def _size(blocks: Iterable[Block]) -> int:
    return sum(
        len(lines.to_bytes(each.source)) + len(lines.to_bytes(each.target)) for each in blocks
    )


def _stretches(blocks: Iterable[Block]) -> Iterator[list[Block]]:
    """Yield the blocks in lists, of which not even the last is too short to judge."""
    full, growing = list[Block](), list[Block]()
    for block in blocks:
        growing.append(block)
        if full and _size(growing) >= _STRETCH_BYTES / 3:
            yield full
            full = []
        if _size(growing) >= _STRETCH_BYTES:
            full, growing = growing, []
    if full or growing:
        yield full + growing


def _joined(blocks: list[Block]) -> Block:
    if len(blocks) == 1:
        return blocks[0]
    return Block(
        np.concatenate([each.line for each in blocks]),
        pa.concat_arrays([each.source for each in blocks]),
        pa.concat_arrays([each.target for each in blocks]),
        np.concatenate([each.drop_reason for each in blocks]),
    )


def _cured(side: Lines, cure: Cure) -> Lines:
    rows = cure.rows & (lines.lengths(side) <= MAX_TRAINING_LINE_BYTES)
    texts = lines.to_strings(side.filter(rows), "surrogateescape")
    return pc.replace_with_mask(side, pa.array(rows), lines.from_strings(map(cure.mend, texts)))


def _starts_a_label(found: re.Match[str] | None) -> bool:
    return bool(found and found["word"][0] == found["mark"] and found["word"][1:].istitle())


def _unaccelerated(source: str, target: str) -> tuple[str, str]:
    """Return a pair without its accelerator marks. A name such as `my_file` is on both sides."""
    found = [_ACCELERATED.fullmatch(each) for each in (source, target)]
    marks, words = ({each[part] for each in found if each} for part in ("mark", "word"))
    starts_a_label = any(map(_starts_a_label, found))
    is_a_label = any(w[0] in marks or re.sub("[_~&]", "", w).istitle() for w in words)
    if not (len(marks) == 1 and (starts_a_label or (is_a_label and len(words) == 2))):
        return source, target
    # Chinese and Japanese add the key in brackets.
    source, target = (
        re.sub(r" ?\([_~&]\w\)|[_~&]", "", text) if each else text
        for text, each in zip((source, target), found, strict=True)
    )
    return source, target


def _dropping(block: Block, rows: Mask, reason: DropReason) -> Block:
    is_first = rows & (block.drop_reason == DropReason.NONE)
    return replace(block, drop_reason=np.where(is_first, np.uint8(reason), block.drop_reason))


def _by_neighbours(found: NDArray[np.int8]) -> NDArray[np.int8]:
    """Give each pair of unknown direction that of nearly all the known ones around it."""
    known = np.flatnonzero(found)
    sums = np.concatenate([[0], np.cumsum(found[known])])
    place = np.searchsorted(known, np.arange(len(found)))
    low, high = (np.clip(place + by, 0, len(known)) for by in (-_NEIGHBOURS, _NEIGHBOURS))
    votes = sums[high] - sums[low]
    agreed = np.sign(votes) * (abs(votes) >= 0.8 * (high - low))
    return np.where(found, found, agreed).astype(np.int8)


class Mender:
    """Mends the blocks of one corpus, and records that in `mends`."""

    def __init__(self, corpus: Corpus, languages: Languages, training: bool, mends: Mends) -> None:
        self._corpus, self._languages, self._mends = corpus, languages, mends
        self._training = training
        self._sides = (0, 1) if corpus.side is None else (corpus.side,)

    def _may(self, repair: Repair) -> bool:
        if self._corpus.repair == ["none"]:
            return False
        in_own_set = repair in _IN_OWN_SETS and not self._corpus.is_public_test
        return self._training or in_own_set or repair in self._corpus.repair

    def _side(self, repair: Repair, side: int, text: Lines) -> Lines:
        damage, language = DAMAGE[repair], self._languages[side]
        if repair in self._corpus.repair:
            return _cured(text, Cure(np.ones(len(text), bool), partial(damage.undo, language)))
        if not (cure := damage.find(text, language)):
            return text
        if self._may(repair):
            return _cured(text, cure)
        self._mends.left[repair, side] = None
        return text

    def _undone(self, repair: Repair, block: Block) -> Block:
        sides = [block.source, block.target]
        for side in self._sides:
            sides[side] = self._side(repair, side, sides[side])
        if sides[0] is block.source and sides[1] is block.target:
            return block
        self._mends.add(repair, block, after := replace(block, source=sides[0], target=sides[1]))
        return after

    def _directions(self, block: Block) -> NDArray[np.int8] | None:
        """Return 1 for each pair that stays, -1 if it is swapped and 0 if nobody can tell.

        Return None if no part of the block is surely swapped, or if it has to stay so.
        """
        own = list(map(LanguageIdentifier, self._languages))
        one, other = (starts(sample_of(s, _PAIRS_IDENTIFIED)) for s in (block.source, block.target))
        votes = directions(one, other, own)
        right, swapped = votes.count(1), votes.count(-1)
        # A language that CLD2 lacks may pass for its partner, so then single pairs show nothing.
        by_pair = all(each.is_known for each in own)
        is_swapped = swapped >= max(_FEWEST_SWAPPED, 0.03 * len(votes), 9 * right * (not by_pair))
        if not (is_swapped or ("swap-sides" in self._corpus.repair and swapped >= right)):
            return None
        if not self._may("swap-sides"):
            self._mends.left["swap-sides", 0] = None
            return None
        if not (is_swapped and right and by_pair):
            return np.full(len(block), -1, np.int8)
        self._mends.guessed = True
        found = directions(starts(block.source), starts(block.target), own)
        return _by_neighbours(np.array(found, np.int8))

    def _turned(self, block: Block) -> Block:
        if self._corpus.side is not None or (found := self._directions(block)) is None:
            return block
        swapped, source, target = pa.array(found < 0), block.source, block.target
        after = replace(
            block,
            source=pc.if_else(swapped, target, source),
            target=pc.if_else(swapped, source, target),
        )
        self._mends.add("swap-sides", block, after)
        has_text = (lines.lengths(source) > 0) & (lines.lengths(target) > 0)
        return _dropping(after, (found == 0) & has_text, DropReason.UNKNOWN_DIRECTION)

    def _without_accelerators(self, block: Block) -> Block:
        repair: Repair = "remove-accelerators"
        if self._corpus.side is not None or not (
            self._may(repair) or repair in self._corpus.repair
        ):
            return block
        sides = block.source, block.target
        marked = [lines.holding_byte(side, ord(mark)) for side in sides for mark in "_~&"]
        rows = np.any(marked, 0) & (np.maximum(*map(lines.lengths, sides)) <= _LONGEST_LABEL)
        if not rows.any():
            return block
        texts = [lines.to_strings(side.filter(rows), "surrogateescape") for side in sides]
        labels = map(_starts_a_label, map(_ACCELERATED.fullmatch, chain(*texts)))
        fewest = max(_FEWEST_LABELS, _LABELS_AMONG_MARKED * rows.sum())
        if repair not in self._corpus.repair and sum(labels) < fewest:
            return block  # A manual has a few words that look like `_File`, but menus have many.
        mended = zip(*map(_unaccelerated, *texts), strict=True)
        source, target = (
            pc.replace_with_mask(side, pa.array(rows), lines.from_strings(own))
            for side, own in zip(sides, mended, strict=True)
        )
        self._mends.add(repair, block, after := replace(block, source=source, target=target))
        return after

    def _mended(self, block: Block) -> Block:
        for repair in DAMAGE:
            # Languages are told best from mended text, but detokenizing needs to know them.
            block = self._undone(repair, self._turned(block) if repair == "detokenize" else block)
        block = self._without_accelerators(block)
        for side in self._sides if self._training and not self._corpus.trust else ():
            lost = matching((block.source, block.target)[side], _LOST_LETTER, 0xEF)
            block = _dropping(block, lost, DropReason.LOST_LETTERS)
        return block

    def mended(self, blocks: Iterable[Block]) -> Iterator[Block]:
        for stretch in _stretches(blocks):
            ends = list(accumulate(map(len, stretch), initial=0))
            whole = _joined(stretch)
            stretch.clear()  # Frees the text of which `whole` is a copy.
            whole = self._mended(whole)
            yield from (whole[start:end] for start, end in pairwise(ends))
