"""The `sentencepiece` keys."""

from typing import Annotated, Literal

from pydantic import Field

from nmtflow.config.section import OrAuto, Positive, Section

# 256 pieces stand for bytes, so a smaller vocabulary would hold hardly any letters.
_Count = Annotated[Positive, Field(ge=300, le=1_000_000)]


class SentencePieceKeys(Section):
    vocab_size: OrAuto[_Count] = "auto"
    """Pieces for both languages together, from 300. `auto` chooses by the corpus."""
    type: Literal["unigram", "bpe"] = "unigram"
    """SentencePiece's algorithm: `unigram` or `bpe`."""
