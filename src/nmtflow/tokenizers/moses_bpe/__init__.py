"""The tokenizer `moses-bpe`: Moses' tokenizer, truecaser and length filter, and then BPE.

Its steps give the same bytes as sacremoses and subword-nmt. They are faster because they work once
for each distinct word, and pass arrays of word ids to each other.
"""

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from typing import ClassVar

from nmtflow.tokenizers import MAX_SUBWORDS, Piece

TRUECASER, CODES, SPACING_MODEL = "truecase-model", "codes", "restore.json"

SENTENCE_ENDS = frozenset(".:?!")
# A sentence that opens with these starts at the token after them.
OPENERS = frozenset(["(", "[", '"', "'", "&apos;", "&quot;", "&#91;", "&#93;"])

_FULL_STOPS = {".", "!", "?", "…", "。", "！", "？", "।", "؟", "۔"}
_CLAUSE_ENDS = {",", ";", ":", "，", "；", "、", "،", "؛"}
_CLOSERS = _FULL_STOPS | _CLAUSE_ENDS | {")", "&#93;", "”", "」", "』", "）"}


def with_starts(tokens: Iterable[str]) -> Iterator[tuple[str, bool]]:
    """Yield each token of a line, and whether Moses' truecaser sees a sentence start there."""
    starts = True
    for token in tokens:
        yield token, starts
        starts = token in SENTENCE_ENDS or (starts and token in OPENERS)


class MosesBpe:
    """Follows `Tokenizer`. All but the last subword of a word end in `@@`."""

    FILES: ClassVar[tuple[str, ...]] = (TRUECASER, CODES, SPACING_MODEL)

    SIDES: ClassVar[dict[str, int]] = {TRUECASER: 0, SPACING_MODEL: 1}

    def __init__(self, folder: Path, source_language: str, files: Sequence[str] = ()) -> None:
        from nmtflow.tokenizers.moses_bpe.detokenize import Detokenizer
        from nmtflow.tokenizers.moses_bpe.encode import Encoder

        truecaser, codes, spacing = files or self.FILES
        for name in (truecaser, codes):
            # A language without capitals has an empty truecaser.
            if (folder / name).read_bytes()[-1:] not in (b"\n", b""):
                raise ValueError(f"{name} is cut short")
        self._encoder = Encoder(source_language, folder / truecaser, folder / codes)
        self._detokenizer = Detokenizer(folder / spacing)

    def encode(self, line: str) -> list[list[str]]:
        return segments(self._encoder.encode(line))

    def decode(self, segments: list[list[str]], source: str) -> str:
        return self._detokenizer.detokenize([each for part in segments for each in part], source)

    def usual_case(self, word: str) -> str:
        return self._encoder.usual_case(word)

    @staticmethod
    def read(subword: str) -> Piece:
        return Piece(subword.removesuffix("@@"), False, not subword.endswith("@@"))

    @staticmethod
    def marked(piece: Piece) -> str:
        return piece.text if piece.ends else f"{piece.text}@@"

    @staticmethod
    def join(subwords: list[str]) -> str:
        return " ".join(subwords).replace("@@ ", "").removesuffix("@@")


def _ends_with(subwords: list[str], end: int, marks: set[str]) -> bool:
    """Return whether the subword before `end` is one of `marks`, and a word of its own.

    The dot of an abbreviation does not count, since it is a part of its word: `Mr@@ .`
    """
    return subwords[end - 1] in marks and not (end > 1 and subwords[end - 2].endswith("@@"))


def _sentences(subwords: list[str]) -> Iterator[list[str]]:
    cuts, ended = [0], False
    for end in range(1, len(subwords)):
        ended = ended or _ends_with(subwords, end, _FULL_STOPS)
        if ended and subwords[end] not in _CLOSERS:
            cuts.append(end)
            ended = False
    return (subwords[start:end] for start, end in pairwise([*cuts, len(subwords)]))


def _clauses(sentence: list[str]) -> Iterator[list[str]]:
    start = 0
    while len(sentence) - start > MAX_SUBWORDS:
        ends = range(start + MAX_SUBWORDS, start, -1)
        word = next((end for end in ends if not sentence[end - 1].endswith("@@")), ends[0])
        end = next((end for end in ends if _ends_with(sentence, end, _CLAUSE_ENDS)), word)
        yield sentence[start:end]
        start = end
    yield sentence[start:]


def segments(subwords: list[str]) -> list[list[str]]:
    """Return a line in pieces of at most `MAX_SUBWORDS`.

    A longer line is cut into its sentences, and those that are still too long at a comma or a word.
    """
    if len(subwords) <= MAX_SUBWORDS:
        return [subwords] if subwords else []
    return [segment for sentence in _sentences(subwords) for segment in _clauses(sentence)]
