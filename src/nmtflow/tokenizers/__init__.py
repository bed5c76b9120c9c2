"""Tokenizers turn raw text into the subwords that a model reads, and its subwords back into text.

Each one is a package here, with the steps that prepare a corpus and a class that follows
`Tokenizer`. docs/extending.md says how to add one.
"""

from pathlib import Path
from pkgutil import resolve_name
from typing import ClassVar, Protocol

DEFAULT = "moses-bpe"
MAX_SUBWORDS = 200
"""A model skips much of a longer input, so a longer line is translated in segments."""

# By the name that the config and a model folder give it.
CLASSES = {
    DEFAULT: "moses_bpe:MosesBpe",
    "sentencepiece": "sentencepiece:SentencePiece",
}


class Tokenizer(Protocol):
    """The tokenizer of a finished model.

    `export` uses `FILES` and `join` in the trainer's Python, which lacks the tokenizers' libraries.
    So a tokenizer imports its library only when an instance is made.
    """

    FILES: ClassVar[tuple[str, ...]]
    """The names of its files in a model folder."""

    def __init__(self, folder: Path, source_language: str) -> None:
        """Load the files from a model folder. Raise `ValueError` if one is damaged."""

    def encode(self, line: str) -> list[list[str]]:
        """Return a normalised line as segments of at most `MAX_SUBWORDS`, and none if empty."""

    def decode(self, segments: list[list[str]], source: str) -> str:
        """Return one line of text from the translation of each segment of the line `source`."""

    @staticmethod
    def join(subwords: list[str]) -> str:
        """Join subwords into words, well enough to compare two checkpoints by BLEU."""


def tokenizer_class(name: str) -> type[Tokenizer]:
    found: type[Tokenizer] = resolve_name(f"{__name__}.{CLASSES[name]}")
    return found
