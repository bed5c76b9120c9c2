"""This module reads and writes subword-nmt's file of merges, and segments single words with it."""

from collections.abc import Sequence
from pathlib import Path

from subword_nmt.apply_bpe import encode

from nmtflow.runtime import files
from nmtflow.runtime.errors import UserError
from nmtflow.tokenizers.moses_bpe.symbols import SEPARATOR, replay

_HEADER = "#version: 0.2"
# subword-nmt's time is nearly quadratic in the length of a word.
_LONG_WORD = 500


def write_codes(path: Path, merges: Sequence[tuple[str, str]]) -> None:
    files.write_text(path, "".join(f"{line}\n" for line in [_HEADER, *map(" ".join, merges)]))


class Codes:
    """This holds the merges of a file of BPE codes.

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
        replayed = iter(replay(long, self._merges) if long else ())
        return [next(replayed) if len(word) > _LONG_WORD else self._short(word) for word in words]

    def _short(self, word: str) -> str:
        return SEPARATOR.join(encode(word, self._ranks, {}, None, "@@", (0, 2), {}))
