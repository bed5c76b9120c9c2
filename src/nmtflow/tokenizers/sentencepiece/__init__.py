"""The tokenizer `sentencepiece`, which splits raw text in any script and restores it exactly.

Its model rewrites no character, and spells one that it has no piece for in bytes. So it needs no
truecaser and no learnt spacing, and never gives `<unk>`.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import ClassVar

from nmtflow.data.normalize import normalize
from nmtflow.data.words import HAN_AND_KANA
from nmtflow.tokenizers import MAX_SUBWORDS, Piece

MODEL = "sentencepiece.model"
RESERVED_PIECES = 256 + 3
"""One piece for each byte, and `<unk>`, `<s>` and `</s>`."""
SAMPLE_BYTES = 64_000_000
"""The most text to learn from. The learner needs many times its sample in memory."""

SPACE_MARK = "▁"
# SentencePiece would give its own mark back as a space. Normalised text never has this control.
_ESCAPED_MARK = "\x01"
_BYTE = re.compile("<0x((?:[0-9A-F]{2})+)>")
_BROKEN_CHARACTER = "\ufffd"
# Where a line that is too long is cut: after sentences, else after clauses, else after words.
_BREAKS = [
    re.compile(r".+?(?:[.!?…।؟۔][\"'”’»)]* |[。！？]+[”’」』）]*|$)"),
    re.compile(r".+?(?:[,;:،؛] |[，；、]|$)"),
    re.compile(r".+?(?: |$)"),
]
_NO_SPACE_AFTER = re.compile(f"[{HAN_AND_KANA}。！？，；、][”’」』）]*$")


def escaped(line: str) -> str:
    """Return the line as it is given to SentencePiece's encoder."""
    return line.replace(SPACE_MARK, _ESCAPED_MARK)


class SentencePiece:
    """Follows `Tokenizer`. A piece that follows a space starts with `▁`."""

    FILES: ClassVar[tuple[str, ...]] = (MODEL,)

    SIDES: ClassVar[dict[str, int]] = {}

    def __init__(self, folder: Path, source_language: str, files: Sequence[str] = ()) -> None:
        from sentencepiece import SentencePieceProcessor

        self._model = SentencePieceProcessor()
        try:
            self._model.load_from_serialized_proto((folder / MODEL).read_bytes())
        except RuntimeError:
            raise ValueError(f"{MODEL} cannot be read") from None

    def pieces(self, text: str) -> list[str]:
        """Return the pieces of a text, however many they are."""
        return list(self._model.encode(escaped(text), out_type=str))

    def encode(self, line: str) -> list[list[str]]:
        return list(self._segments(line, _BREAKS)) if line else []

    def _segments(self, text: str, breaks: list[re.Pattern[str]]) -> Iterator[list[str]]:
        """Give each sentence of a long text a segment, and fill segments with smaller parts."""
        pieces = self.pieces(text.strip())
        if len(pieces) <= MAX_SUBWORDS or not breaks:
            yield from (pieces[n : n + MAX_SUBWORDS] for n in range(0, len(pieces), MAX_SUBWORDS))
            return
        gathered, size = "", 0
        for part in breaks[0].findall(text):
            length = len(self.pieces(part.strip()))
            if gathered and (breaks is _BREAKS or size + length > MAX_SUBWORDS):
                yield from self._segments(gathered, breaks[1:])
                gathered, size = "", 0
            gathered, size = gathered + part, size + length
        yield from self._segments(gathered, breaks[1:])

    def decode(self, segments: list[list[str]], source: str) -> str:
        texts = [self.join(each) for each in segments]
        text = "".join(each if _NO_SPACE_AFTER.search(each) else f"{each} " for each in texts)
        # A weak model may write half a character, or the byte of a line break.
        return normalize(
            text if _BROKEN_CHARACTER in source else text.replace(_BROKEN_CHARACTER, "")
        )

    def usual_case(self, word: str) -> str:
        def cost(form: str) -> tuple[int, float]:
            ids = self._model.encode(form)
            return len(ids), -sum(map(self._model.get_score, ids))

        return min((word.lower(), word.capitalize(), word), key=cost)

    @staticmethod
    def read(subword: str) -> Piece:
        return Piece(subword.removeprefix(SPACE_MARK), subword.startswith(SPACE_MARK), False)

    @staticmethod
    def marked(piece: Piece) -> str:
        return SPACE_MARK * piece.starts + piece.text

    @staticmethod
    def join(subwords: list[str]) -> str:
        parts = (
            bytes.fromhex(byte[1]) if (byte := _BYTE.fullmatch(each)) else each.encode()
            for each in subwords
        )
        text = b"".join(parts).decode(errors="replace").replace(SPACE_MARK, " ")
        return text.replace(_ESCAPED_MARK, SPACE_MARK).strip()
