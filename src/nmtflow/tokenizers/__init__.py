"""Tokenizers turn raw text into the subwords that a model reads, and its subwords back into text.

Each one is a package here, with the steps that prepare a corpus and a class that follows
`Tokenizer`. docs/extending.md says how to add one.
"""

from collections.abc import Sequence
from pathlib import Path
from pkgutil import resolve_name
from typing import ClassVar, NamedTuple, Protocol

DEFAULT = "moses-bpe"
PUBLISHED = "huggingface"
"""The tokenizer that comes with a pretrained model. A config cannot choose it."""
MAX_SUBWORDS = 200
"""A model skips much of a longer input, so a longer line is translated in segments."""
PLACEHOLDERS = "ᚁᚂᚃᚄ"
"""Each of these stands for text that is to be copied. They are letters of a dead script, Ogham,
because every tokenizer then treats them as words."""
TAG_MARKS = (("ᚅ", "ᚆ"), ("ᚇ", "ᚈ"), ("ᚉ", "ᚊ"))
"""Each of these stands for a pair of tags, and goes around the same words on both sides."""
TERM_MARKS = "ᚋᚌᚍ"
"""In a source, these stand before a term, before its translation, and after that."""
MARKS = PLACEHOLDERS + "".join(map("".join, TAG_MARKS)) + TERM_MARKS
TAG = "<BT>"
"""The subword that starts a back-translated source. No tokenizer sees it: the trainer adds it."""

# By the name that the config and a model folder give it.
CLASSES = {
    DEFAULT: "moses_bpe:MosesBpe",
    "sentencepiece": "sentencepiece:SentencePiece",
    PUBLISHED: "published:Published",
}


class Piece(NamedTuple):
    """The text of a subword, and whether it is marked as starting or as ending a word."""

    text: str
    starts: bool
    ends: bool


class Tokenizer(Protocol):
    """The tokenizer of a finished model.

    The trainer uses `FILES` and the static methods in a Python without the tokenizers' libraries.
    So a tokenizer imports its library only when an instance is made.
    """

    FILES: ClassVar[tuple[str, ...]]
    """The names of its files in a model folder."""

    SIDES: ClassVar[dict[str, int]]
    """Those of its files that belong to the source's language (0) or to the target's (1)."""

    def __init__(self, folder: Path, source_language: str, files: Sequence[str] = ()) -> None:
        """Load `FILES` from a model folder, or these. Raise `ValueError` if one is damaged."""

    def encode(self, line: str) -> list[list[str]]:
        """Return a normalised line as segments of at most `MAX_SUBWORDS`, and none if empty."""

    def decode(self, segments: list[list[str]], source: str) -> str:
        """Return one line of text from the translation of each segment of the line `source`."""

    def usual_case(self, word: str) -> str:
        """Return a word in the case that it most likely has inside a source sentence."""

    @staticmethod
    def join(subwords: list[str]) -> str:
        """Join subwords into words, well enough to compare two checkpoints by BLEU."""

    @staticmethod
    def read(subword: str) -> Piece:
        """Return a subword without its mark. A mark that the tokenizer never uses is False."""

    @staticmethod
    def marked(piece: Piece) -> str:
        """Do the opposite of `read`."""


def mark_subwords(tokenizer: type[Tokenizer], marks: str = MARKS) -> list[str]:
    """Return the subwords that a model has for some `MARKS`, if it was trained with them."""
    return [tokenizer.marked(Piece(each, True, True)) for each in marks]


def language_tag(target: str) -> str:
    """Return the subword that asks one of our own models for a language. No text can spell it."""
    return f"<2{target}>"


def files_of(name: str, directions: Sequence[tuple[str, str]]) -> dict[str, tuple[int, str]]:
    """Return the files of a model's tokenizer, each with its place in `FILES` and any language.

    In a model of several directions, the file of one language starts with its code.
    """
    kind, found = tokenizer_class(name), {}
    for direction in directions:
        for place, file in enumerate(kind.FILES):
            code = direction[kind.SIDES[file]] if file in kind.SIDES else ""
            found[f"{code}.{file}" if code and directions[1:] else file] = place, code
    return found


def tokenizer_class(name: str) -> type[Tokenizer]:
    found: type[Tokenizer] = resolve_name(f"{__name__}.{CLASSES[name]}")
    return found
