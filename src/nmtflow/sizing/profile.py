"""What decides the cost of some corpora. It is estimated once for each state of their files."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import asdict, astuple, dataclass

from nmtflow.corpus.find import Corpus
from nmtflow.corpus.names import Languages
from nmtflow.locations import PROJECT_STATE
from nmtflow.runtime.files import digest, read_json, stamp, write_note
from nmtflow.sizing.usage import DAMAGE, amount

FORMAT = 1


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

    @property
    def pair_bytes(self) -> float:
        return self.text / (self.pairs or 1)


def profile(corpora: Sequence[Corpus], languages: Languages) -> Profile:
    """Estimate the profile. A missing download counts as empty, and a broken file as usual text."""
    corpora = [corpus.for_sizing() for corpus in corpora]
    stamps = [[c.columns, c.encoding, *(stamp(file.path) for file in c.files)] for c in corpora]
    cached = PROJECT_STATE / "profiles" / digest([FORMAT, languages, stamps])
    with suppress(*DAMAGE):
        return Profile(**{name: amount(value) for name, value in read_json(cached).items()})
    from nmtflow.sizing.profiler import survey  # The readers are slow to import.

    # As floats, like one that is read back: the history knows a job by a digest of these.
    found = Profile(*map(float, astuple(survey(corpora, languages))))
    with suppress(OSError):
        write_note(cached, json.dumps(asdict(found)))
    return found
