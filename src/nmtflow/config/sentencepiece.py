"""The `sentencepiece` keys."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from nmtflow.config.section import Positive, Section


def _size_kind(value: Any) -> str:
    return "<auto>" if value == "auto" else "<count>"


# 256 pieces stand for bytes, so a smaller vocabulary would hold hardly any letters.
_Count = Annotated[Positive, Field(ge=300, le=1_000_000), Tag("<count>")]
_Size = Annotated[Annotated[Literal["auto"], Tag("<auto>")] | _Count, Discriminator(_size_kind)]


class SentencePieceKeys(Section):
    vocab_size: _Size = "auto"
    """Pieces, shared by both languages. `auto` chooses by the size of the corpus."""
    type: Literal["unigram", "bpe"] = "unigram"
    """SentencePiece's algorithm: `unigram` or `bpe`."""
