"""The `sentencepiece` keys."""

from typing import Annotated, Any, Literal

from pydantic import Discriminator, Field, Tag

from nmtflow.config.section import Positive, Section, is_whole_number


def _size_kind(value: Any) -> str | None:
    if isinstance(value, str) and not is_whole_number(value):
        return "<auto>" if value == "auto" else None
    return "<count>"


# 256 pieces stand for bytes, so a smaller vocabulary would hold hardly any letters.
_Count = Annotated[Positive, Field(ge=300, le=1_000_000), Tag("<count>")]
_Size = Annotated[
    Annotated[Literal["auto"], Tag("<auto>")] | _Count,
    Discriminator(_size_kind, "size", "needs a whole number or `auto`"),
]


class SentencePieceKeys(Section):
    vocab_size: _Size = "auto"
    """Pieces for both languages together, from 300. `auto` chooses by the corpus."""
    type: Literal["unigram", "bpe"] = "unigram"
    """SentencePiece's algorithm: `unigram` or `bpe`."""
