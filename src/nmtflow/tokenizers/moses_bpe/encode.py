"""Turns single lines into subwords, exactly as the pipeline did the training text."""

from pathlib import Path
from zlib import crc32

import numpy as np

from nmtflow.runtime import files
from nmtflow.tokenizers.moses_bpe import with_starts
from nmtflow.tokenizers.moses_bpe.merges import Codes
from nmtflow.tokenizers.moses_bpe.moses import WordTokenizer

_REMEMBERED_WORDS = 100_000


class _TruecaseModel:
    """Holds a truecase model as the file's own bytes and an index into them.

    sacremoses needs 35 times the file's size, and refuses a model of over 2M entries.
    """

    def __init__(self, model: Path) -> None:
        self._text = model.read_bytes()
        self._ends = np.flatnonzero(np.frombuffer(self._text, np.uint8) == ord("\n"))
        words = (line.partition(" ")[0].lower() for line in files.read_lines(model))
        keys = np.fromiter((crc32(word.encode()) for word in words), np.int64, len(self._ends))
        self._lines = keys.argsort()
        self._keys = keys[self._lines]

    def forms(self, lower: str) -> list[str]:
        """Return the ways in which the corpus writes a word, the commonest first."""
        key = crc32(lower.encode())
        low, high = self._keys.searchsorted([key, key + 1])
        for line in self._lines[low:high]:
            start = self._ends[line - 1] + 1 if line else 0
            forms = self._text[start : self._ends[line]].decode().split(" ")[::2]
            if forms[0].lower() == lower:
                return forms
        return []

    def truecase(self, token: str, starts_sentence: bool) -> str:
        forms = self.forms(token.lower())
        return forms[0] if forms and (starts_sentence or token not in forms) else token


class Encoder:
    """This tokenizes, truecases and segments the source lines that a model is to translate."""

    def __init__(self, language: str, truecase_model: Path, codes: Path) -> None:
        self._tokenizer = WordTokenizer(language)
        self._truecaser = _TruecaseModel(truecase_model)
        self._codes = Codes(codes)
        self._known: dict[tuple[str, bool], str] = {}

    def usual_case(self, word: str) -> str:
        """Return the word's commonest form, or for a new word the one with the fewest subwords."""
        if forms := self._truecaser.forms(word.lower()):
            return forms[0]
        forms = [word.lower(), word.capitalize()]
        return min(
            zip(forms, self._codes.segment(forms), strict=True), key=lambda p: p[1].count(" ")
        )[0]

    def encode(self, line: str) -> list[str]:
        """Return the subwords of a normalised line. All but the last of a word end in `@@`."""
        tokens = list(with_starts(self._tokenizer.tokenize(line)))
        known = self._known
        if len(known) > _REMEMBERED_WORDS:
            known = self._known = {}
        new = [token for token in dict.fromkeys(tokens) if token not in known]
        words = [self._truecaser.truecase(*token) for token in new]
        known.update(zip(new, self._codes.segment(words), strict=True))
        return " ".join(map(known.__getitem__, tokens)).split()
