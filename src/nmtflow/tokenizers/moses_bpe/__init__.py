"""The tokenizer `moses-bpe`: Moses' tokenizer, truecaser and length filter, and then BPE.

Its steps give the same bytes as sacremoses and subword-nmt. They are faster because they work once
for each distinct word, and pass arrays of word ids to each other.
"""

from pathlib import Path
from typing import ClassVar

from nmtflow.tokenizers import Piece
from nmtflow.tokenizers.moses_bpe import long_lines

TRUECASER, CODES, SPACING_MODEL = "truecase-model", "codes", "restore.json"


class MosesBpe:
    """Follows `Tokenizer`. All but the last subword of a word end in `@@`."""

    FILES: ClassVar[tuple[str, ...]] = (TRUECASER, CODES, SPACING_MODEL)

    def __init__(self, folder: Path, source_language: str) -> None:
        from nmtflow.tokenizers.moses_bpe.detokenize import Detokenizer
        from nmtflow.tokenizers.moses_bpe.encode import Encoder

        for name in (TRUECASER, CODES):  # A model of the first release has no checksums.
            # A language without capitals has an empty truecaser.
            if (folder / name).read_bytes()[-1:] not in (b"\n", b""):
                raise ValueError(f"{name} is cut short")
        self._encoder = Encoder(source_language, folder / TRUECASER, folder / CODES)
        self._detokenizer = Detokenizer(folder / SPACING_MODEL)

    def encode(self, line: str) -> list[list[str]]:
        return long_lines.segments(self._encoder.encode(line))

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
