"""The figures of a corpus that decide what its jobs cost."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace


@dataclass(frozen=True)
class Profile:
    """The size of some corpora. Every count is in millions, and is of both sides together."""

    text: float = 0
    """Bytes of sentences, in UTF-8."""
    sampled: float = 0
    """How many of those were looked at."""
    pairs: float = 0
    running_words: float = 0

    # Distinct ones. A chunk is what stands between spaces; a word has no punctuation.
    chunks: float = 0
    chunk_bytes: float = 0
    words: float = 0
    word_bytes: float = 0
    word_characters: float = 0
    characters: float = 0
    growth: float = 0
    """The number of chunks grows as the length of the text to this power (Heaps' law)."""

    # Bytes that are slow to read, once unpacked.
    xml: float = 0
    table: float = 0
    bz2: float = 0
    xz: float = 0
    gz: float = 0

    # What the fitted jobs did not do: repairs, the passes over a tar, and reading xlsx or .po.
    further_seconds: float = 0
    further_bytes: float = 0
    """Of memory."""

    @property
    def pair_bytes(self) -> float:
        return self.text / (self.pairs or 1)


def together(parts: Sequence[Profile]) -> Profile:
    sums = Profile(*map(sum, zip(*map(astuple, (Profile(), *parts)), strict=True)))
    return replace(sums, growth=max((part.growth for part in parts), default=0))
